"""The steps of one inference as a graph without edges: a trace does not tell which tensor is which."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise, takewhile

from stagemap.ir import ops, work
from stagemap.ir.graph import NO_HINTS, About, Graph, Hints, Node, Shape, Tensor, Usage
from stagemap.ir.paths import Stack
from stagemap.ir.run import File
from stagemap.tools.torch.eager.details import (
    BACKWARD,
    COPIES,
    CUDA_GRAPH,
    FRAME,
    KERNELS,
    NODE,
    TOOL,
    Step,
    Steps,
)
from stagemap.tools.torch.eager.names import computed_by, in_vocabulary, only_repacks, operator_of, spelt_by
from stagemap.tools.torch.eager.shapes import VARIES, Sizes
from stagemap.tools.torch.eager.steps import CPU_TEMPLATE, GAP, GENERATED

_KERNEL, _PYTHON = Hints(kernel=True), Hints(inserted="bookkeeping")


def build(told: Steps, file: File) -> Graph:
    tensors: dict[str, Tensor] = {}
    steps = told.steps
    nodes = [node_of(name, step, tensors, told.stacks) for name, step in steps.items()]
    for (node, following), step in zip(pairwise(nodes), steps.values(), strict=False):
        if only_repacks(step.name):
            node.does = ("reformat",)
            node.hints = Hints(kernel=True, inserted="reformat", serves=following.name)
    if not told.is_recorded and all(step.module is None for step in steps.values()):
        _take_ranges_for_modules(nodes, [step.ranges for step in steps.values()])
    # A recorded block may call compiled code among much else.
    tool = "inductor" if not told.is_recorded and any(map(is_compiled, steps.values())) else "eager"
    return Graph(tool, file, nodes, tensors, level=3, about=About(TOOL, sources=told.sources))


def _take_ranges_for_modules(nodes: list[Node], ranges: list[tuple[str, ...]]) -> None:
    """They are all the structure that such a trace has. Those around the whole run tell nothing apart."""
    shared = sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, zip(*ranges, strict=False)))
    if any(own[shared:] for own in ranges):
        for node, own in zip(nodes, ranges, strict=True):
            node.module = ".".join(own[shared:])


def is_compiled(step: Step) -> bool:
    generated = bool(spelt_by(step.name)) and not step.replayed
    return step.compiled or generated or step.name.startswith("aoti_torch_")


def node_of(name: str, step: Step, tensors: dict[str, Tensor], stacks: Sequence[Stack] = ()) -> Node:
    """The node gets tensors of its own, which are added to `tensors`."""
    node = Node(name, step.name, module=step.module, module_class=step.module_class, usage=step.usage)
    if step.stack is not None and 0 <= step.stack < len(stacks):
        node.stack = stacks[step.stack]
    if step.ranges:
        node.usage = replace(step.usage or Usage(), range=step.ranges[-1])
    if node.is_python:
        node.hints = _PYTHON
        return node
    node.op, node.does, is_generated = _operation(step.name)
    node.hints = _KERNEL if is_generated or step.replayed else NO_HINTS
    node.inputs = tuple(f"{name}:in{n}" for n in range(len(step.operands)))
    for key, (shape, dtype) in zip(node.inputs, step.operands, strict=True):
        tensors[key] = Tensor(key, "activation", dtype, _shape(shape))
    node.precision = _precision(node, step)
    if step.result:
        node.outputs = (f"{name}:out",)
        tensors[node.outputs[0]] = Tensor(node.outputs[0], dtype=node.precision, shape=_shape(step.result))
    if step.module and not step.module_class:
        node.module_class = re.sub(r"_\d+$", "", step.module.rpartition(".")[2]) or None
    details = {
        NODE: step.node,
        FRAME: step.frame,
        KERNELS: list(step.kernels),
        CUDA_GRAPH: step.replayed,
        COPIES: step.copies and ops.node_category(node) in ("view", "cast"),
        BACKWARD: step.backward is not None and (step.backward or "no operator"),
    }
    node.attributes = {key: value for key, value in details.items() if value}
    return node


@lru_cache(maxsize=4096)
def _operation(step: str) -> tuple[str, tuple[str, ...], bool]:
    """A step's operator, what that does, and whether it is a generated kernel."""
    if step == GAP or GENERATED.fullmatch(step):
        return kind_of(step), computed_by(step), True
    op = operator_of(step)
    return op, () if in_vocabulary(op) == op else (in_vocabulary(op),), False


def _shape(sizes: Sizes) -> Shape:
    return tuple(None if size == VARIES else size for size in sizes) if VARIES in sizes else sizes


def _precision(node: Node, step: Step) -> str | None:
    """Operands of several types are promoted to the widest float. A cast's target is not known."""
    if step.name.startswith("quantized::"):
        return "int8"
    dtypes = [dtype for _, dtype in step.operands if dtype]
    if not dtypes or ops.node_category(node) == "cast":
        return None
    mixed = dtypes if ops.node_category(node) in ("elementwise", "index") else dtypes[:1]
    return max(mixed, key=lambda dtype: ("float" in dtype, work.bits(dtype) or 0))


def kind_of(kernel: str) -> str:
    """`triton_poi` for `triton_poi_fused_add_1`, and `cpp` for a CPU kernel."""
    is_cpu = kernel == GAP or kernel.startswith(CPU_TEMPLATE)
    return "cpp" if is_cpu else re.sub(r"_fused.*|_\d*$", "", kernel)
