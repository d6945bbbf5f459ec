"""Layers that only change how a tensor is stored, told by what they do and not by what they cite.

A compiler's kernel that prepares a convolution's input often cites that whole convolution.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Literal

from stagemap.ir import ops
from stagemap.ir.graph import Graph, Node, Tensor
from stagemap.ir.work import is_float, is_quantized

Conversion = Literal["quantize", "reformat"]

_MOVING_STEPS = frozenset({"identity", "cast", "reshape"})
_PADDING_STEPS = frozenset({"concat", "pad"})
# What a generated kernel spells when it scales, clamps, rounds and casts, and perhaps pads the channels.
_QUANTIZER_STEPS = frozenset({"mul", "clip", "round"}) | _PADDING_STEPS | ops.VIEWS | ops.QUANTIZING
_VECTORS = (2, 4, 8, 16, 32)  # kernels read channels in groups of such a size


def conversion(graph: Graph, node: Node) -> Conversion | None:
    """What the node is, if it computes nothing."""
    category = ops.node_category(node)
    if category in ("quantize", "reformat"):
        return "quantize" if category == "quantize" else "reformat"
    steps = _steps(node.operators)
    if not node.hints.kernel or not steps <= _QUANTIZER_STEPS or not (ends := _ends(graph, node)):
        return None
    data, result = ends
    if "mul" in steps:
        return "quantize" if crosses_to_quantized(data, result) else None
    if steps & _PADDING_STEPS:
        only_pads = steps <= _PADDING_STEPS | _MOVING_STEPS | {"transpose"} and padded_channels(graph, node)
        return "reformat" if only_pads else None
    is_relaid = data.layout and result.layout and data.layout != result.layout
    return "reformat" if steps <= _MOVING_STEPS and is_relaid and data.shape == result.shape else None


def crosses_to_quantized(data: Tensor, result: Tensor) -> bool:
    """Whether one of the two holds floats, and the other quantised values."""
    types = data.dtype, result.dtype
    return any(map(is_quantized, types)) and any(map(is_float, types))


def padded_channels(graph: Graph, node: Node) -> tuple[int, int] | None:
    """The channels of an image before and after, if the node only fills them up to a whole vector."""
    shapes = [tensor.shape or () for tensor in _ends(graph, node) or ()]
    if not shapes or len(shapes[0]) < 3 or len(shapes[0]) != len(shapes[1]):
        return None
    (batch, before, *size), (same_batch, after, *same_size) = shapes
    if (batch, size) != (same_batch, same_size) or not (isinstance(before, int) and isinstance(after, int)):
        return None
    is_filled = after > before and any(after == -(-before // width) * width for width in _VECTORS)
    # With three axes it may be a sequence that gains a token, which is the model's own work.
    return (before, after) if is_filled and len(size) > 1 else None


@lru_cache(maxsize=4096)
def _steps(operators: tuple[str, ...]) -> frozenset[str]:
    return frozenset(step for name in operators for step in ops.primitives(name))


def _ends(graph: Graph, node: Node) -> tuple[Tensor, Tensor] | None:
    """What it reads besides weights, and what it writes, if each is one tensor."""
    reads = [tensor for tensor in graph.inputs_of(node) if tensor.role != "weight"]
    writes = graph.outputs_of(node)
    return (reads[0], writes[0]) if len(reads) == len(writes) == 1 else None
