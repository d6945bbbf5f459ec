"""Which weight of one graph is which of the other."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterator

from stagemap.analysis.diff.entry import Entry, compared
from stagemap.analysis.diff.values import NOT_COMPARED, sizes, weight_changes
from stagemap.ir import ops
from stagemap.ir.graph import Graph, Tensor, element_count
from stagemap.mapping.links import Relation, Row

_Key = Callable[[Tensor], Hashable]
_PREPARES = ("view", "cast", "quantize", "reformat")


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
