"""What TensorRT's layers mean, and a generated kernel's operators as the source would have written them."""

from __future__ import annotations

from stagemap.ir import ops
from stagemap.ir.graph import Graph, Node
from stagemap.mapping.dataflow.graph import is_quantized
from stagemap.mapping.dataflow.roles import UNLISTED, Steps, describe
from stagemap.mapping.dialect import Dialect
from stagemap.tools.tensorrt import grammar, layers, operators, rules, spelling

# How the compiler pads an operand to a size that suits the hardware, also for a depthwise convolution.
_PADDINGS = (("move", "expand", "concat"), ("move", "concat"), ("reshape", "concat", "reshape"), ("concat",))
# These kernels come from a library, and their names list the epilogue first.
_NAMED_LAST = ("groupnormalization", "instancenormalization")
# A version 1 bundle has the words as they stand in the kernel's name.
_WHOLE = {"roun": "round", "repl": "expand", "conc": "concat", "resh": "reshape", "etc": UNLISTED}


def steps(graph: Graph, node: Node) -> Steps:
    names = tuple(_WHOLE.get(name, name) for name in map(ops.canonical, node.operators))
    names = tuple(sorted(names, key=lambda name: name not in _NAMED_LAST))
    data = [tensor for tensor in graph.inputs_of(node) if tensor.role != "weight"]
    narrow = sum(map(is_quantized, data))
    float8 = any((tensor.dtype or "").startswith("float8") for tensor in graph.outputs_of(node))
    found = describe(spelling.recombined(names, narrow, float8))
    if found.computes == ("concat",) and node.hints.invented_tensors and _prepares_operand(graph, node):
        return _as_padding(names, narrow) or found
    return found


def _prepares_operand(graph: Graph, node: Node) -> bool:
    """Whether a kernel takes one tensor, and only convolutions and products read its result."""
    operands = [
        name
        for name in node.inputs
        if graph.tensors[name].role != "weight" and (name in graph.writers or name in graph.inputs)
    ]
    readers = [graph.nodes[r] for name in node.outputs for r in graph.readers.get(name, ())]
    heavy = [ops.category(reader.operators) in ops.HEAVY for reader in readers]
    return len(operands) == 1 and bool(heavy) and all(heavy)


def _as_padding(names: tuple[str, ...], quantized_inputs: int) -> Steps | None:
    """The steps of a kernel whose only computation is a last concatenation, read as padding."""
    ending = next((padding for padding in _PADDINGS if names[-len(padding) :] == padding), None)
    if ending is None:
        return None
    rest = describe(spelling.recombined(names[: -len(ending)], quantized_inputs))
    return None if rest.computes else rest._replace(after=(*rest.after, "pad"))


# The clipped words are those of kernel names, which a version 1 bundle holds as they stood.
_OPERATORS = {
    "attention": {f"matmul {ops.SOFTMAX} matmul": "trtattention"},
    "conv": {"conv": "correlation corr"},
    "matmul": {"matmul": "matrixmultiply"},
    "norm": {
        f"{ops.NORMALIZE} mul add": "gnor",
        ops.NORMALIZE: "inor",
    },
    "resize": {"resize": "resi"},
    "reduce": {"max": "maxr minr"},
    "activation": {"sigmoid": "sigm"},
    "index": {
        "gather": "gath",
        "scatter": "scat",
        "concat": "conc",
    },
    "elementwise": {
        "select": "sele",
        "compare": "eql gtr",
        "isnan": "isna",
        "round": "roun",
    },
    "quantize": {
        "quantize": """trtfp8quantizelinear trtint4quantizelinear trtfp4dynamicquantize
            trtmxfp8dynamicquantize""",
        "dequantize": "trtfp8dequantizelinear trtint4dequantizelinear trtmxfp8dequantizelinear",
        "quantize dequantize": "trtfp4qdq",
    },
    "view": {
        "reshape": "resh",
        "transpose": "tran",
        "slice": "slic",
        "expand": "repl",
    },
    "reformat": {"identity": "myelinreformat"},
    "bookkeeping": {"check": "signal wait signalandwait shapecall trainstation devicetoshapehost"},
}


def _weight_count(node: Node) -> int | None:
    listed = node.attributes.get("Weights")
    count = listed.get("Count") if isinstance(listed, dict) else None
    return count if isinstance(count, int) else None


DIALECT = Dialect(
    operators=_OPERATORS,
    provenance="complete",
    order="depth-first",
    rules={
        "seed": (rules.reserve_rescaling,),
        "search": (rules.unlisted_operators, rules.restore_order, rules.rescaling_kernel),
        "finish": (rules.inlined_tables, rules.padding_kernels),
    },
    steps=steps,
    weight_count=_weight_count,
    cited=lambda name: (operators.named_by(name), layers.module_named_by(name)),
    is_generated=grammar.is_generated,
)
