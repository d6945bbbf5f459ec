"""The steps of one inference as a graph without edges: a trace does not tell which tensor is which."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import pairwise

from stagemap.errors import warn
from stagemap.formats.eager import order, reader
from stagemap.formats.eager.keys import COPIES, CUDA_GRAPH, DOUBTS, FRAME, KERNELS, NODE, RECORDING, TOOL
from stagemap.formats.eager.names import computed_by, in_vocabulary, only_repacks, operator_of, spelt_by
from stagemap.formats.eager.reader import steps_of
from stagemap.formats.eager.steps import CPU_TEMPLATE, GAP, GENERATED, Step
from stagemap.formats.files import Content
from stagemap.ir import ops, work
from stagemap.ir.graph import Graph, Hints, Node, Tensor
from stagemap.ir.profile import Profile


def read(content: Content) -> Profile:
    profile = reader.read(content)
    if any(map(is_compiled, steps_of(profile).values())):
        _warn_of_doubts(profile)  # its runs are plain to see, so no model will change them
    return profile


def as_stage(profile: Profile, source: Graph | None) -> Graph:
    """The steps with their times. The model, where there is one, settles what a run is."""
    if DOUBTS in profile.facts and source and source.level == 0:
        products = sum(call.is_product for _, call in order.calls_of(source))
        profile = reader.summarise(profile.facts[RECORDING], profile.file, products)
    _warn_of_doubts(profile)
    graph = _build(profile)
    graph.profile = replace(
        profile,
        rows=[row for row in profile.rows if row.name in graph.index],
        unmatched=[row for row in profile.rows if row.name not in graph.index],
        facts={key: value for key, value in profile.facts.items() if key != RECORDING},
    )
    return graph


def _warn_of_doubts(profile: Profile) -> None:
    for doubt in profile.facts.pop(DOUBTS, ()):
        warn(doubt)


def _build(profile: Profile) -> Graph:
    steps = steps_of(profile)
    tensors: dict[str, Tensor] = {}
    nodes = [node_of(name, step, tensors) for name, step in steps.items()]
    for (node, following), step in zip(pairwise(nodes), steps.values(), strict=False):
        if only_repacks(step.name):
            node.does = ("reformat",)
            node.hints = Hints(kernel=True, inserted="reformat", serves=following.name)
    tool = "inductor" if any(map(is_compiled, steps.values())) else "eager"
    return Graph(tool, profile.file, nodes, tensors, level=3, facts={"producer": TOOL})


def rebuilt(graph: Graph, profile: Profile) -> Graph:
    """A trace's stage for other runs, whose steps need not be the same."""
    ran = _build(profile)
    return replace(graph, nodes=ran.nodes, tensors=ran.tensors, profile=None)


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
    return (
        "cpp" if kernel == GAP or kernel.startswith(CPU_TEMPLATE) else re.sub(r"_fused.*|_\d*$", "", kernel)
    )
