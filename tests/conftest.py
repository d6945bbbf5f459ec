"""Fixtures that all tests share."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

from evaluation import archives, published

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is imported

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cases():
    """Real files of our own models, unpacked     from evaluation/cases. Do not write here."""
    return archives.unpacked()


class Corpus(type(Path())):
    """Asking for a missing file that the downloader cannot fetch skips the test."""

    def __truediv__(self, name):
        path = super().__truediv__(name)
        if not path.exists():
            skip_if_not_published(path.match)
        return path

    def rglob(self, pattern):
        found = list(super().rglob(pattern))
        if not found:
            skip_if_not_published(lambda file: Path(file).match(pattern))
        return found


def skip_if_not_published(is_wanted):
    for each in published.manifest():
        if not each.path and is_wanted(each.file):
            pytest.skip(f"needs {each.file}, which was made from a published file or to fit one")


@pytest.fixture(scope="session")
def corpus():
    """Files that others published. They are not in the repository, so a test of them may skip."""
    folder = published.folder()
    if folder is None:
        pytest.skip(f"needs files that others published; {published.HOW_TO_GET}")
    return Corpus(folder)


@pytest.fixture
def real(request, cases):
    """For parameters that name files of both kinds: `real("export/bert")` skips only if it must."""

    def find(name):
        own = (cases / name.split("/")[0]).is_dir()
        return (cases if own else request.getfixturevalue("corpus")) / name

    return find
