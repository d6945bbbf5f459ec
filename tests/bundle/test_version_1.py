"""Bundles of format version 1 open for good. Never write these files anew: add others beside them.

They hold two of the bundled examples. Each .txt has the tables of the workspace before it was saved.
"""

from pathlib import Path

import pytest

import stagemap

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
