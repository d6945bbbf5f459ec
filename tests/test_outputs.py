"""A page replaces only a page, and a bundle only a bundle."""

import os
import shutil
import zipfile

import pytest

import stagemap
from stagemap import StagemapError, StageView, examples
from stagemap.cli import main

MODEL = examples.folder("resnet") / "model.onnx"


def command(name):
    def write(path):
        if main([name, str(MODEL), "-o", str(path)]):
            raise StagemapError("not overwritten")

    return write


@pytest.fixture(scope="module")
def writers():
    ws = stagemap.Workspace([MODEL])
    view = StageView(ws)
    return {
        "page": [ws.to_html, view.to_html, command("view")],
        "bundle": [ws.save, view.save, command("save")],
    }


@pytest.mark.parametrize(("kind", "other"), [("page", "bundle"), ("bundle", "page")])
def test_no_other_file_is_replaced_by_any_of_its_names(tmp_path, writers, kind, other):
    writers[other][0](tmp_path / "other.kind")
    shutil.copy(MODEL, tmp_path / "model.onnx")
    shutil.copy(MODEL.with_suffix(".pt2"), tmp_path / "model.stagemap")
    (tmp_path / "report.html").write_text("<!doctype html><title>Notes - stagemap</title><p>Mine")
    os.link(tmp_path / "model.onnx", tmp_path / "hard")
    (tmp_path / "soft").symlink_to("model.onnx")
    writers["bundle"][0](tmp_path / "both.zip")
    with zipfile.ZipFile(tmp_path / "both.zip", "a") as archive:
        archive.writestr("weights.bin", "mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path in before:
        for write in writers[kind]:
            with pytest.raises(StagemapError, match="not overwritten"):
                write(path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("kind", ["page", "bundle"])
def test_an_earlier_output_is_replaced_even_if_it_is_empty_or_cut_off(tmp_path, writers, kind):
    path = tmp_path / "out"
    for write in writers[kind]:
        write(path)
        whole = path.read_bytes()
        for earlier in (b"", whole[:2000], whole):
            path.write_bytes(earlier)
            write(path)
            assert path.read_bytes() == whole


def test_a_bundle_is_saved_over_the_one_that_it_came_from(tmp_path):
    stagemap.Workspace([MODEL]).save(path := tmp_path / "run.stagemap")
    ws = stagemap.open(path)
    ws.notes = "again"
    ws.save(path)
    assert stagemap.open(path).notes == "again"
