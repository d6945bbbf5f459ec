"""Each side keeps its own code, and lines and modules are paired as a diff pairs them."""

import importlib
import itertools
import os
import sys
import textwrap

import pandas as pd
import pytest

import stagemap
from stagemap import StagemapWarning

_names = (f"edited_{i}" for i in itertools.count())


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Writes a module's next version, and loads it unless told not to."""
    name, stamps = next(_names), itertools.count(1_000_000_000, 10)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def save(text, load=True):
        (file := tmp_path / f"{name}.py").write_text("from time import sleep\n" + textwrap.dedent(text))
        os.utime(file, (stamp := next(stamps), stamp))
        importlib.invalidate_caches()
        if load and name in sys.modules:
            importlib.reload(sys.modules[name])
        return importlib.import_module(name)

    yield save
    sys.modules.pop(name, None)


def recorded(function):
    with stagemap.record() as ws:
        function()
    return ws


def pairs(change):
    """The text of the module's own lines, before and after."""
    lines = change.lines[change.lines.location_a.fillna(change.lines.location_b).str.startswith("edited_")]
    return {
        tuple(None if pd.isna(code) else code for code in row) for row in lines[["code_a", "code_b"]].values
    }


def body(*lines):
    return "def f():\n" + "".join(f"    {line}\n" for line in lines)


def same(*lines):
    return {(line, line) for line in lines}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (body("a = 1", "b = 2"), "\n\n" + body("# why", "a = 1", "", "b = 2"), same("a = 1", "b = 2")),
        (body("a = 1", "b = 2", "c = 3"), body("c = 3", "a = 1", "b = 2"), same("a = 1", "b = 2", "c = 3")),
        (
            body("a = 1", "b = 2"),
            body("# why", "a = len('')", "b = 2"),
            {("a = 1", "a = len('')"), *same("b = 2")},
        ),
        (
            body("int()", "b = 2"),
            body("# why", "'x'.upper()", "b = 2"),
            {("int()", "'x'.upper()"), *same("b = 2")},
        ),
        (body("a = 1", "b = 2"), body("a = 1", "str()", "b = 2"), {(None, "str()"), *same("a = 1", "b = 2")}),
        (body("a = 1", "str()", "b = 2"), body("a = 1", "b = 2"), {("str()", None), *same("a = 1", "b = 2")}),
        (
            body("t = [1]", "u = t * 2", "d = sum(u)", "z = 0"),
            body("d = 2", "z = 0"),
            {("t = [1]", None), ("u = t * 2", None), ("d = sum(u)", "d = 2"), *same("z = 0")},
        ),
        (
            body("a = 1", "b = max(1, 2)"),
            "def g():\n    b = max(1, 2)\n" + body("a = 1", "g()"),
            {(None, "g()"), *same("a = 1", "b = max(1, 2)")},
        ),
        (
            "def slow():\n    return sorted([2, 1])[0]\n" + body("slow()"),
            "def quick():\n    return 1\n" + body("quick()"),
            {("slow()", "quick()"), ("return sorted([2, 1])[0]", "return 1")},
        ),
    ],
    ids=[
        "shifted",
        "moved",
        "edited",
        "replaced",
        "added",
        "removed",
        "joined",
        "into a helper",
        "another helper",
    ],
)
def test_lines_are_paired(save, old, new, expected):
    before = recorded(save(old).f)
    change = stagemap.compare(before, recorded(save(new).f))
    assert pairs(change) == expected
    lines = change.lines
    alone = lines[lines.location_a.isna() | lines.location_b.isna()]
    assert alone.verdict.isna().all() and alone.delta_ms.isna().all()
    assert (alone.time_ms_a.isna() == alone.location_a.isna()).all()
    assert (alone.time_ms_b.isna() == alone.location_b.isna()).all()
    assert lines.time_ms_a.sum() == pytest.approx(before.timings().time_ms.sum(), rel=1e-3)


def test_two_recordings_are_one_run_each_and_so_show_nothing(save):
    change = stagemap.compare(recorded(save(body("sleep(0.2)")).f), recorded(save(body("sleep(0.01)")).f))
    assert (change.verdict, change.interval) == ("unknown", (0, float("inf"))) and change.ratio < 1
    assert set(change.lines.verdict.dropna()) == {"unknown"}
    assert "two callables" in " ".join(repr(change).split()) and "sleep(0.01)" in repr(change)


OLD, NEW = body("a = 1", "sleep(0.1)", "return a"), body("# new", "a = 1", "sleep(0.01)", "return a")


def test_an_old_function_keeps_the_text_that_was_seen_before_the_reload(save):
    recorded(old := save(OLD).f)
    change = stagemap.compare(old, save(NEW).f)
    assert pairs(change) == {("sleep(0.1)", "sleep(0.01)"), *same("a = 1", "return a")}
    first = change.lines.iloc[0]
    assert (first.location_a[-2:], first.location_b[-2:], first.verdict) == (":4", ":5", "faster")
    assert "slower" not in set(change.lines.verdict)
    diff = change.to_markdown().split("```diff\n")[1].splitlines()
    assert [(line[0], line.split()[-2:]) for line in diff[2:4]] == [
        ("-", ["4", "sleep(0.1)"]),
        ("+", ["5", "sleep(0.01)"]),
    ]


def test_text_that_was_never_seen_is_missing_and_never_a_neighbour_s(save):
    old = save(OLD).f
    change = stagemap.compare(old, save(NEW).f)
    assert pairs(change) == {(None, "sleep(0.01)"), *same("a = 1", "return a")}
    assert change.lines.location_a[0].endswith(":4")


def test_an_old_function_and_a_new_helper_may_have_one_line_number(save):
    text = "def h():\n    sleep(0.01)\n" + body("h()", "sleep(0.1)")
    recorded(old := save(text).f)
    change = stagemap.compare(old, save("\n\n\n" + text.replace("0.1)", "0.001)")).f)
    assert pairs(change) == {("sleep(0.1)", "sleep(0.001)"), *same("h()", "sleep(0.01)")}
    assert change.lines.location_a[0].endswith(".py (earlier):6")


@pytest.mark.parametrize("exported", [0, 1])
def test_only_one_side_needs_an_export(save, tmp_path, exported):
    torch = pytest.importorskip("torch")
    text = "import torch\nclass Net(torch.nn.Module):\n    def forward(self, x):\n"
    text += "        {}\n        return x.relu()\n"
    sides = [
        stagemap.profile(
            save("\n" * i + text.format(line)).Net(),
            torch.ones(2),
            runtimes=["eager"],
            runs=3,
            folder=tmp_path / "kept" if i == exported else None,
            progress=False,
        )
        for i, line in enumerate(["sleep(0.02)", "sleep(0.002)"])
    ]
    change = stagemap.compare(*sides)
    assert {("sleep(0.02)", "sleep(0.002)"), *same("return x.relu()")} <= pairs(change)
    a, b = change.workspace.summary().dropna(subset="time_ms").stage
    slowest = change.workspace.compare(a, b, by="location").nlargest(1, "time_ms_a").iloc[0]
    assert slowest.location.endswith(":6") and slowest.nodes_b


def test_a_file_that_was_edited_and_not_reloaded_does_not_lend_its_text(save):
    recorded(save(OLD).f)
    with pytest.warns(StagemapWarning, match="has been edited since"):
        ws = recorded(save(NEW, load=False).f)
    assert ws.timings(by="location").code[0] == "sleep(0.1)"


def test_work_that_only_went_into_a_helper_is_no_gain(save):
    recorded(old := save(body("sleep(0.05)")).f)
    change = stagemap.compare(old, save("def g():\n    sleep(5 / 100)\n" + body("g()")).f, budget=1)
    assert "faster" not in set(change.lines.verdict)


def test_a_cell_that_ran_again(tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    last = "print(*stagemap.compare(old, f).lines.iloc[0].iloc[[0, 1, 2, 3, 7]])"
    cells = ["import stagemap\nfrom time import sleep", OLD, "old = f", NEW, last]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.execute(notebook, cwd=tmp_path, timeout=120)
    printed = "".join(each.text for each in notebook.cells[-1].outputs if each.name == "stdout")
    assert printed == "In[2]:3 In[4]:4 sleep(0.1) sleep(0.01) faster\n"


def test_code_stays_text_in_every_form(save):
    line = "sleep(0.01), '<img src=x> ``` @team \\x1b \x1b[2J'"
    change = stagemap.compare(recorded(save(body("sleep(0.1)")).f), recorded(save(body(line)).f))
    assert "\x1b" not in repr(change) + change.to_markdown() and "<img" not in change._repr_html_()
    assert "````diff" in change.to_markdown()


@pytest.mark.parametrize("exported", [False, True])
def test_a_new_layer_does_not_unlink_the_rest(exported, tmp_path):
    torch = pytest.importorskip("torch")

    def profiled(name, extra):
        layers = [each for n in (8, 16, 32) for each in (torch.nn.LazyLinear(n), torch.nn.GELU())]
        model, x = torch.nn.Sequential(*layers[:2], *extra, *layers[2:]), torch.ones(4, 8)
        model(x)
        folder = tmp_path / name if exported else None
        return stagemap.profile(model, x, runtimes=["eager"], runs=3, folder=folder, progress=False)

    before, after = profiled("a", []), profiled("b", [torch.nn.Linear(8, 8)])
    ws = stagemap.compare(before, after).workspace
    a, b = ws.summary().dropna(subset="time_ms").stage
    table = ws.compare(a, b, by="module", stat="mean").set_index("module").drop("(root)", errors="ignore")
    assert table.index[table.time_ms_a.isna()].tolist() == ["2"] and pd.isna(table.verdict["2"])
    times = before.timings("eager", stat="mean")
    renumbered = {"0": "0", "1": "1", "2": "3", "3": "4", "4": "5", "5": "6"}
    for old, new in renumbered.items():
        assert table.time_ms_a[new] == pytest.approx(times.set_index("module").time_ms[old])
    if not exported:
        links = ws.mapping(a, b).query("source_op in ('linear', 'gelu')")
        modules = ws[b].nodes.set_index("node").module
        assert dict(zip(links.source_module, modules[links.target], strict=True)) == renumbered
