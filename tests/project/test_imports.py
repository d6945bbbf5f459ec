"""Imports point one way."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[2] / "src" / "stagemap"
# A part uses only those before it. `__init__` is the public API, on which the command line is built.
ORDER = """
    errors allocation atomic graph ops stacks work tables origins stage readers mapping lineage document
    analysis bundle page sources annotating workspace widget examples __init__ cli __main__
""".split()  # noqa: SIM905
# Mapping and analysis work on hints, so a new format needs no change in them.
FORMAT_NEUTRAL = ("mapping", "lineage", "page")
MODULES = sorted(path for path in PACKAGE.rglob("*.py") if "data" not in path.relative_to(PACKAGE).parts)


def part_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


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
        top, part, *_ = [*name.split("."), ""]
        if top == "stagemap":
            yield part if part in ORDER else "__init__"


def test_every_part_has_its_place():
    assert {part_of(path) for path in MODULES} == set(ORDER)


@pytest.mark.parametrize("part", ORDER)
def test_a_part_uses_only_those_before_it(part):
    allowed = set(ORDER[: ORDER.index(part) + 1]) - ({"readers"} if part in FORMAT_NEUTRAL else set())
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
