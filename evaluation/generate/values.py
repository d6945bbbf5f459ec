"""Truth from tensor values. It matches no names of nodes, so it shares no method with the mapper.

Both graphs run on two random inputs. A tensor is an anchor if it depends on the input, and exactly one node
on each side computes its values. The nodes between an anchor and the anchors before it form a group,
provided that both sides start from the same anchors.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch

from evaluation.case import Pair
from evaluation.generate.running import Array, Feed, all_values

SHAPE_OPS = re.compile(r"^(Shape|Size)$|sym_size|sym_numel|_like\b|aten\.new_")
CONSTANT, SHAPE, DATA = range(3)


class Node(NamedTuple):
    name: str
    op: str
    inputs: list[str]
    outputs: list[str]


@dataclass
class Run:
    nodes: list[Node]
    inputs: list[str]
    values: dict[str, list[Array]]  # of the tensors that depend on data, one array for each probe
    roles: dict[str, str]  # `data`, `noop` (returns an input), `shape` (depends on sizes only) or `const`


def same(xs: list[Array], ys: list[Array]) -> bool:
    for pair in zip(xs, ys, strict=True):
        x, y = sorted(pair, key=np.size)
        padded = x.ndim == y.ndim == 4 and x.shape[1] < y.shape[1] and y.shape[1] % 8 == 0
        if padded and x.shape[2:] == y.shape[2:] and not y[:, x.shape[1] :].any():
            y = y[:, : x.shape[1]]  # ONNX Runtime's blocked layout pads the channels with zeros
        if x.shape != y.shape:
            return False
        # A glance at the first values rejects most pairs cheaply.
        if x.size and not np.allclose(x.flat[:16], y.flat[:16], rtol=0.1, atol=0.1):
            return False
        if x.size and not np.allclose(x, y, rtol=1e-4, atol=1e-4 * float(np.median(np.abs(x))) + 1e-5):
            return False
    return True


def _classified(nodes: list[Node], inputs: list[str], values: dict[str, list[Array]]) -> Run:
    depends, roles = dict.fromkeys(inputs, DATA), {}
    for node in nodes:
        used = node.inputs[:1] if node.op == "CastLike" else node.inputs
        level = max((depends.get(name, CONSTANT) for name in used), default=CONSTANT)
        level = min(level, SHAPE) if SHAPE_OPS.search(node.op) else level
        depends.update(dict.fromkeys(node.outputs, level))
        roles[node.name] = ("const", "shape", "data")[level]
        if level == DATA and len(node.outputs) == 1 and node.outputs[0] in values:
            read = [values[name] for name in node.inputs if depends.get(name) == DATA and name in values]
            if any(same(arrays, values[node.outputs[0]]) for arrays in read):
                roles[node.name] = "noop"
    names = [node.name for node in nodes if node.name]
    assert len(set(names)) == len(names), "node names are not unique"
    roles[""] = "noop"  # a node without a name cannot stand in the truth
    return Run(
        nodes, inputs, {name: each for name, each in values.items() if depends.get(name) == DATA}, roles
    )


def _is_getitem(node: Any) -> bool:
    return getattr(node.target, "__name__", "") == "getitem"


def calls(program: Any) -> Iterator[tuple[str, Any]]:
    """The operations that a .pt2 file stores, with their names. In a subgraph that is `subgraph/name`."""
    for path, module in program.graph_module.named_modules():
        for node in module.graph.nodes:
            if node.op == "call_function" and not _is_getitem(node):
                yield (f"{path}/{node.name}" if path else node.name), node


def run_program(program: Any, probes: list[Feed]) -> Run:
    values = defaultdict(list)

    class Recorder(torch.fx.Interpreter):  # type: ignore[misc]
        def run_node(self, node: Any) -> Any:
            result = super().run_node(node)
            if isinstance(result, torch.Tensor):
                values[node.name].append(result.detach().numpy().astype(np.float32))
            return result

    specs, state = program.graph_signature.input_specs, {**program.state_dict, **program.constants}
    for probe in probes:
        with torch.no_grad():
            weights = [state[spec.target] for spec in specs if spec.target]
            Recorder(program.graph_module).run(*weights, *probe.values())
    nodes = []
    for name, node in calls(program):
        if "/" not in name:
            outputs = [user.name for user in node.users if _is_getitem(user)] or [name]
            nodes.append(Node(name, str(node.target), [each.name for each in node.all_input_nodes], outputs))
    return _classified(nodes, [spec.arg.name for spec in specs if not spec.target], values)


def onnx_nodes(path: Path) -> list[Node]:
    nodes = onnx.load(path, load_external_data=False).graph.node
    return [Node(n.name, n.op_type, [*filter(None, n.input)], [*filter(None, n.output)]) for n in nodes]


def run_onnx(path: Path, feeds: list[Feed]) -> Run:
    model, values = onnx.load(path), defaultdict(list)
    for feed in feeds:
        for name, array in all_values(model, feed).items():
            values[name].append(array.astype(np.float32))
    blocked: set[str] = set()
    for node in model.graph.node:
        is_blocked = node.domain.endswith("nchwc") or blocked & set(node.input)
        if is_blocked and node.op_type not in ("ReorderOutput", "Shape"):
            blocked.update(node.output)
    for name in blocked:
        values[name] = [_unblocked(array) for array in values[name]]
    return _classified(onnx_nodes(path), list(feeds[0]), values)


def _unblocked(array: Array) -> Array:
    """From ONNX Runtime's NCHWc layout, whose block is as wide as the processor's vectors, to NCHW."""
    block = 16 if "avx512f" in Path("/proc/cpuinfo").read_text() else 8
    blocks = array.reshape(len(array), -1, *array.shape[2:], block)
    return blocks.transpose(0, 1, 4, 2, 3).reshape(array.shape)


class _Side:
    """A run whose tensors are numbered by value, alike on both sides."""

    def __init__(self, run: Run, known: list[list[Array]]) -> None:
        self.run, self.writer = run, {name: node for node in run.nodes for name in node.outputs}
        self.value_of: dict[str, int] = {}
        self.makers: dict[int, list[Node | None]] = defaultdict(list)
        for name in (*run.inputs, *self.writer):
            arrays, node = run.values.get(name), self.writer.get(name)
            varies = arrays and all(np.ptp(x) > 0 for x in arrays) and not same(arrays[:1], arrays[1:])
            if not arrays or (node and not varies):
                continue
            value = next((i for i, other in enumerate(known) if same(other, arrays)), len(known))
            if value == len(known):
                known.append(arrays)
            self.value_of[name] = value
            if (node is None or run.roles[node.name] == "data") and node not in self.makers[value]:
                self.makers[value].append(node)

    def group(self, anchor: int, anchors: set[int]) -> tuple[set[str], set[int], set[int]]:
        """Walk back from an anchor. Returns the nodes passed, the anchors reached and the other values."""
        waiting, members, values = [node for node in self.makers[anchor] if node], set(), set()
        while waiting:
            node = waiting.pop()
            if node.name in members or self.run.roles[node.name] not in ("data", "noop"):
                continue
            members.add(node.name)
            for name in node.inputs:
                if name in self.value_of:
                    values.add(self.value_of[name])
                if self.value_of.get(name) not in anchors and name in self.writer:
                    waiting.append(self.writer[name])
        return (
            {name for name in members if self.run.roles[name] == "data"},
            values & anchors,
            values - anchors,
        )


def match_values(a: Run, b: Run) -> set[Pair]:
    known: list[list[Array]] = []
    left, right = _Side(a, known), _Side(b, known)
    anchors = {
        value for value in range(len(known)) if len(left.makers[value]) == len(right.makers[value]) == 1
    }
    pairs = set()
    for anchor in anchors:
        ours, our_start, our_inner = left.group(anchor, anchors)
        theirs, their_start, their_inner = right.group(anchor, anchors)
        # A large n:m group says too little, and so does one that a value inside it would divide further.
        small = min(len(ours), len(theirs)) == 1 or max(len(ours), len(theirs)) <= 4
        if our_start == their_start and small and not our_inner & their_inner:
            pairs |= {(x, y) for x in ours for y in theirs}
    return pairs
