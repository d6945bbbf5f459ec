"""Convolutions and products that run in a slower type or kernel than they could."""

from __future__ import annotations

from stagemap.ir import ops
from stagemap.ir.advice import Diagnosis
from stagemap.ir.build import Build, tally
from stagemap.ir.graph import Graph, Node
from stagemap.ir.work import is_float, is_quantized


def quantization_not_applied(build: Build) -> Diagnosis:
    in_float = [i for i in build.products if is_float(build.nodes[i].precision)]
    asked = [i for i in in_float if _asked_to_quantize(build, i)]
    if asked:
        return Diagnosis(
            asked,
            "Quantisation did not take",
            f"Their inputs come from DequantizeLinear, yet they run in {build.precisions(asked)}.",
            "Give the activation and the weight each a Q/DQ pair directly before the operator, "
            "in types that the runtime supports.",
        )
    quantized = [i for i in build.products if is_quantized(build.nodes[i].precision)]
    mostly_float = quantized and build.fraction(in_float) > build.fraction(quantized)
    return Diagnosis(
        in_float if mostly_float else [],
        "Most of the arithmetic is not quantised",
        f"{len(quantized)} of {len(build.products)} convolutions and products are quantised. "
        f"The others ({build.precisions(in_float)}) are the larger part of the work.",
        "Put explicit Q/DQ nodes before these operators. Calibration without them quantises only some "
        "layers, and usually none of a transformer's.",
    )


def int8_float_output(build: Build) -> Diagnosis:
    layers = [
        i
        for i in build.products
        if is_quantized(build.ends(i)[0].dtype) and is_float(build.ends(i)[1].dtype) and not build.is_last(i)
        if build.category[i]
        == "conv"  # a quantised matrix product is expected to hand float to a norm or softmax
    ]
    residuals = sum(any(is_float(t.dtype) for t in build.reads(i)[1:]) for i in layers)
    return Diagnosis(
        layers,
        "INT8 convolutions with float output",
        f"They read INT8 but write {tally(build.ends(i)[1].dtype for i in layers)}, "
        "which is two or four times "
        "the traffic." + (f" A float residual is added in {residuals} of them." if residuals else ""),
        "Quantise what consumes the output, above all the other input of a residual Add and any pooling.",
    )


def fp32_fallback(build: Build) -> Diagnosis:
    types = [build.nodes[i].precision for i in build.products]
    reduced = [
        t for t in types if t in ("float16", "bfloat16") or (build.advice.fast_half and is_quantized(t))
    ]
    layers = [i for i in build.products if reduced and build.nodes[i].precision == "float32"]
    return Diagnosis(
        layers,
        "FP32 in a reduced-precision build",
        f"They read float32, while others run in {' and '.join(sorted(set(map(str, reduced))))}.",
        "Unless accuracy needs FP32, export these layers in half precision, and look for casts around them.",
    )


RULES = (
    quantization_not_applied,
    int8_float_output,
    fp32_fallback,
)


def _asked_to_quantize(build: Build, layer: int) -> bool:
    if not build.nodes[layer].hints.kernel and _fed_by_dequantize(build.graph, build.nodes[layer]):
        return True
    source = build.source
    return source is not None and any(
        _fed_by_dequantize(source, node)
        for node in build.source_nodes(layer)
        if ops.node_category(node) in ("conv", "matmul")
    )


def _fed_by_dequantize(graph: Graph, node: Node) -> bool:
    """Both operands, since weight-only quantisation is meant to compute in float."""
    return len(node.inputs) > 1 and all(_is_dequantized(graph, name) for name in node.inputs[:2])


def _is_dequantized(graph: Graph, tensor: str) -> bool:
    for _ in range(3):
        writers = graph.writers.get(tensor)
        if not writers:
            return False
        writer = graph.nodes[writers[0]]
        if ops.node_category(writer) != "view" or not writer.inputs:
            return "dequantize" in ops.primitives(writer.op)
        tensor = writer.inputs[0]
    return False
