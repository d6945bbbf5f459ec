"""The public surface is what public_api*.txt list. Lines may be added there, but not changed or removed.

When a function gains parameters or a flag gains choices, add the longer line and leave the old one.
"""

import inspect
import re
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
        | {"compare_all": ws.compare_all()}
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


def grew_from(old, new):
    """Whether `new` is the line `old` with further optional parameters or choices at its end."""
    if choices := re.fullmatch(r"(.*)( \(default \w+\))", old):
        return new.startswith(f"{choices[1]}|") and new.endswith(choices[2])
    start = old[:-1] if old.endswith("()") else f"{old[:-1]}, "
    added = new.removeprefix(start)[:-1].split(", ")
    return old.endswith(")") and new.startswith(start) and all(re.match(r"\*|\w+=", each) for each in added)


def test_names_columns_and_flags():
    found, lines = {*python_names(), *table_columns(), *flags()}, set(pinned(accuracy=False))
    assert sorted(found - lines) == [], "not pinned yet"
    assert sorted(old for old in lines - found if not any(grew_from(old, new) for new in found)) == []


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ("f(a, *, b=1)", "f(a, *, b=1, c=2)", True),
        ("f()", "f(*, c=2)", True),
        ("f(a)", "f(a, c)", False),
        ("f(a, *, b=1)", "f(a, *, b=12)", False),
        ("x --by a|b (default a)", "x --by a|b|c (default a)", True),
        ("x --by a|b (default a)", "x --by a|b|c (default c)", False),
        ("x --by a|b (default a)", "x --by a|c (default a)", False),
    ],
)
def test_a_pinned_line_may_only_grow(old, new, kept):
    assert grew_from(old, new) == kept


def test_accuracy_columns():
    pytest.importorskip("onnxruntime")
    table = stagemap.example("precisions").accuracy("onnx", "qdq")
    assert sorted(columns({"accuracy": table})) == pinned(accuracy=True)
