import re
from pathlib import Path

import pytest

import stagemap
from stagemap import examples

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


@pytest.mark.filterwarnings("error::stagemap.StagemapWarning")
@pytest.mark.parametrize("name", examples.NAMES)
def test_an_example_is_fully_mapped(name):
    summary = stagemap.example(name).summary()
    assert (summary.mapped.dropna() > 0.95).all()
    assert summary.time_ms.notna().sum() == (2 if name == "precisions" else 0)


def test_the_default_has_the_three_stages():
    assert stagemap.example().parents == {"pytorch": None, "onnx": "pytorch", "tensorrt": "onnx"}


@pytest.mark.parametrize("name", ["resnet-int8", "precisions"])
def test_each_build_hangs_off_its_own_onnx_file(name):
    parents = stagemap.example(name).parents
    assert (parents["fp32"], parents["int8"]) == ("onnx", "qdq")


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(stagemap.StagemapError, match="Did you mean 'precisions'"):
        stagemap.example("precision")


def test_the_files_are_small_and_hold_no_absolute_path():
    files = [path for path in examples.folder().parent.glob("*/*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 1_000_000
    assert not [path.name for path in files if re.search(rb'File \\?"/', path.read_bytes())]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_as_shipped(path, tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    pytest.importorskip("matplotlib")
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    kinds = {kind for output in outputs for kind in output.get("data", {})}
    assert "application/vnd.jupyter.widget-view+json" in kinds
    assert ("image/png" in kinds) == (path.stem != "quickstart")
    assert not [output.text for output in outputs if "StagemapWarning" in output.get("text", "")]
