"""Imports point one way."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

from stagemap.tools.registry import TOOLS

PACKAGE = Path(__file__).resolve().parents[2] / "src" / "stagemap"
# A part uses only those before it. `__init__` is the public API, on which the command line is built.
ORDER = """
    errors _helpers ir mapping tools document loading analysis view workspace widget comparing measure
    examples __init__ cli __main__
""".split()  # noqa: SIM905
MODULES = sorted(path for path in PACKAGE.rglob("*.py") if "data" not in path.relative_to(PACKAGE).parts)


def part_of(path):
    return path.relative_to(PACKAGE).with_suffix("").parts[0]


def imported_names(path):
    """Every dotted name that a module imports, also inside a function."""
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def imported_parts(path):
    for name in imported_names(path):
        top, *rest = name.split(".")
        if top == "stagemap":
            yield rest[0] if rest and rest[0] in ORDER else "__init__"


def test_every_part_has_its_place():
    assert {part_of(path) for path in MODULES} <= set(ORDER)


@pytest.mark.parametrize("part", ORDER)
def test_a_part_uses_only_those_before_it(part):
    allowed = set(ORDER[: ORDER.index(part) + 1])
    wrong = {
        f"{path.relative_to(PACKAGE)} imports {used}"
        for path in MODULES
        if part_of(path) == part
        for used in imported_parts(path)
        if used not in allowed
    }
    assert not wrong


def test_nothing_imports_a_way_to_unpickle_or_to_reach_the_network():
    barred = ("pickle", "marshal", "shelve", "socket", "http", "urllib.request", "requests")
    found = {
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path in MODULES
        for name in imported_names(path)
        if any(f"{name}.".startswith(f"{module}.") for module in barred)
    }
    assert not found


VENDORS = """
    tensorrt trt trtexec myelin nvidia cuda nsight onnx onnxruntime ort pytorch torch aten inductor triton
    openvino intel modular mlir
""".split()  # noqa: SIM905


@pytest.mark.parametrize("part", ["ir", "mapping"])
def test_the_neutral_parts_name_no_vendor(part):
    found = {
        f"{path.relative_to(PACKAGE)} says {word}"
        for path in MODULES
        if part_of(path) == part
        for word in re.findall("[a-z]+", path.read_text(encoding="utf-8").lower())
        if word in VENDORS
    }
    assert not found


def test_only_a_tool_s_folder_branches_on_its_name():
    names = "|".join(tool.name for tool in TOOLS)
    comparison = re.compile(rf"""(format|dialect) *(==|!=|in) *[({{\[]?["']({names})["']""")
    found = {
        str(path.relative_to(PACKAGE))
        for path in MODULES
        if comparison.search(path.read_text(encoding="utf-8"))
        and part_of(path) != "measure"  # it takes the two kinds of model that a user may give
        and not (part_of(path) == "tools" and path.parent.name not in ("tools", "common", "tables"))
    }
    assert not found
