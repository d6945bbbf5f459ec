"""The downloader, against a server of our own, and the manifest that it reads."""

import hashlib
import http.server
import re
import threading
from dataclasses import replace

import pytest

from evaluation import published

CONTENT = b'{"Layers": []}'
FILE = published.File(
    "case/layers.json", "a/b", "c0ffee", "my out/x.json", hashlib.sha256(CONTENT).hexdigest(), "MIT"
)


@pytest.fixture
def server(monkeypatch):
    """Its address, and the paths that it was asked for."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200 if self.path == "/a/b/c0ffee/my%20out/x.json" else 404)
            self.end_headers()
            self.wfile.write(CONTENT)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{running.server_port}", asked
        running.shutdown()


def test_a_file_is_fetched_once_and_again_when_damaged(server, tmp_path):
    (address, asked), target = server, tmp_path / FILE.file
    assert list(published.download([FILE], tmp_path, address)) == [target]
    assert list(published.download([FILE], tmp_path, address)) == []
    assert len(asked) == 1
    target.write_bytes(CONTENT[:5])
    assert list(published.download([FILE], tmp_path, address)) == [target]
    assert target.read_bytes() == CONTENT


def test_a_changed_or_missing_file_is_reported_and_the_rest_is_fetched(server, tmp_path):
    changed, missing = replace(FILE, file="changed", sha256="0" * 64), replace(FILE, file="gone", path="gone")
    with pytest.raises(published.DownloadError, match=r"(?s)x\.json: its SHA-256.*gone: HTTP Error 404"):
        list(published.download([changed, missing, FILE], tmp_path, server[0]))
    assert [path.name for path in tmp_path.iterdir()] == ["case"]


def test_a_file_that_nobody_published_is_not_asked_for(server, tmp_path):
    assert list(published.download([replace(FILE, path="")], tmp_path, server[0])) == []
    assert server[1] == []


def test_every_published_file_has_its_origin_and_licence():
    files = published.manifest()
    assert len({each.file for each in files}) == len(files) > 80
    for each in (each for each in files if each.path):
        assert re.fullmatch(r"[\w.-]+/[\w.-]+ [0-9a-f]{7,40}", f"{each.repository} {each.commit}"), each
        assert each.licence in ("Apache-2.0", "MIT", "BSD-3-Clause"), each


def test_the_files_here_are_those_of_the_manifest(corpus):
    for each in published.manifest():
        path = corpus.joinpath(each.file)
        if each.path or path.exists():
            assert hashlib.sha256(path.read_bytes()).hexdigest() == each.sha256, each.file


def test_a_variable_that_names_no_folder_is_an_error_and_no_skip(monkeypatch, tmp_path):
    monkeypatch.setenv("STAGEMAP_CORPUS", str(tmp_path / "typo"))
    with pytest.raises(FileNotFoundError, match="STAGEMAP_CORPUS"):
        published.folder()
