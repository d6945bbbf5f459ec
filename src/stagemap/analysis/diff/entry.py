"""A row of the diff, and the rows for the inputs and outputs of two graphs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stagemap.ir.graph import Graph, Shape, Tensor
from stagemap.mapping.relation.differences import shapes_differ

COLUMNS = {
    "element": "text", "a": "text", "b": "text", "kind": "text", "changes": "text",
    "op_a": "text", "op_b": "text", "group": "int",
}  # fmt: skip


class Entry(NamedTuple):
    element: str
    a: str | None
    b: str | None
    kind: str
    changes: str | None = None
    op_a: str | None = None
    op_b: str | None = None
    group: int | None = None


def compared(element: str, a: str, b: str, changes: list[str]) -> Entry:
    """The row of two things that correspond one to one."""
    return Entry(element, a, b, "changed" if changes else "same", "; ".join(changes) or None)


def dtype_change(a: Tensor, b: Tensor) -> list[str]:
    return [f"dtype: {a.dtype} -> {b.dtype}"] if a.dtype and b.dtype and a.dtype != b.dtype else []


def shape_change(a: Shape, b: Shape) -> str:
    return f"shape: {list(a)} -> {list(b)}"


def pair_ends(a: Graph, names_a: Sequence[str], b: Graph, names_b: Sequence[str]) -> dict[str, str]:
    """By name, then in order: all the rest if they are as many, else those whose shapes agree."""
    common = set(names_a) & set(names_b)
    pairs = {name: name for name in names_a if name in common}
    rest_a, rest_b = (
        [name for name in dict.fromkeys(names) if name not in common] for names in (names_a, names_b)
    )
    if len(rest_a) == len(rest_b):
        return pairs | dict(zip(rest_a, rest_b, strict=True))
    for name in rest_a:
        shape = a.tensors[name].shape
        if other := next((x for x in rest_b if not shapes_differ(shape, b.tensors[x].shape)), None):
            pairs[name] = other
            rest_b.remove(other)
    return pairs


def end_rows(
    element: str, a: Graph, names_a: Sequence[str], b: Graph, names_b: Sequence[str]
) -> Iterator[Entry]:
    pairs = pair_ends(a, names_a, b, names_b)
    # A names-only engine lists no inputs and outputs, which does not mean that it has none.
    lost, gained = ("removed", "inserted") if names_a and names_b else ("unknown", "unknown")
    for name in names_a:
        if name not in pairs:
            yield Entry(element, name, None, lost)
            continue
        x, y = a.tensors[name], b.tensors[pairs[name]]
        changes = dtype_change(x, y)
        if x.shape is not None and y.shape is not None and _fixed(x.shape) != _fixed(y.shape):
            changes.append(shape_change(x.shape, y.shape))
        yield compared(element, name, pairs[name], changes)
    paired = set(pairs.values())
    yield from (Entry(element, None, name, gained) for name in names_b if name not in paired)


def _fixed(shape: Shape) -> list[int | None]:
    """At a model's border it matters whether a size is fixed, but not what its symbol is called."""
    return [dim if isinstance(dim, int) else None for dim in shape]
