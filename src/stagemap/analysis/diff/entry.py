"""A row of the diff."""

from __future__ import annotations

from typing import NamedTuple

from stagemap.ir.graph import Shape, Tensor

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
