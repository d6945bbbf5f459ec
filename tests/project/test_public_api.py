"""The public surface is what public_api.txt lists, and the manual shows every name in it.

A line that changes or goes may break a user's program, and then needs its upgrade step in CHANGELOG.md.
"""

import inspect
import re
from pathlib import Path

import anywidget
import pytest

import stagemap
from stagemap import Comparison, Stage, StageView, Workspace
from stagemap.cli.arguments import parsers

ROOT = Path(__file__).parents[2]
PINNED = Path(__file__).with_name("public_api.txt").read_text(encoding="utf-8").splitlines()
RUN = ("column accuracy.", "column fp16_risks.", "column sensitivity.")  # these need ONNX Runtime
KINDS = {"f": "float", "i": "int", "b": "bool", "O": "text or object"}


def call(name, function):
    """A signature without its annotations, which may get more precise."""
    parameters = inspect.signature(function).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return f"{name}{inspect.Signature(plain)}"


def python_names():
    for name in stagemap.__all__:
        item = getattr(stagemap, name)
        if inspect.isclass(item) and issubclass(item, Exception):
            yield f"stagemap.{name} extends {item.__base__.__name__}"
        else:
            # These two are results, so their constructors are no promise.
            yield (
                f"stagemap.{name}"
                if item in (Stage, Comparison)
                else call(f"stagemap.{name}", item.__init__ if inspect.isclass(item) else item)
            )
    traits = StageView.class_traits()
    for kind in (Comparison, Stage, Workspace, StageView):
        inherited = dir(anywidget.AnyWidget) if kind is StageView else ()
        for name in dir(kind):
            if name.startswith("_") or name in inherited:
                continue
            member, title = getattr(kind, name), f"{kind.__name__}.{name}"
            if kind is StageView and name in traits:
                yield f"{title} is a trait"
            else:
                yield call(title, member) if inspect.isfunction(member) else title


def columns(tables):
    for name, table in tables.items():
        yield from (f"column {name}.{column}: {KINDS[dtype.kind]}" for column, dtype in table.dtypes.items())


def table_columns():
    ws = stagemap.example("precisions")
    stage = ws["fp32"]
    return columns(
        {name: getattr(stage, name) for name in ("nodes", "tensors", "edges", "profile")}
        | {name: getattr(ws, name)() for name in ("summary", "mapping", "timings", "findings", "work")}
        | {"timings(by=location)": ws.timings(by="location"), "memory": stagemap.example("runtimes").memory()}
        | {"lines": stagemap.compare(ws, ws).lines}
        | {"compare_all": ws.compare_all(), "findings(against)": ws.findings(against="fp32")}
        | {name: getattr(ws, name)("fp32", "int8") for name in ("compare", "diff")}
        | {"trace": ws.trace("fp32", stage.nodes.node[0])}
    )


def flags():
    top, commands = parsers()
    for parser in (top, *commands.values()):
        for action in parser._actions:
            for flag in action.option_strings if action.dest != "help" else ():
                choices = f" {'|'.join(action.choices)} (default {action.default})" if action.choices else ""
                yield f"{parser.prog} {flag}{choices}"


def test_names_columns_and_flags():
    found = sorted({*python_names(), *table_columns(), *flags()})
    assert found == sorted(line for line in PINNED if not line.startswith(RUN))


def test_columns_of_the_tables_that_run_a_model():
    pytest.importorskip("onnxruntime")
    ws = stagemap.example("precisions")
    tables = {name: getattr(ws, name)("onnx", "qdq") for name in ("accuracy", "sensitivity")}
    found = columns(tables | {"fp16_risks": ws.fp16_risks("onnx")})
    assert sorted(found) == sorted(line for line in PINNED if line.startswith(RUN))


def test_the_manual_shows_every_name():
    pages = (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))
    shown = set(
        re.findall(r"--?[a-z][\w-]*|\w+", "".join(page.read_text(encoding="utf-8") for page in pages))
    )

    def names(line):
        if flag := re.search(r" (--?[a-z][\w-]*)", line):
            return [] if flag[1] == "--output" else [flag[1]]  # it is shown as -o
        return [re.search(r"\.(\w+)", line)[1], *re.findall(r"(\w+)=", line)]

    assert [(line, name) for line in PINNED for name in names(line) if name not in shown] == []
