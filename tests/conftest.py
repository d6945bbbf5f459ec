"""Fixtures that all tests share."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

sys.path.append(str(Path(__file__).resolve().parents[1]))
from evaluation import archives, published

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is imported

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cases():
    """Real files of our own models, unpacked sys.path.append(str(Path(__file__).resolve().parents[1]))
    from evaluation/cases. Do not write here."""
    return archives.unpacked()


@pytest.fixture(scope="session")
def corpus():
    """Files that others published. They are not in the repository, so a test of them may skip."""
    folder = published.folder()
    if folder is None:
        pytest.skip(f"needs files that others published; {published.HOW_TO_GET}")
    return folder


@pytest.fixture
def real(request, cases):
    """For parameters that name files of both kinds: `real("export/bert")` skips only if it must."""

    def find(name):
        own = (cases / name.split("/")[0]).is_dir()
        return (cases if own else request.getfixturevalue("corpus")) / name

    return find
