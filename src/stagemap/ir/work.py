"""How much a node computes and how many bytes it moves, from its shapes alone.

`flops` and `bytes_moved` are for people, so they are None unless the shapes settle them. `cost` is for
sharing a fused layer among its sources, so it always has an answer.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from stagemap.ir import ops
from stagemap.ir.graph import Graph, Node, Tensor, element_count

Sizes = tuple[int, ...]

_BITS = {
    "bool": 8, "int4": 4, "uint4": 4, "int8": 8, "uint8": 8, "int16": 16, "uint16": 16, "int32": 32,
    "uint32": 32, "int64": 64, "uint64": 64, "float4": 4, "float8": 8, "float16": 16, "bfloat16": 16,
    "float32": 32, "float64": 64, "complex64": 64, "complex128": 128,
}  # fmt: skip

_NO_WORK = frozenset({"shape", "constant", "control", "bookkeeping"})
_MOVES_ONLY = frozenset({"view", "index", "cast", "reformat"})
PRODUCTS = frozenset({"conv", "matmul", "attention"})
# Operations for each element, by the usual conventions: a multiply-add is two, a function call is one.
_PER_ELEMENT = {
    "norm": 5,
    "quantize": 2,
    "activation": 1,
    "elementwise": 1,
    "reduce": 1,
    "pool": 1,
    "resize": 1,
}
_FREE_VIEWS = frozenset(
    {"noop", "reshape", "resh", "view", "unsafeview", "flatten", "unflatten", "squeeze", "unsqueeze"}
    | {"identity", "alias", "detach", "dropout", "viewas", "reshapeas"}
)
_BIAS_FIRST = frozenset({"addmm", "baddbmm", "addbmm", "addmv"})

# What `cost` assumes where the file is silent. Only ratios within one fused layer matter.
_GUESSED_DIM = 16
_GUESSED_ELEMENTS = 4096
_GUESSED_DEPTH = 256
_NEXT_TO_NOTHING = 1e-4


class Conv(NamedTuple):
    """A convolution's geometry."""

    channels_in: int
    channels_out: int
    groups: int
    multiply_adds: int


def bits(dtype: str | None) -> int | None:
    """The width of one element. `float8_e4m3fn` and its kin go by their first word."""
    return _BITS.get((dtype or "").partition("_")[0])


def flops(graph: Graph, node: Node) -> float | None:
    """Arithmetic operations per inference. A convolution or a product is counted without its epilogue."""
    category = ops.node_category(node)
    if category in _NO_WORK or category in _MOVES_ONLY:
        return 0.0
    if category in PRODUCTS:
        count = _multiply_adds(graph, node, category, guess=False)
        return None if count is None else 2.0 * count
    counts = [element_count(t.shape) for t in _streamed(graph, node, category)]
    if category not in _PER_ELEMENT or not counts or None in counts:
        return None
    each = sum(_PER_ELEMENT.get(ops.category((name,)), 0) for name in node.operators)
    return float(max(count or 0 for count in counts) * (each or _PER_ELEMENT[category]))


def bytes_moved(graph: Graph, node: Node) -> float | None:
    """The least that the node reads and writes: each tensor once, weights included where listed."""
    category = ops.node_category(node)
    if category in _NO_WORK or is_free_view(node):
        return 0.0
    outputs = graph.outputs_of(node)
    # A gather or a slice reads only what it hands on, however large its input.
    inputs = outputs if category == "index" else tuple({t.name: t for t in graph.inputs_of(node)}.values())
    sizes = [(element_count(t.shape), bits(t.dtype)) for t in (*inputs, *outputs)]
    sizes += [(count, width) for count, width in _listed_weights(node) if count]
    if not outputs or any(count is None or width is None for count, width in sizes):
        return None
    return sum((count or 0) * (width or 0) for count, width in sizes) / 8


def cost(graph: Graph, node: Node) -> float:
    """Estimated work, above zero, in units that mean something only next to another node's."""
    category = ops.node_category(node)
    sizes = [_sizes(t, guess=True) for t in _streamed(graph, node, category)]
    elements = max((prod(size) for size in sizes if size is not None), default=_GUESSED_ELEMENTS) or 1
    if category in _NO_WORK or (category in ("quantize", "view", "cast") and _folds_away(graph, node)):
        return _NEXT_TO_NOTHING
    if category in PRODUCTS:
        return 2.0 * (_multiply_adds(graph, node, category, guess=True) or elements * _GUESSED_DEPTH)
    if is_free_view(node):
        return elements * _NEXT_TO_NOTHING
    if category == "view":  # a transposition may have to copy
        return elements * 0.05
    return float(elements * _PER_ELEMENT.get(category, 1))


def is_free_view(node: Node) -> bool:
    """Whether the node only gives memory another name or shape."""
    name = ops.canonical(node.op)
    return name in _FREE_VIEWS and (name == "noop" or not node.does)


def conv_geometry(graph: Graph, node: Node, *, guess: bool = False) -> Conv | None:
    """From the layer's parameters in an engine, or else from the filter among the inputs."""
    inputs, outputs = graph.inputs_of(node), graph.outputs_of(node)
    data, result = (_sizes(side[0], guess) if side else None for side in (inputs, outputs))
    if not data or not result or len(data) < 3 or 0 in data:
        return None
    transposed = node.attributes.get("transposed") is True or any(
        word in ops.canonical(name) for name in (node.op, *node.does) for word in ("deconv", "convtranspose")
    )
    kernel, maps = _ints(_parameter(node, "Kernel")), _parameter(node, "OutMaps")
    groups = _parameter(node, "Groups") or node.attributes.get("group") or node.attributes.get("groups")
    groups = groups if isinstance(groups, int) and groups > 0 else 1
    if kernel and isinstance(maps, int) and maps > 0 and len(data) > len(kernel):
        channels = data[-len(kernel) - 1]
        if transposed:
            positions = prod(data) // channels
        elif stride := _ints(node.attributes.get("ConvStride")):  # fused with a pool, which shrank the output
            positions = prod(data) // channels // prod(stride)
        else:
            positions = prod(result) // maps
        return Conv(channels, maps, groups, positions * prod(kernel) * channels * maps // groups)
    weight = _filter(inputs[1:], len(data))
    if weight is None:
        return None
    # Filters are (out, in, *window), but (*window, in, out) where the data has its channels last.
    if not transposed and weight[0] not in (result[1], result[-1]):
        weight = weight[::-1]
    if transposed:
        return Conv(weight[0], weight[1] * groups, groups, prod(data) * prod(weight[1:]))
    if groups == 1 and weight[0] == result[1] and data[1] % weight[1] == 0 and data[-1] != weight[1]:
        groups = data[1] // weight[1]
    return Conv(weight[1] * groups, weight[0], groups, prod(result) * prod(weight[1:]))


def product_depth(graph: Graph, node: Node, *, guess: bool = False) -> int | None:
    """K: the length of the sum behind each element of a matrix product."""
    inputs, outputs = graph.inputs_of(node), graph.outputs_of(node)
    operands = inputs[1:] if ops.canonical(node.op) in _BIAS_FIRST else inputs
    if not operands or not outputs:
        return None
    if ops.canonical(node.op) == "einsum":
        return _einsum_depth(node.attributes.get("equation"), [_sizes(t, guess) for t in operands])
    left, result = _sizes(operands[0], guess), _sizes(outputs[0], guess)
    if not left or result is None:
        return None
    if len(left) < 2 or len(result) < 2:
        return left[-1]
    # An engine may list only the right-hand operand, or list the left one transposed.
    turned = node.hints.kernel and left[-2] != result[-2] and left[-1] in result[-2:]
    return left[-2] if turned or node.attributes.get("transA") else left[-1]


def _multiply_adds(graph: Graph, node: Node, category: str, *, guess: bool) -> int | None:
    conv = (
        conv_geometry(graph, node, guess=guess)
        if category == "conv" or "OutMaps" in node.attributes
        else None
    )
    if conv or category == "conv":
        return conv.multiply_adds if conv else None
    outputs = graph.outputs_of(node)
    result = _sizes(outputs[0], guess) if outputs else None
    if result is None:
        return None
    if category == "matmul":
        depth = product_depth(graph, node, guess=guess)
        return None if depth is None else prod(result) * depth
    operands = [_sizes(t, guess) for t in graph.inputs_of(node)[:3]]
    if len(operands) < 3 or not operands[0] or not operands[1] or len(operands[0]) < 3:
        return None
    query, key, value = operands[0], operands[1], operands[2]
    if len(key) == 2:  # the second input is the weight of a merged Q, K and V projection
        return prod(query) * key[1] + 2 * prod(result) * query[-2]
    if not value or len(value) < 3:
        return None
    return (prod(query) + prod(result)) * value[-2]


def _einsum_depth(equation: Any, operands: list[Sizes | None]) -> int | None:
    if not isinstance(equation, str) or "->" not in equation or "." in equation:
        return None
    terms, _, kept = equation.replace(" ", "").partition("->")
    size_of: dict[str, int] = {}
    for term, sizes in zip(terms.split(","), operands, strict=False):
        if sizes is None:
            return None
        size_of.update(zip(term, sizes, strict=False))
    return prod(size for letter, size in size_of.items() if letter not in kept)


def _filter(operands: Sequence[Tensor], rank: int) -> Sizes | None:
    """The filter has the data's rank, unlike scales and biases, and comes before a residual."""
    fitting = [t for t in operands if t.shape is not None and len(t.shape) == rank]
    chosen = next((t for t in fitting if t.role == "weight"), fitting[0] if fitting else None)
    sizes = _sizes(chosen, guess=False) if chosen else None
    return sizes if sizes and 0 not in sizes else None


def _streamed(graph: Graph, node: Node, category: str) -> tuple[Tensor, ...]:
    """The tensors whose largest says how many elements the node works through."""
    outputs = graph.outputs_of(node)
    if category == "index" or category in PRODUCTS:
        return outputs
    return (*graph.inputs_of(node)[:1], *outputs)


def _folds_away(graph: Graph, node: Node) -> bool:
    """Whether the node only prepares a weight, as in weight, Quantize, Dequantize, Transpose."""
    for _ in range(4):
        if not node.inputs:
            return ops.node_category(node) == "constant"
        if graph.tensors[node.inputs[0]].role == "weight":
            return True
        writers = graph.writers.get(node.inputs[0])
        if not writers:
            return False
        node = graph.nodes[writers[0]]
        if ops.node_category(node) not in ("quantize", "view", "cast", "constant"):
            return False
    return False


def _listed_weights(node: Node) -> list[tuple[int | None, int | None]]:
    """(elements, bits) of the weights that an engine lists among a layer's parameters."""
    widths = {"Float": 32, "Half": 16, "BFloat16": 16, "Int8": 8, "FP8": 8, "Int4": 4, "FP4": 4}
    listed = (_parameter(node, key) for key in ("Weights", "Bias"))
    return [
        (entry["Count"], widths.get(str(entry.get("Type"))))
        for entry in listed
        if isinstance(entry, dict) and isinstance(entry.get("Count"), int)
    ]


def _parameter(node: Node, key: str) -> Any:
    return node.attributes.get(key, node.attributes.get(f"Conv{key}"))


def _ints(value: Any) -> Sizes:
    sound = isinstance(value, list | tuple) and all(isinstance(item, int) and item > 0 for item in value)
    return tuple(value) if sound else ()


def _sizes(tensor: Tensor, guess: bool) -> Sizes | None:
    if tensor.shape is None:
        return None
    known = tuple(dim for dim in tensor.shape if isinstance(dim, int) and dim >= 0)
    if len(known) == len(tensor.shape):
        return known
    if not guess:
        return None
    return tuple(dim if isinstance(dim, int) and dim >= 0 else _GUESSED_DIM for dim in tensor.shape)
