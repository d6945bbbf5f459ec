"""Which weight of one graph is which of the other, and what differs. Only this reads weights whole."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stagemap.analysis.diff.entry import Entry, compared, dtype_change, shape_change
from stagemap.ir import ops
from stagemap.ir.graph import Graph, Tensor, element_count
from stagemap.mapping.links import Relation, Row
from stagemap.tools.common.weights import read_weight

_Key = Callable[[Tensor], Hashable]
_PREPARES = ("view", "cast", "quantize", "reformat")
NOT_COMPARED = "values not compared"
_CHUNK = 1 << 22
_ROUNDING = {"bfloat16": 2.0**-8, "float16": 2.0**-11, "float32": 2.0**-24, "float64": 0.0}
_FAMILIES = (set(_ROUNDING), {"int64", "int32", "bool"})  # a cast within one keeps the numbers' meaning


def pair_weights(a: Graph, b: Graph, relation: Relation) -> dict[str, str]:
    """Weights of linked nodes pair up first, because names such as `val_7` are dealt anew in each export."""
    pairs: dict[str, str] = {}
    taken: set[str] = set()

    def match(xs: list[Tensor], ys: list[Tensor], key: _Key) -> None:
        waiting = _unpaired(ys, taken, key)
        for value, names in _unpaired(xs, pairs, key).items():
            # Of BatchNorm's four vectors, none is the one bias that they were folded into.
            if len(names) == len(waiting.get(value, ())):
                pairs.update(zip(names, waiting[value], strict=True))
                taken.update(waiting[value])

    groups: dict[int, tuple[list[Tensor], list[Tensor]]] = {}
    alike = []  # the two weights in one slot of the same operator
    for row in relation.rows:
        if row.source is not None and row.target is not None:
            xs, ys = _weights_read(a, row.source), _weights_read(b, row.target)
            both = groups.setdefault(row.group, ([], []))
            both[0].extend(xs)
            both[1].extend(ys)
            if row.kind in ("same", "changed") and len(xs) == len(ys):
                alike += [([x], [y]) for x, y in zip(xs, ys, strict=True)]
    everything = [(_weights(a), _weights(b))]
    rounds: list[tuple[list[tuple[list[Tensor], list[Tensor]]], _Key]] = [
        (list(groups.values()), _name),
        (everything, lambda t: _name(t) if "." in _name(t) and not _name(t).startswith("/") else None),
        (list(groups.values()), lambda t: t.fingerprint),
        (list(groups.values()), lambda t: t.value),
        (alike, lambda t: a.format == b.format or sizes(t)),
        (list(groups.values()), lambda t: None if _is_argument(t) else sizes(t)),
        (everything, lambda t: (_name(t), t.shape, t.fingerprint, t.value)),
        (everything, lambda t: t.fingerprint),
    ]
    for candidates, key in rounds:
        for xs, ys in candidates:
            match(xs, ys, key)
    return pairs


def _unpaired(tensors: list[Tensor], paired: Container[str], key: _Key) -> dict[Hashable, list[str]]:
    found: dict[Hashable, list[str]] = {}
    for name, tensor in {tensor.name: tensor for tensor in tensors}.items():
        if name not in paired and (value := key(tensor)) is not None:
            found.setdefault(value, []).append(name)
    return found


def weight_rows(a: Graph, b: Graph, relation: Relation, pairs: dict[str, str]) -> Iterator[Entry]:
    across = a.format != b.format
    for x in _weights(a):
        if x.name in pairs:
            y = b.tensors[pairs[x.name]]
            if x.name in a.writers and y.name in b.writers and not (x.label or y.label):
                continue  # two Constant nodes, whose row tells
            changes, complete = weight_changes(a, x, b, y)
            entry = compared("weight", x.name, y.name, changes)
            yield entry if complete else entry._replace(changes="; ".join([*changes, NOT_COMPARED]))
        elif _stands_alone(a, x, across):
            yield Entry("weight", x.name, None, *_fate(a, x, relation.by_source, "removed"))
    paired = set(pairs.values())
    for y in _weights(b):
        if y.name not in paired and _stands_alone(b, y, across):
            yield Entry("weight", None, y.name, *_fate(b, y, relation.by_target, "inserted"))


def _weights(graph: Graph) -> list[Tensor]:
    return [tensor for tensor in graph.tensors.values() if tensor.role == "weight"]


def _name(tensor: Tensor) -> str:
    return tensor.label or tensor.name


def _is_argument(tensor: Tensor) -> bool:
    """A scalar or a few sizes: what one format keeps in a tensor, another writes as an attribute."""
    return tensor.value is not None and (element_count(tensor.shape) == 1 or tensor.dtype == "int64")


def _stands_alone(graph: Graph, tensor: Tensor, across: bool) -> bool:
    return tensor.name not in graph.writers and not (across and _is_argument(tensor))


def _weights_read(graph: Graph, node: int) -> list[Tensor]:
    """The node's weights, also those that reach it transposed, cast or dequantised."""
    found = []
    for name in graph.nodes[node].inputs:
        for _ in range(8):
            tensor, writers = graph.tensors[name], graph.writers.get(name)
            if tensor.role == "weight":
                found.append(tensor)
            if tensor.role == "weight" or not writers:
                break
            writer = graph.nodes[writers[0]]
            if not writer.inputs or ops.node_category(writer) not in _PREPARES:
                break
            name = writer.inputs[0]
    return found


def _fate(graph: Graph, tensor: Tensor, rows: dict[int, list[Row]], kind: str) -> tuple[str, str | None]:
    """The kind and the reason for a weight without a partner, from what became of the nodes that read it."""
    readers = graph.readers.get(tensor.name)
    if not readers:
        return kind, "unused"
    for reader in readers:
        if (fate := rows[reader][0].kind) not in ("same", "changed", "unknown"):
            return kind, f"read by {graph.nodes[reader].name}, which is {fate}"
    return "unknown", None


# What differs between two weights. This is the one place that reads them whole.


def weight_changes(a: Graph, x: Tensor, b: Graph, y: Tensor) -> tuple[list[str], bool]:
    """The changes, and whether the values could be compared."""
    changes = dtype_change(x, y)
    # Each format stores a matrix or a bias the way that its operators want it.
    respelt = a.format != b.format
    if x.shape is not None and y.shape is not None and x.shape != y.shape:
        if sizes(x) != sizes(y):
            return [*changes, shape_change(x.shape, y.shape)], True
        if not respelt:
            changes.append(shape_change(x.shape, y.shape))
    recast = x.dtype and y.dtype and x.dtype != y.dtype
    if recast and not any({x.dtype, y.dtype} <= family for family in _FAMILIES):
        return changes, False  # quantised: the numbers mean something else
    first, second = _content(a, x), _content(b, y)
    if first is None or second is None:
        differ = bool(x.fingerprint and y.fingerprint and x.fingerprint != y.fingerprint)
        return changes + ["values differ"] * differ, differ
    rounding = max(_ROUNDING.get(tensor.dtype or "", 0.0) for tensor in (x, y)) if x.dtype != y.dtype else 0.0
    return changes + _value_changes(first, second, rounding, respelt), True


def sizes(tensor: Tensor) -> tuple[str, ...] | None:
    """The shape, whatever the order of the axes and those of size 1."""
    return None if tensor.shape is None else tuple(sorted(str(dim) for dim in tensor.shape if dim != 1))


def _content(graph: Graph, tensor: Tensor) -> NDArray[Any] | None:
    array = read_weight(graph, tensor.name)
    if array is None and tensor.value is not None and tensor.shape is not None:
        with suppress(TypeError, ValueError):  # a log or a bundle may give a shape that is not the value's
            return np.array(tensor.value).reshape(tensor.shape)  # type: ignore[arg-type]
    return array


def _value_changes(first: NDArray[Any], second: NDArray[Any], rounding: float, respelt: bool) -> list[str]:
    first, second = first.squeeze(), second.squeeze()
    layouts = [second, second.T] if second.ndim == 2 else [second]
    errors = [
        (*_error(first, layout, rounding), i)
        for i, layout in enumerate(layouts)
        if layout.shape == first.shape
    ]
    if not errors:
        return ["values laid out differently"]
    count, largest, transposed = min(errors)
    changes = ["transposed"] if transposed and not respelt and first.shape == second.shape else []
    if count and first.size == 1:
        return [f"value: {first.item():.7g} -> {second.item():.7g}"]
    if count:
        changes.append(f"values: {count:,} of {first.size:,} differ, by at most {largest:.3g}")
    return changes


def _error(first: NDArray[Any], second: NDArray[Any], rounding: float) -> tuple[int, float]:
    """How many elements differ by more than a cast explains, and the largest difference among them."""
    count, largest = 0, 0.0
    xs, ys = first.ravel(), second.ravel()
    for start in range(0, xs.size, _CHUNK):
        x, y = xs[start : start + _CHUNK], ys[start : start + _CHUNK]
        with np.errstate(all="ignore"):
            unequal = (x != y) & ((x == x) | (y == y))  # NaN equals itself here
            x, y = x[unequal].astype(np.float64), y[unequal].astype(np.float64)
            gaps = np.abs(x - y)
            if rounding:  # float16 has no fine steps near zero
                gaps = gaps[~(gaps <= rounding * np.maximum(np.abs(x), 2.0**-12))]
        count += gaps.size
        largest = max(largest, float(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max(initial=0)))
    return count, largest
