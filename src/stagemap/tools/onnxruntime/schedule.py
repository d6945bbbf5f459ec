"""A graph from a profile alone: the nodes in the order in which they ran, with operators and shapes."""

from __future__ import annotations

from dataclasses import replace

from stagemap.ir.file import File
from stagemap.ir.graph import Graph, Node, Tensor
from stagemap.tools.common.values import precision_of
from stagemap.tools.onnx import origins
from stagemap.tools.onnxruntime import fused
from stagemap.tools.onnxruntime.providers import Ran, Session


def schedule(session: Session, file: File) -> Graph:
    tensors: dict[str, Tensor] = {}
    nodes = [
        _node(name, step, tensors, is_compiled=name in session.compiled)
        for name, step in session.steps.items()
    ]
    _mark_adapters(nodes)
    return Graph("onnxruntime", file, nodes, tensors, level=2)


def _node(name: str, step: Ran, tensors: dict[str, Tensor], *, is_compiled: bool) -> Node:
    # A profile does not say which tensor is which, so each node gets its own, and there are no edges.
    inputs, outputs = (
        tuple(
            Tensor(f"{name}:{side}{i}", dtype=dtype, shape=tuple(sizes))
            for i, (dtype, sizes) in enumerate(found)
        )
        for side, found in (("in", step.inputs), ("out", step.outputs))
    )
    tensors.update((tensor.name, tensor) for tensor in (*inputs, *outputs))
    node = Node(
        name,
        "CompiledSubgraph" if is_compiled else step.op or "Unknown",
        tuple(tensor.name for tensor in inputs),
        tuple(tensor.name for tensor in outputs),
        owner=step.owner,
        input_views=inputs,
        output_views=outputs,
    )
    domain = _domain(step)
    node.does = fused.operators(node, domain, _operands(node, inputs, outputs))
    origins.annotate(node, step.name, domain)
    # The optimiser keeps the name of a node that it rewrites, or adds a token to it.
    own = (step.name, origins.without_token(step.name)) if step.name else (name,)
    mentions = (*(node.hints.mentions[0] if node.hints.mentions else ()), *own)
    if not node.hints.inserted:
        spellings = tuple(dict.fromkeys((own[0], *mentions)))
        node.hints = replace(node.hints, mentions=(spellings,), spans=((), ()) if is_compiled else None)
    # Attributes are not recorded, so these may apply an activation that `does` lacks.
    if is_compiled or node.op.startswith("Fused") or (domain, node.op) == (origins.NCHWC, "Conv"):
        node.hints = replace(node.hints, kernel=True)
    node.precision = precision_of(node, tensors)
    return node


def _mark_adapters(nodes: list[Node]) -> None:
    """A MatMul with a bias becomes a Gemm between two reshapes, since Gemm takes only matrices."""
    for prefix, order in (("gemm_output_reshape", nodes), ("gemm_input_reshape", nodes[::-1])):
        gemm = None
        for node in order:
            if node.op.endswith("Gemm"):
                gemm = node.name
            elif gemm and node.name.startswith(prefix):
                node.hints = replace(node.hints, inserted="reformat", serves=gemm, mentions=())


def _domain(step: Ran) -> str:
    """A profile records no domain, so the name and the operator have to tell it."""
    op = step.op
    if "_nchwc" in step.name or op in ("ReorderInput", "ReorderOutput"):
        return origins.NCHWC
    # The standard Attention reads Q, K and V. ONNX Runtime's reads one tensor, and projects it itself.
    is_own = op == "Attention" and sum(len(sizes) > 2 for _, sizes in step.inputs[:3]) < 3
    # No other standard operator shares a name with one that `fused` knows.
    return "" if op == "Attention" and not is_own else "com.microsoft"


def _operands(node: Node, inputs: tuple[Tensor, ...], outputs: tuple[Tensor, ...]) -> list[str]:
    """The inputs in their places. Repacked weights are not listed, so a residual is known by its shape."""
    if not node.op.endswith("Conv"):
        return list(node.inputs)
    adds = len(inputs) > 1 and bool(outputs) and inputs[-1].shape == outputs[0].shape
    return ["input", "weight", "bias", "residual" if adds else ""]
