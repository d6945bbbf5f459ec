"""The gate for pull requests, and Markdown. The bundles' times are synthetic."""

import csv
import re

import pytest
import synthetic_layers as made

from stagemap import Workspace
from stagemap.cli import main

CODE = {"a": "x = self.a(x)", "b": "x = self.b(x)", "extra": "x = x.erf()"}


def save(path, times, *, latency=None, first_line=10, builds=("tensorrt",), reformat=False):
    """A bundle with a layer and a source line for each module in `times`."""
    tensors = ["x", *(f"t{i}" for i in range(1, len(times))), "y"]
    nodes, layers = [], []
    for i, (module, ms) in enumerate(times.items()):
        ends, op = tensors[i : i + 2], "Erf" if module == "extra" else "Conv"
        name = f"/{module}/{op}"
        nodes.append(made.node(op, name, ends[:1], ends[1]) if op == "Erf" else made.onnx_conv(name, *ends))
        nodes[
            -1
        ].doc_string = f'File "model.py", line {first_line + i}, in forward\n  {CODE.get(module, module)}'
        layers.append(made.conv(name, *ends, cites=[name], ms=ms))
        if op == "Erf":
            layers[-1] = made.layer(name, "PointWiseV2", ends[:1], ends[1:], [name], ms)
    if reformat:
        layers[0]["Inputs"] = [made.tensor("r")]
        layers.insert(0, made.reformat(layers[0]["Name"], made.tensor("x", made.FP32), "r", ms=0.2))
    ws = Workspace([made.model(nodes, {"w": (32, 32, 3, 3)})])
    for build in builds:
        ws.add(made.engine(path.parent, layers, build), name=build)
    if latency:
        ws.add({"latencies_ms": latency})
    ws.save(path)


@pytest.fixture
def gate(tmp_path, capsys):
    def gate(old, new, *flags):
        for name, (times, settings) in (("main", old), ("pr", new)):
            save(tmp_path / f"{name}.stagemap", times, **settings)
        try:
            status = main(["compare", str(tmp_path / "main.stagemap"), str(tmp_path / "pr.stagemap"), *flags])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return gate


MAIN = {"a": 1.0, "b": 1.0}
GATE = "--fail-above", "5%", "--format", "markdown"


@pytest.mark.parametrize("form", ["markdown", "table", "json"])
@pytest.mark.parametrize(("b_ms", "status"), [(0.5, 0), (1.0, 0), (1.08, 0), (1.12, 1)])
def test_only_a_slowdown_beyond_the_threshold_fails(gate, b_ms, status, form):
    found, _, err = gate((MAIN, {}), (MAIN | {"b": b_ms}, {}), "--fail-above", "5%", "--format", form)
    assert found == status
    assert ("6.0% slower by the sum of its layers" in err) == bool(status)


def test_without_a_threshold_nothing_fails(gate):
    assert gate((MAIN, {}), ({"a": 9.0, "b": 9.0}, {}), "--format", "markdown")[0] == 0


@pytest.mark.parametrize(
    ("b_ms", "latency", "status"),
    [(2.0, [1.0, 1.0, 1.0], 0), (1.0, [1.2, 1.2, 1.2], 1), (1.0, [0.8, 1.2, 1.6], 2)],
    ids=["only the layers", "only the latency", "within the noise"],
)
def test_the_latency_decides_where_it_is_known(gate, b_ms, latency, status):
    found, out, _ = gate((MAIN, {"latency": [1.0] * 3}), (MAIN | {"b": b_ms}, {"latency": latency}), *GATE)
    assert found == status
    assert ("so noisy" in out) == (min(latency) < 1)
    assert "| latency | 1.0000 |" in out and "| sum of layers | 2.0000 |" in out


def test_the_report_names_a_new_line_and_not_those_that_it_shifted(gate):
    changed = {"a": 1.0, "extra": 0.5, "b": 1.0}, {"first_line": 20}
    status, out, _ = gate((MAIN, {"reformat": True}), changed, *GATE)
    assert status == 1 and out.startswith("### Failed: `tensorrt_2` is 13.6% slower")
    assert "| `extra` |  | 0.5000 | new |  |" in out
    assert [" ".join(line.split()) for line in out.split("```diff\n")[1].splitlines()[1:4]] == [
        "@@ model.py:forward @@",
        "1.2000 1.0000 -0.2000 faster 20 x = self.a(x)",
        "+ 0.5000 21 x = x.erf()",
    ]
    assert "self.b(x)" not in out
    new, gone = out.split("**New findings**")[1].split("**Findings that are gone**")
    assert "[unfused_activation]" in new and "[io_reformat]" in gone


def test_a_new_module_has_a_row_in_the_other_formats_too(gate):
    _, out, _ = gate(
        (MAIN, {}), ({"a": 1.0, "extra": 0.5, "b": 1.0}, {}), "--by", "module", "--format", "csv"
    )
    rows = {row["module"]: (row["time_ms_a"], row["verdict"]) for row in csv.DictReader(out.splitlines())}
    assert rows == {"extra": ("", ""), "a": ("1.0", "same"), "b": ("1.0", "same")}


def test_each_build_is_judged_against_its_namesake(gate):
    status, out, err = gate(
        (MAIN, {"builds": ("fp16", "int8", "old")}), (MAIN, {"builds": ("int8", "fp16")}), *GATE
    )
    assert status == 2
    assert "`fp16` to `fp16_2`" in out and "`int8` to `int8_2`" in out
    assert "'old' is not in pr.stagemap" in out and "not judged: 'old'" in err


def test_a_gate_without_times_is_an_error_and_no_pass(tmp_path, capsys):
    engine = str(made.engine(tmp_path, made.fused_blocks(), timed=False))
    assert main(["compare", engine, engine, "--fail-above", "5%"]) == 2
    assert "needs the times of both" in capsys.readouterr().err


@pytest.mark.parametrize("limit", ["0.05", "five", "nan%"])
def test_an_unclear_threshold_is_refused(gate, limit):
    status, _, err = gate((MAIN, {}), (MAIN, {}), "--fail-above", limit)
    assert status == 2 and "such as 5%" in err


def test_a_large_report_fits_a_comment(gate):
    modules = [f"m{i}{'x' * 500}" for i in range(60)]
    _, out, _ = gate((dict.fromkeys(modules, 1.0), {}), (dict.fromkeys(modules, 2.0), {}), *GATE)
    assert "(16 of 60)" in out and len(out) < 10_000


HOSTILE = [
    "@team #1 <img src=x>",
    "[a](http://example.invalid) `b` ``",
    "a|b\\|c",
    "x\n# y",
    "a;=1+1;",
    'a;"@b',
]


@pytest.fixture
def hostile(tmp_path):
    layers = [made.layer(name, "Reformat", [], [], ms=1.0) for name in HOSTILE]
    slower = [layer | {"ms": 2.0} for layer in layers]
    return [
        str(path)
        for name, each in (("a", layers), ("b", slower))
        for path in made.engine(tmp_path, each, name)
    ]


@pytest.mark.parametrize(
    "command", ["timings --by node", "compare --by node", "map", "findings", "compare --all"]
)
def test_names_stay_text_in_markdown(hostile, capsys, command):
    assert main([*command.split(), *hostile, "--format", "markdown"]) == 0
    out = capsys.readouterr().out
    outside_code = re.sub(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", "", out, flags=re.S)
    assert not re.search(r"@|<|http|# y", outside_code)
    for block in out.split("\n\n"):
        if block.startswith("|"):
            assert len({len(re.findall(r"(?<!\\)\|", line)) for line in block.splitlines()}) == 1


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize("command", ["map", "compare"])
def test_no_cell_is_a_formula_however_a_spreadsheet_splits_the_line(hostile, capsys, command, delimiter):
    main([command, *hostile, "--format", "csv"])
    cells = [
        cell for row in csv.reader(capsys.readouterr().out.splitlines(), delimiter=delimiter) for cell in row
    ]
    assert any("1+1" in cell for cell in cells)
    assert not [cell for cell in cells if cell.lstrip('" ').startswith(("=", "@"))]


def test_all_gives_a_column_to_each_build(hostile, capsys):
    assert main(["compare", *hostile, "--all", "--by", "op", "--format", "csv"]) == 0
    assert capsys.readouterr().out == "op,tensorrt,tensorrt_2\nReformat,6.0,12.0\n"
