"""Bundles and capture folders of version 1 open for good. Never write these anew: add others beside them.

The bundles hold two of the bundled examples. The capture is of a small model of ours on each CPU runtime,
with one build whose ReLU was swapped for Tanh and one that failed; the folders in its log are cut out.
Each .txt has the tables as the release that wrote the file gave them. version1-facts has unrelated small
models of ours: a compilation with graph breaks, eager and ONNX Runtime runs of two shapes, a synthetic table
sorted by time, and an example's build log.
"""

import math
import os
import shutil
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import pytest

import stagemap
from stagemap.cli import main

HERE = Path(__file__).parent


def stored(ws):
    """The columns that a bundle settles. Estimates such as `share` are free to improve."""
    tables = {"summary": ws.summary()[["stage", "format", "parent", "nodes"]]}
    for name, parent in ws.parents.items():
        stage = ws[name]
        tables[f"{name} nodes"] = stage.nodes[["node", "op", "precision", "inputs", "outputs"]]
        tables[f"{name} tensors"] = stage.tensors[["tensor", "role", "dtype", "shape", "layout"]]
        tables[f"{name} profile"] = stage.profile[["node", "time_ms", "median_ms"]]
        if parent is None:
            tables[f"{name} origins"] = stage.nodes[["node", "module", "location", "attributes"]]
        else:
            links = ws.mapping(parent, name)[["source", "target", "evidence", "confidence"]]
            tables[f"{name} links"] = links.sort_values(["source", "target"])
    parts = (
        f"# {title}\n" + table.to_csv(index=False, lineterminator="\n") for title, table in tables.items()
    )
    return "\n".join([f"# notes\n{ws.notes}\n", *parts])


@pytest.mark.parametrize("name", ["version1", "version1-tensorrt"])
def test_tables_are_as_when_it_was_saved(name):
    ws = stagemap.open(HERE / f"{name}.stagemap")
    assert stored(ws).splitlines() == (HERE / f"{name}.txt").read_text(encoding="utf-8").splitlines()


def test_it_answers_questions():
    ws = stagemap.open(HERE / "version1.stagemap")
    assert list(ws._document.annotations["marks"]["onnx"].values()) == [1.5, float("inf"), "look here", True]
    assert ws.compare("fp32", "int8").time_ms_b.sum() == pytest.approx(ws["int8"].profile.time_ms.sum())


def test_its_hints_map_it_anew():
    ws = stagemap.open(HERE / "version1-tensorrt.stagemap")
    again = stagemap.Workspace([ws["onnx"], ws["fp32"]]).mapping()
    assert again[again.source_op == "Conv"].confidence.eq("recorded").all()
    assert again.source_op.eq("Conv").any()


def test_its_facts_are_used():
    ws = stagemap.open(HERE / "version1-facts.stagemap")
    summary, findings = ws.summary().set_index("stage"), ws.findings()
    assert summary.time_ms["inductor"] == pytest.approx(8.630643)
    assert summary.latency_mean_ms["inductor"] == pytest.approx(32.684668)
    assert summary.device["ort"] == "CPU"
    assert findings[findings.rule == "graph_break"].location.tolist() == ["make.py:65"]
    assert ws._document.lineage.graphs["table"].is_unordered
    again = stagemap.Workspace([ws["pytorch"], ws["inductor"]])  # mapped anew, by the traced calls
    assert again.summary().mapped[1] == pytest.approx(14 / 15)


@pytest.mark.parametrize(
    ("stage", "kind", "times", "shape"),
    [
        ("eager", "64x8", [0.042869, 0.004076, 0.010796], (64, 8)),
        ("eager", "1x8", [0.009458, 0.001296, 0.001514], (1, 8)),
        ("ort", "64x8", [0.006, 0.0035, 0.0045], (64, 8)),
        ("ort", "1x8", [0.0035, 0.003, 0.00325], (1, 8)),
    ],
)
def test_its_kinds_of_run_can_be_picked(stage, kind, times, shape):
    ws = stagemap.open(HERE / "version1-facts.stagemap")
    ws.pick_shapes(stage, kind)
    assert ws[stage].profile.time_ms.tolist() == pytest.approx(times)
    assert ws[stage].tensors["shape"].iloc[-1] == shape


@pytest.fixture
def capture(tmp_path):
    shutil.unpack_archive(HERE / "version1-capture.zip", tmp_path / "run")
    return tmp_path / "run"


def test_a_capture_opens_whole(capture):
    with warnings.catch_warnings():
        warnings.simplefilter("error", stagemap.StagemapWarning)
        ws = stagemap.Workspace(capture)
    tables = {"summary": ws.summary()[["stage", "format", "parent", "nodes", "device"]]}
    for name in ws.parents:
        tables[f"{name} nodes"] = ws[name].nodes[["node", "op"]]
        tables[f"{name} profile"] = ws[name].profile[["node", "median_ms"]].round(6)
    tables["origins"] = ws[0].nodes[["node", "module", "location"]]
    parts = (f"# {title}\n" + each.to_csv(index=False, lineterminator="\n") for title, each in tables.items())
    text = "\n".join([f"# notes\n{ws.notes}\n", *parts])
    assert text.splitlines() == (HERE / "version1-capture.txt").read_text(encoding="utf-8").splitlines()
    summary = ws.summary().set_index("stage")
    assert "tanh does not agree" in summary.remarks["tanh"]
    assert "gpu failed" in ws.notes
    assert summary.latency_ms["eager"] == pytest.approx(0.0727, abs=1e-4)
    assert summary.output_error["tanh"] == pytest.approx(0.172) and math.isnan(summary.output_error["eager"])


def test_the_gate_knows_what_went_wrong_in_a_capture(capture, capsys):
    assert main(["compare", str(capture), str(capture), "--fail-above", "5000%"]) == 2
    verdicts = [line for line in capsys.readouterr().err.splitlines() if "not judged" in line]
    assert len(verdicts) == 2
    assert "The outputs of 'tanh_2' are wrong" in verdicts[0] and "'gpu' failed in run" in verdicts[1]


@pytest.mark.skipif(not find_spec("onnxruntime"), reason="needs onnxruntime")
def test_a_new_capture_replaces_its_files_and_no_others(capture):
    (capture / "eager/notes.txt").write_text("mine")
    os.utime(capture / "openvino/runtime.xml", (later := time.time() + 60, later))  # as an edit would
    stagemap.profile(capture / "model.onnx", runtimes="onnxruntime", folder=capture, runs=3, progress=False)
    left = {path.relative_to(capture).as_posix() for path in capture.rglob("*") if path.is_file()}
    assert {name for name in left if not name.startswith("onnx")} == {
        "capture.json",
        "eager/notes.txt",
        "openvino/runtime.xml",
    }
    assert list(stagemap.Workspace(capture).parents) == ["onnx", "onnxruntime"]
