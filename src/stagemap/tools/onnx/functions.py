"""A model's local functions, and the size that the model takes on once their calls are spread out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from stagemap.ir.run import File
from stagemap.tools.common import limits
from stagemap.tools.onnx import messages

_Key = tuple[str, str, str]
_CONTROL_FLOW = {"If", "Loop", "Scan", "SequenceMap", "BeamSearch", "GreedySearch", "Sampling"}


class _Size(NamedTuple):
    """What some nodes come to with their calls inlined."""

    nodes: int = 0
    depth: int = 0
    names: int = 0  # of nodes and results, each of which gets the name of the call before it
    size: int = 0  # roughly, in bytes


class Functions:
    """Refuses at once a model that would grow past the limits."""

    def __init__(self, model: Any, file: File) -> None:
        self._name = file.name
        self._bodies = {(body.domain, body.name, body.overload): body for body in model.functions}
        self._sizes: dict[_Key, _Size] = {}
        self._written = _Size()  # what the file spells out, counted once
        limits.check_nodes(len(model.graph.node), file.name)
        if self._bodies or any(node.op_type in _CONTROL_FLOW for node in model.graph.node):
            whole = self._measure(model.graph.node, 0)
            limits.check_nesting(whole.depth, file.name)
            limits.check_nodes(whole.nodes, file.name)
            if self._bodies:
                added = whole.nodes - self._written.nodes, whole.size - self._written.size
                limits.check_inlining(*added, file.name)

    def called_by(self, node: Any) -> Any:
        return self._bodies.get(_key(node)) if self._bodies else None

    def _measure(self, nodes: Sequence[Any], level: int) -> _Size:
        limits.check_nesting(level, self._name)  # which also stops a function that calls itself
        own = _Size(len(nodes), 0, sum(1 + len(node.output) for node in nodes), sum(map(_own_size, nodes)))
        self._written = _total([self._written, own])
        parts = [own]
        for node in nodes:
            if _key(node) in self._bodies:
                inner = [self._call(node, level)]
            else:
                inner = [
                    self._measure(g.node, level + 1) for each in attributes(node) for g in subgraphs(each)
                ]
            parts += [part._replace(depth=part.depth + 1) for part in inner]
        return _total(parts)

    def _call(self, node: Any, level: int) -> _Size:
        key = _key(node)
        function = self._bodies[key]
        if key not in self._sizes:
            self._sizes[key] = self._measure(function.node, level + 1)
        body = self._sizes[key]
        ends = len(function.input) + len(function.output) + len(function.value_info)
        # Any node of the body may refer to an attribute of the call, or to its default.
        argument = max(
            (each.ByteSize() for each in (*attributes(node), *function.attribute_proto)), default=0
        )
        prefix = len(node.name or next(iter(node.output), "")) + 1
        return body._replace(size=body.size + body.names * prefix + body.nodes * argument + 8 * ends)


def _own_size(node: Any) -> int:
    settings = sum(each.ByteSize() for each in attributes(node) if not subgraphs(each))
    return int(settings + len(node.name) + sum(map(len, node.output)) + 8 * len(node.input))


def _total(parts: Sequence[_Size]) -> _Size:
    nodes, depths, names, sizes = zip(*parts, strict=True)
    return _Size(sum(nodes), max(depths), sum(names), sum(sizes))


def attributes(node: Any) -> list[Any]:
    return [messages.Attribute.FromString(each) for each in node.attribute]


def subgraphs(attribute: Any) -> Sequence[Any]:
    graphs: Sequence[Any] = attribute.graphs
    return [attribute.g] if attribute.HasField("g") else graphs


def _key(node: Any) -> _Key:
    return node.domain, node.op_type, node.overload
