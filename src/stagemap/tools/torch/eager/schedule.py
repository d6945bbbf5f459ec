"""The steps of one inference as a graph without edges: a trace does not tell which tensor is which."""

from __future__ import annotations

import re
from itertools import pairwise

from stagemap.ir import ops, work
from stagemap.ir.graph import About, Graph, Hints, Node, Tensor
from stagemap.ir.run import File
from stagemap.tools.torch.eager.details import COPIES, CUDA_GRAPH, FRAME, KERNELS, NODE, TOOL, Step
from stagemap.tools.torch.eager.names import computed_by, in_vocabulary, only_repacks, operator_of, spelt_by
from stagemap.tools.torch.eager.steps import CPU_TEMPLATE, GAP, GENERATED


def build(steps: dict[str, Step], file: File) -> Graph:
    tensors: dict[str, Tensor] = {}
    nodes = [node_of(name, step, tensors) for name, step in steps.items()]
    for (node, following), step in zip(pairwise(nodes), steps.values(), strict=False):
        if only_repacks(step.name):
            node.does = ("reformat",)
            node.hints = Hints(kernel=True, inserted="reformat", serves=following.name)
    tool = "inductor" if any(map(is_compiled, steps.values())) else "eager"
    return Graph(tool, file, nodes, tensors, level=3, about=About(TOOL))


def is_compiled(step: Step) -> bool:
    generated = bool(spelt_by(step.name)) and not step.replayed
    return step.compiled or generated or step.name.startswith("aoti_torch_")


def node_of(name: str, step: Step, tensors: dict[str, Tensor]) -> Node:
    """The node gets tensors of its own, which are added to `tensors`."""
    generated = step.name == GAP or GENERATED.fullmatch(step.name)
    node = Node(name, kind_of(step.name) if generated else operator_of(step.name))
    if generated:
        node.does = computed_by(step.name)
    elif (known := in_vocabulary(node.op)) != node.op:
        node.does = (known,)
    node.hints = Hints(kernel=bool(generated) or step.replayed)
    for n, (shape, dtype) in enumerate(step.operands):
        node.inputs += (f"{name}:in{n}",)
        tensors[node.inputs[-1]] = Tensor(node.inputs[-1], dtype=dtype, shape=shape)
    node.precision = _precision(node, step)
    if step.result:
        node.outputs = (f"{name}:out",)
        tensors[node.outputs[0]] = Tensor(node.outputs[0], dtype=node.precision, shape=step.result)
    if step.module is not None:
        node.module = step.module
        node.module_class = re.sub(r"_\d+$", "", step.module.rpartition(".")[2]) or None
    details = {
        NODE: step.node,
        FRAME: step.frame,
        KERNELS: list(step.kernels),
        CUDA_GRAPH: step.replayed,
        COPIES: step.copies and ops.node_category(node) in ("view", "cast"),
    }
    node.attributes = {key: value for key, value in details.items() if value}
    return node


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
