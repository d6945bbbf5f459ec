"""The public surface is what public_api.txt lists. Lines may be added there, but not changed or removed."""

import inspect
from pathlib import Path

import anywidget
import pytest

import stagemap
from stagemap import Stage, StageView, Workspace
from stagemap.cli.arguments import parsers

PINNED = sorted(Path(__file__).parent.glob("public_api*.txt"))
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
            # A Stage comes from `load` or a workspace, so its constructor is no promise.
            yield (
                "stagemap.Stage"
                if item is Stage
                else call(f"stagemap.{name}", item.__init__ if inspect.isclass(item) else item)
            )
    traits = StageView.class_traits()
    for kind in (Stage, Workspace, StageView):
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


def pinned(*, accuracy):
    lines = [line for path in PINNED for line in path.read_text(encoding="utf-8").splitlines()]
    return sorted(line for line in lines if line.startswith("column accuracy.") == accuracy)


def test_names_columns_and_flags():
    assert sorted([*python_names(), *table_columns(), *flags()]) == pinned(accuracy=False)


def test_accuracy_columns():
    pytest.importorskip("onnxruntime")
    table = stagemap.example("precisions").accuracy("onnx", "qdq")
    assert sorted(columns({"accuracy": table})) == pinned(accuracy=True)
