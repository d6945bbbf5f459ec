"""Convolutions and products that run in a slower type or kernel than they could."""

from __future__ import annotations

from stagemap.ir.build import Build, Diagnosis, tally
from stagemap.ir.work import is_float, is_quantized


def quantization_not_applied(build: Build) -> Diagnosis:
    in_float = [i for i in build.products if is_float(build.nodes[i].precision)]
    asked = [i for i in in_float if build.asked_to_quantize(i)]
    if asked:
        return Diagnosis(
            asked,
            "Quantisation did not take",
            f"The model dequantises both their operands, yet they run in {build.precisions(asked)}.",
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
        "Quantise the other convolutions and products too, with a Q/DQ pair before each operand.",
    )


def int8_float_output(build: Build) -> Diagnosis:
    # A quantised matrix product is spared: it is expected to hand floats to a norm or a softmax.
    layers = [
        i
        for i in build.products
        if build.category[i] == "conv" and is_quantized(build.nodes[i].precision)
        if is_float(build.ends(i)[1].dtype) and not build.is_last(i)
    ]
    residuals = sum(
        any(is_float(t.dtype) and t.shape == build.ends(i)[1].shape for t in build.reads(i)) for i in layers
    )
    return Diagnosis(
        layers,
        "Quantised convolutions with float output",
        f"They compute in {build.precisions(layers)} but write "
        f"{tally(build.ends(i)[1].dtype for i in layers)}, which is two or four times the bytes."
        + (f" A float residual is added in {residuals} of them." if residuals else ""),
        "Quantise what reads these convolutions' results, above all the other input of a residual Add "
        "and any pooling.",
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
        f"They compute in float32, while others run in {' and '.join(sorted(set(map(str, reduced))))}.",
        "Unless accuracy needs FP32, export these layers in half precision, and look for casts around them.",
    )


RULES = (
    quantization_not_applied,
    int8_float_output,
    fp32_fallback,
)
