"""The bundle format, as docs/bundle.md describes it.

Files written today must open for good. So the keys, defaults and choices here are spelt out and never
derived from the classes that they fill: those may change, and these may not.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from stagemap.document.bundle.codecs import (
    CELL,
    DIMENSION,
    FLAG,
    INTEGER,
    NUMBER,
    TEXT,
    VALUE,
    Codec,
    Field,
    Malformed,
    list_of,
    object_of,
    one_of,
    optional,
    position,
    record,
    row,
)
from stagemap.document.bundle.profile_schema import FILE, PROFILE
from stagemap.ir.graph import NO_HINTS, Frame, Graph, Hints, Node, Tensor
from stagemap.mapping.links import Alignment, Link

FORMAT = "stagemap-bundle"
VERSION = 1
# A change that an older reader would misread raises VERSION and adds a step here. Step n takes a
# member's name and its JSON in version n, and returns that JSON in version n + 1.
UPGRADES: dict[int, Callable[[str, Any], Any]] = {}

Stack = tuple[Frame, ...]


class Entry(NamedTuple):
    name: str
    parent: str | None


class Manifest(NamedTuple):
    stages: Sequence[Entry]
    notes: str
    annotations: dict[str, dict[str, dict[str, Any]]]
    view: dict[str, Any]


_MAYBE_TEXT = optional(TEXT)
_TEXTS = list_of(TEXT)
_VALUES = object_of(VALUE)

_ENTRY = record(Entry, {"name": Field("name", TEXT), "parent": Field("parent", _MAYBE_TEXT, None)})
MANIFEST = record(
    Manifest,
    {
        "stages": Field("stages", list_of(_ENTRY)),
        "notes": Field("notes", TEXT, ""),
        "annotations": Field("annotations", object_of(object_of(object_of(CELL))), {}),
        "view": Field("view", _VALUES, {}),
    },
)

STACKS = list_of(list_of(row(TEXT, INTEGER, TEXT, TEXT, build=Frame)))

_TENSOR = record(
    Tensor,
    {
        "name": Field("name", TEXT),
        "role": Field("role", one_of(("input", "output", "weight", "activation")), "activation"),
        "dtype": Field("dtype", _MAYBE_TEXT, None),
        "shape": Field("shape", optional(list_of(DIMENSION)), None),
        "layout": Field("layout", _MAYBE_TEXT, None),
        "label": Field("label", _MAYBE_TEXT, None),
        "fingerprint": Field("fingerprint", _MAYBE_TEXT, None),
        "value": Field("value", optional(list_of(NUMBER)), None),
    },
)
_TENSORS = list_of(_TENSOR)

_HINTS = record(
    Hints,
    {
        "cites": Field("cites", _TEXTS, []),
        "mentions": Field("mentions", list_of(_TEXTS), []),
        "yields": Field("yields", _TEXTS, []),
        "spans": Field("spans", optional(row(_TEXTS, _TEXTS)), None),
        "call": Field("call", _MAYBE_TEXT, None),
        "call_op": Field("call_op", _MAYBE_TEXT, None),
        "inserted": Field("inserted", _MAYBE_TEXT, None),
        "serves": Field("serves", _MAYBE_TEXT, None),
        "kernel": Field("kernel", FLAG, False),
        "invented_tensors": Field("invented_tensors", FLAG, False),
        "fallback": Field("fallback", FLAG, False),
        "variant": Field("variant", INTEGER, 0),
    },
)
_SHARED_HINTS = Codec(_HINTS.write, lambda members: NO_HINTS if members == {} else _HINTS.read(members))


def _tensors_by_name(tensors: Any) -> dict[str, Tensor]:
    found = {tensor.name: tensor for tensor in _TENSORS.read(tensors)}
    if len(found) < len(tensors):
        raise Malformed("two tensors have one name")
    return found


def graph_codec(stacks: Sequence[Stack]) -> Codec:
    """A stage's graph. Its nodes point into `stacks`, since thousands of them share a few."""
    numbers = {stack: i for i, stack in enumerate(stacks)}
    number = position(len(stacks))
    stack = Codec(numbers.get, lambda i: () if i is None else stacks[number.read(i)])
    node = record(
        Node,
        {
            "name": Field("name", TEXT),
            "op": Field("op", TEXT),
            "inputs": Field("inputs", _TEXTS, []),
            "outputs": Field("outputs", _TEXTS, []),
            "attributes": Field("attributes", _VALUES, {}),
            "does": Field("does", _TEXTS, []),
            "precision": Field("precision", _MAYBE_TEXT, None),
            "provider": Field("provider", _MAYBE_TEXT, None),
            "module": Field("module", _MAYBE_TEXT, None),
            "module_class": Field("module_class", _MAYBE_TEXT, None),
            "stack": Field("stack", stack, None),
            "owner": Field("owner", _MAYBE_TEXT, None),
            "hints": Field("hints", _SHARED_HINTS, {}),
            "input_views": Field("input_views", optional(_TENSORS), None),
            "output_views": Field("output_views", optional(_TENSORS), None),
        },
    )
    tensors = Codec(lambda by_name: _TENSORS.write(by_name.values()), _tensors_by_name)
    return record(
        Graph,
        {
            "format": Field("format", TEXT),
            "dialect": Field("dialect", TEXT, ""),
            "level": Field("level", position(4)),
            "file": Field("file", FILE),
            "inputs": Field("inputs", _TEXTS, []),
            "outputs": Field("outputs", _TEXTS, []),
            "nodes": Field("nodes", list_of(node, list)),
            "tensors": Field("tensors", tensors),
            "profile": Field("profile", optional(PROFILE), None),
        },
    )


def _pairs(key: Codec, value: Codec) -> Codec:
    """A dictionary as a list of pairs, since the keys of a JSON object cannot be numbers."""
    pairs = list_of(row(key, value), dict)
    return Codec(lambda found: pairs.write(found.items()), pairs.read)


def links_codec(parent: Graph, child: Graph) -> Codec:
    """What is known between a stage and its parent."""
    source, target = position(len(parent.nodes)), position(len(child.nodes))
    link = row(source, target, TEXT, one_of(("recorded", "matched", "inferred")), build=Link)
    saved = record(
        _SavedAlignment,
        {
            "links": Field("links", list_of(Codec(lambda cells: link.write(cells[:4]), link.read), list)),
            "probabilities": Field("probabilities", list_of(optional(NUMBER), list), []),
            "removed": Field("removed", _pairs(source, TEXT), []),
            "inserted": Field("inserted", _pairs(target, TEXT), []),
            "warnings": Field("warnings", list_of(TEXT, list), []),
        },
    )
    return Codec(lambda found: saved.write(_to_saved(found)), lambda json: _from_saved(saved.read(json)))


class _SavedAlignment(NamedTuple):
    """Version 1 gives a link four cells, and keeps the probabilities in a list beside the links."""

    links: list[Link]
    probabilities: list[float | None]
    removed: dict[int, str]
    inserted: dict[int, str]
    warnings: list[str]


def _to_saved(found: Alignment) -> _SavedAlignment:
    chances = [link.probability for link in found.links]
    known = chances if any(chance is not None for chance in chances) else []
    return _SavedAlignment(found.links, known, found.removed, found.inserted, found.warnings)


def _from_saved(saved: _SavedAlignment) -> Alignment:
    chances = saved.probabilities or [None] * len(saved.links)
    if len(chances) != len(saved.links) or not all(p is None or 0 <= p <= 1 for p in chances):
        raise Malformed("expected one probability from 0 to 1 for each link")
    links = [link._replace(probability=p) for link, p in zip(saved.links, chances, strict=True)]
    return Alignment(links, saved.removed, saved.inserted, saved.warnings)
