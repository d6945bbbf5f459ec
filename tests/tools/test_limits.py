"""A small file that would grow huge is refused before it does, and nothing is saved that cannot be opened."""

import gzip
import io
import json
import os
import zipfile

import numpy as np
import pandas as pd
import pytest
from engine_texts import times
from onnx import helper, numpy_helper
from synthetic_layers import model, node

import stagemap
from stagemap import StagemapError, Workspace
from stagemap.tools.common import limits

MANY_OBJECTS = "[" + "{}," * 8_000_000 + "{}]"


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def doubling(levels, name="", **attributes):
    """Each function calls the one below it twice."""
    leaf = helper.make_node("Relu", ["t0"], ["t2"], **attributes)
    functions = [helper.make_function("d", "f0", ["t0"], ["t2"], [leaf], [])]
    for level in range(1, levels + 1):
        calls = [
            helper.make_node(f"f{level - 1}", [f"t{i}"], [f"t{i + 1}"], name, domain="d") for i in (0, 1)
        ]
        functions.append(helper.make_function("d", f"f{level}", ["t0"], ["t2"], calls, []))
    made = model([node(f"f{levels}", "top", ["x"], "y", domain="d")])
    made.functions.extend(functions)
    return made


@pytest.mark.parametrize(
    "pack",
    [
        lambda text: zipped({"stagemap.json": text}),
        lambda text: zipped({"m/models/model.json": text}),
        lambda text: gzip.compress(text.encode(), 1),
    ],
    ids=["bundle", "pt2", "json"],
)
def test_json_that_would_fill_the_memory_is_not_parsed(pack):
    with pytest.raises(StagemapError, match=r"GB of memory, past the limit"):
        Workspace([pack(MANY_OBJECTS)])


def test_a_wide_character_counts_for_the_whole_text(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PARSED_BYTES", 10_000)
    table = "name,time_ms\n" + "a" * 1000 + ",1\n"
    assert len(stagemap.load(table).nodes) == 1
    with pytest.raises(StagemapError, match="bytes of text, past the limit of 500"):
        stagemap.load(table.replace("aa", "\N{ROCKET}", 1))


def test_a_log_of_too_many_lines_is_not_split():
    with pytest.raises(StagemapError, match="lines, past the limit"):
        stagemap.load(b"[TRT] a" + b"\n" * 6_000_000)


@pytest.mark.parametrize(
    "made",
    [doubling(16), doubling(60), doubling(12, name="n" * 2000), doubling(12, table=[0.5] * 10_000)],
    ids=["nodes", "billions", "names", "attributes"],
)
def test_functions_that_multiply_are_not_inlined(made):
    with pytest.raises(StagemapError, match="more nodes than the limit"):
        stagemap.load(made)


def test_functions_within_the_limit_are_inlined():
    assert (stagemap.load(doubling(6)).nodes.op == "Relu").sum() == 64


def test_what_could_not_be_opened_is_not_saved(tmp_path, monkeypatch):
    stage = stagemap.load(model([node("Relu", "r", ["x"], "y")]))
    with pytest.raises(StagemapError, match=r"201 stages.*at most 200"):
        Workspace([stage] * 201, parents=dict.fromkeys(range(1, 201), 0)).save(tmp_path / "run.stagemap")
    monkeypatch.setattr(limits, "MAX_PARSED_BYTES", 2000)
    with pytest.raises(StagemapError, match="could not be opened again"):
        Workspace([stage]).save(tmp_path / "run.stagemap")
    assert not list(tmp_path.iterdir())


def test_a_bundle_whose_constant_is_short_is_damaged(tmp_path):
    made = model([node("Add", "a", ["x", "b"], "y")])
    made.graph.initializer.append(numpy_helper.from_array(np.arange(16, dtype="f"), "b"))
    Workspace([made]).save(path := tmp_path / "run.stagemap")
    with zipfile.ZipFile(path) as archive:
        members = {name: json.loads(archive.read(name)) for name in archive.namelist()}
    next(tensor for tensor in members["stages/0.json"]["tensors"] if "value" in tensor)["value"].pop()
    with pytest.raises(StagemapError, match=r"damaged bundle.*15 values of 'b'"):
        Workspace([zipped({name: json.dumps(content) for name, content in members.items()})])


def test_a_reshape_without_inputs_maps():
    def made(operands):
        return model(
            [
                node("Relu", "r", ["x"], "a"),
                node("Reshape", "v", operands, "b"),
                node("Tanh", "t", ["b"], "y"),
            ]
        )

    links = Workspace([made(["a", "s"]), made([])]).mapping()
    assert set(links.source.dropna()) == {"r", "v", "t"}


def test_the_draft_of_a_killed_process_is_removed_and_that_of_a_running_one_is_not(tmp_path):
    stale, fresh, other = (tmp_path / f".stagemap-{name}.tmp" for name in ("a" * 16, "b" * 16, "mine"))
    for draft in (stale, fresh, other):
        draft.touch()
    for draft in (stale, other):
        os.utime(draft, (0, 0))
    Workspace([model([node("Relu", "r", ["x"], "y")])]).save(tmp_path / "run.stagemap")
    assert {path.name for path in tmp_path.iterdir()} == {"run.stagemap", fresh.name, other.name}


# Synthetic tables that are as large as their rows plus their columns.
KEYS = [f"k{i}" for i in range(1000)]


def aligned(titles, row, remarks):
    header, rule, first = (
        " ".join(cell.ljust(16) for cell in line) for line in (titles, ["-" * 16] * len(titles), row)
    )
    return "\n".join([header, rule, first.rstrip(), *["x"] * remarks])


def separated(mark):
    header, row = mark.join(["name", "time_ms", *KEYS]), f"a{mark}1" + mark * len(KEYS)
    return "\n".join([header, row, *["x"] * 1999])


@pytest.mark.parametrize(
    ("table", "cells"),
    [
        *((separated(mark), "3,001") for mark in ",;\t|"),
        (aligned(["Range", "Total Proj Time", *KEYS], ["a PushPop ", "1"], 1999), "2,001"),
        ([{"name": "a", "time_ms": 1, key: 1} for key in KEYS * 2], "6,000"),
        ({"name": dict.fromkeys(range(2000), "a"), "time_ms": {0: 1}} | {key: {} for key in KEYS}, "2,001"),
        (
            pd.DataFrame(
                {"name": "a", "time_ms": 1} | dict.fromkeys(KEYS, pd.arrays.SparseArray([np.nan] * 2000))
            ),
            "4,000",
        ),
    ],
    ids=["commas", "semicolons", "tabs", "bars", "aligned", "records", "by label", "sparse frame"],
)
def test_a_table_of_nearly_nothing_but_gaps_is_not_filled_up(table, cells):
    with pytest.raises(StagemapError, match=f"2,000 rows and 1,002 columns, but only {cells} cells"):
        stagemap.load(table)


def test_columns_without_a_title_are_not_filled_up():
    table = "name,time_ms" + "," * 3998 + "\na,1\nb,2\n" + "x\n" * 2000
    with pytest.raises(StagemapError, match="no time in 2000 of its rows, such as 'x'"):
        stagemap.load(table)


@pytest.mark.parametrize("orient", ["records", "columns"])
def test_the_time_may_be_in_any_column_of_a_wide_table(orient):
    frame = pd.DataFrame({"name": ["a", "b"], "total_ms": 9, **dict.fromkeys(KEYS, 0), "mean_ms": [1, 2]})
    assert times(stagemap.load(frame.to_json(orient=orient))) == {"a": 1, "b": 2}


def test_running_out_of_memory_is_not_called_damage():
    class Huge(io.RawIOBase):
        name = "times.csv"

        def read(self):
            raise MemoryError

    with pytest.raises(StagemapError, match=r"^There is not enough memory to read times\.csv\. Free some"):
        stagemap.load(Huge())
