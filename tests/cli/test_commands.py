"""The command line, run as its user would run it."""

import csv
import io
import json
import os
import shlex
import shutil
import subprocess
import sys
from typing import NamedTuple

import pandas as pd
import pytest

import stagemap
from stagemap import examples
from stagemap.cli import main

RESNET = "resnet/model.pt2 resnet/model.onnx resnet/build.log"
TIMED = (
    "precisions/model.pt2 precisions/model.onnx fp32=precisions/fp32.onnx precisions/fp32.profile.json "
    "qdq=precisions/qdq.onnx int8=precisions/int8.onnx precisions/int8.profile.json"
)
HOSTILE = ["=cmd|' /C calc'!A0", "@SUM(1)", " +1", "-2", "\x1b[2Jwipe\x9b", "two\nlines\r", "a\u202eb", "层"]


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    for name in ("resnet", "precisions"):
        shutil.copytree(examples.folder(name), tmp_path / name)
    layers = [{"Name": name, "LayerType": "Reformat", "Inputs": [], "Outputs": []} for name in HOSTILE]
    (tmp_path / "synthetic.json").write_text(json.dumps({"Layers": layers}))
    times = [{"name": name, "averageMs": 1.0} for name in HOSTILE]
    (tmp_path / "synthetic.profile.json").write_text(json.dumps([{"count": 100}, *times]))
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="module")
def timed():
    return stagemap.example("precisions")


def as_json(table):
    return json.loads(table.to_json(orient="records", double_precision=8))


TABLES = {
    "summary": lambda ws: ws.summary(),
    "map": lambda ws: ws.mapping(),
    "map -a onnx -b 2": lambda ws: ws.mapping("onnx", "fp32"),
    "trace --node conv2d": lambda ws: ws.trace("pytorch", "conv2d"),
    "timings": lambda ws: ws.timings(),
    "timings --stage fp32 --by op --on onnx": lambda ws: ws.timings("fp32", by="op", on="onnx"),
    "findings": lambda ws: ws.findings(),
    "findings --against fp32": lambda ws: ws.findings("int8", against="fp32"),
    "findings --stage fp32 --against int8": lambda ws: ws.findings("fp32", against="int8"),
    "compare": lambda ws: ws.compare("fp32", "int8"),
    "compare -a int8 --by module --depth 1": lambda ws: ws.compare("int8", "fp32", by="module", depth=1),
}


@pytest.mark.parametrize("command", TABLES)
def test_a_command_prints_the_table_of_the_api(run, timed, command):
    expected = TABLES[command](timed)
    result = run(f"{command} {TIMED} --format json")
    assert result.status == 0
    assert as_json(pd.DataFrame(json.loads(result.out))) == as_json(expected)

    timed.save("run.stagemap")
    assert run(f"{command} run.stagemap --format json").out == result.out
    table = pd.read_csv(io.StringIO(run(f"{command} run.stagemap --format csv").out))
    assert (list(table.columns), len(table)) == (list(expected.columns), len(expected))
    assert expected.iloc[:, 0].dropna().iloc[0] in run(f"{command} run.stagemap").out


def test_only_the_readable_table_has_a_total(run, timed):
    total = timed["int8"].profile.time_ms.sum()
    assert run(f"timings {TIMED}").out.splitlines()[-1].split()[:2] == ["(total)", f"{total:.4f}"]
    assert "(total)" not in run(f"timings {TIMED} --format csv").out


def test_diff_says_by_its_status_whether_models_differ(run):
    same = run("diff resnet/model.onnx resnet/model.onnx")
    assert (same.status, same.out.splitlines()[-1]) == (0, "No differences.")
    different = run("diff resnet/model.onnx resnet/qat.onnx")
    header, *rows = different.out.splitlines()
    assert different.status == 1
    inserted = [row for row in rows if " inserted" in row and ">" in row]
    assert {row.index(">") + 3 for row in inserted} == {header.index("onnx_2 (qat.onnx)")}
    changes = json.loads(run("diff resnet/model.onnx resnet/qat.onnx --changes --format json").out)
    assert changes and "same" not in {row["kind"] for row in changes}


def test_bundles_mix_with_files_and_with_each_other(run):
    assert run(f"save {RESNET} -o a.stagemap --notes 'first try'") == (0, "", "")
    assert stagemap.open("a.stagemap").notes == "first try"
    assert run("diff a.stagemap resnet/model.onnx").status == 0
    assert run("diff resnet/build.log a.stagemap").out.startswith("element  tensorrt (build.log)")
    assert run("save a.stagemap qdq=resnet/qat.onnx int8=resnet/int8.log -o a.stagemap").status == 0
    assert stagemap.open("a.stagemap").parents["int8"] == "qdq"
    stages = {
        row["stage"]: row["parent"]
        for row in json.loads(run("summary a.stagemap a.stagemap --format json").out)
    }
    assert (len(stages), stages["int8_2"]) == (10, "qdq_2")
    printed = run("compare a.stagemap a.stagemap --by region").out.splitlines()
    pairs = [line for line in printed if line.startswith("a: ")]
    assert pairs == ["a: tensorrt   b: tensorrt_2", "a: int8   b: int8_2"]


def test_parents_can_be_set_and_flags_stand_anywhere(run):
    result = run(
        "summary resnet/model.pt2 --format json resnet/model.onnx resnet/build.log --parent 2=pytorch"
    )
    assert [row["parent"] for row in json.loads(result.out)] == [None, "pytorch", "pytorch"]


def test_a_file_with_an_equals_sign_is_a_file(run):
    shutil.copy("resnet/model.onnx", "lr=0.1.onnx")
    assert json.loads(run("summary lr=0.1.onnx --format json").out)[0]["stage"] == "onnx"


def test_view_opens_a_browser_unless_it_is_told_where_to_write(run, monkeypatch, tmp_path):
    opened = []
    monkeypatch.setattr("webbrowser.open", lambda url: opened.append(url) or True)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("DISPLAY", ":0")
    assert run(f"view {RESNET} -o page.html") == (0, "", "")
    assert not opened
    page = tmp_path / run(f"view {RESNET}").out.strip()
    assert opened == [page.as_uri()]
    assert page.read_bytes() == (tmp_path / "page.html").read_bytes()

    monkeypatch.setattr("webbrowser.open", lambda url: False)
    assert "no browser could be opened" in run(f"view {RESNET}").err


def test_source_lines_can_be_left_out(run, tmp_path):
    run(f"save {RESNET} -o run.stagemap --no-source-lines")
    assert stagemap.open("run.stagemap")["pytorch"].nodes.location.isna().all()
    run(f"view {RESNET} -o page.html --no-source-lines")
    stagemap.open("run.stagemap").to_html("expected.html")
    assert (tmp_path / "page.html").read_bytes() == (tmp_path / "expected.html").read_bytes()


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("map resnet/modle.onnx", "Did you mean 'model.onnx'"),
        ("map resnet/model.onnx", "only stage"),
        ("diff resnet/model.onnx", "only stage"),
        (f"map {RESNET} -b tensort", "Did you mean 'tensorrt'"),
        (f"timings {RESNET}", "no timings for model.pt2, model.onnx, build.log"),
        (f"timings {TIMED} --stage qdq", "no timings for qdq.onnx"),
        (f"map {RESNET} -b 7", "no stage 7"),
        (f"trace {RESNET} --node conv2e", "Did you mean 'conv2d'"),
        (f"timings {TIMED} --depth -1", "depth"),
        (f"timings {TIMED} --by layer", "invalid choice"),
        (f"map {RESNET} --parent onnx", "CHILD=PARENT"),
        (f"map {RESNET} --parent onnx=onnx", "made from itself"),
        ("map a=resnet/model.onnx a=resnet/qat.onnx", "Two stages are named 'a'"),
        ("timings synthetic.json p=synthetic.profile.json", "is a profile"),
        (f"save {RESNET}", "-o"),
        (f"save {RESNET} -o nowhere/run.stagemap", "Cannot write nowhere"),
        (f"save {RESNET} -o resnet/model.onnx", "would overwrite"),
        (f"view {RESNET} -o resnet/build.log", "would overwrite"),
        ("draw resnet/model.onnx", "invalid choice"),
    ],
)
def test_bad_input_gives_one_line_and_status_2(run, line, complaint):
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert err.startswith("stagemap: error: ") and err.count("\n") == 1
    assert complaint in err


def test_a_bug_is_not_taken_for_a_difference(run, monkeypatch):
    monkeypatch.setattr(stagemap.Workspace, "diff", lambda *_: 1 / 0)
    result = run(f"diff {RESNET}")
    assert result.status == 3 and "ZeroDivisionError" in result.err


def test_warnings_are_plain_lines_on_stderr(run, tmp_path):
    (tmp_path / "names.json").write_text('{"Layers": ["a", "b"]}')
    (tmp_path / "times.csv").write_text("name,time_ms\na,1\nb,2\nc,4\n")
    status, out, err = run("summary names.json times.csv --format json")
    assert (status, len(json.loads(out))) == (0, 1)
    assert err.startswith("stagemap: warning: ") and "Only 2 of 3 rows" in err and ".py" not in err


@pytest.mark.parametrize("form", ["table", "csv", "json"])
@pytest.mark.parametrize(
    "command", ["timings --by node", "findings", "map synthetic.json", "diff synthetic.json"]
)
def test_names_cannot_drive_the_terminal(run, command, form):
    status, out, err = run(f"{command} synthetic.json synthetic.profile.json --format {form}")
    assert status in (0, 1) and "SUM(1)" in out
    assert (out + err).replace("\n", "").isprintable()


def test_an_error_cannot_drive_the_terminal(run):
    assert "\x1b" not in run("map '\x1b[2J.onnx'").err + run("map a --\x1b[2J").err


def test_csv_has_no_formulas_and_json_is_exact(run):
    line = "timings synthetic.json synthetic.profile.json --by node --format"
    names = [row["node"] for row in csv.DictReader(io.StringIO(run(f"{line} csv").out))]
    assert len(names) == len(HOSTILE)
    assert {"'=cmd|' /C calc'!A0", "'@SUM(1)", "' +1", "'-2", "层"} <= set(names)
    assert {row["node"] for row in json.loads(run(f"{line} json").out)} == set(HOSTILE)


def test_a_table_fits_the_terminal(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "90")
    assert max(map(len, run(f"map {TIMED}").out.splitlines())) > 90
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert max(map(len, run(f"map {TIMED}").out.splitlines())) <= 90


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize("arguments", [["-m", "stagemap", "--help"], ["-c", "import stagemap"]])
def test_starting_imports_nothing_heavy(arguments):
    result = python("-X", "importtime", *arguments, stdout=subprocess.DEVNULL, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "stagemap" in imported
    assert not imported & {"pandas", "numpy", "onnx", "networkx", "anywidget", "traitlets", "torch"}


@pytest.mark.skipif(os.name == "nt", reason="POSIX pipes")
def test_a_closed_pipe_is_quiet(run):
    reader, writer = os.pipe()
    os.close(reader)
    result = python("-m", "stagemap", "map", *RESNET.split(), stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


def test_an_ascii_terminal_gets_escapes(run):
    line = "-m stagemap timings synthetic.json synthetic.profile.json --by node"
    result = python(*line.split(), stdout=subprocess.PIPE, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert result.returncode == 0 and "\\u5c42" in result.stdout


def test_no_findings_is_not_said_silently_of_a_source_model(run):
    assert "Nothing was checked in model.onnx" in run("findings resnet/model.onnx").err
    assert not run(f"findings {RESNET}").err
