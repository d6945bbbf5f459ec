"""Convolutions and products that run in a slower type or kernel than they could."""

from __future__ import annotations

import re

from stagemap.analysis.findings.build import Build, Diagnosis, is_float, is_quantized, tally
from stagemap.ir import ops, work
from stagemap.ir.graph import Graph, Node, element_count

# "xmma" names a library and proves nothing. The instruction shapes (884, 1688, 16816, 16x8x16) do.
_TENSOR_CORES = re.compile(r"tensor\d+x\d+|tensorop|884|1688|16816|16832|8816|[ihgwq]mma", re.IGNORECASE)
_PLAIN_CORES = re.compile(r"ffma|simt|scudnn|sgemm|gemv|int8x4", re.IGNORECASE)
_STEM_CHANNELS = 4


def quantization_not_applied(build: Build) -> Diagnosis:
    in_float = [i for i in build.products if is_float(build.nodes[i].precision)]
    asked = [i for i in in_float if _asked_to_quantize(build, i)]
    if asked:
        return Diagnosis(
            asked,
            "Quantisation did not take",
            f"Their inputs come from DequantizeLinear, yet they run in {_precisions(build, asked)}.",
            "Give the activation and the weight each a Q/DQ pair directly before the operator, "
            + (
                "symmetric, with the weight's scales along its output channels."
                if build.on_gpu
                else "in types that the provider supports."
            ),
        )
    quantized = [i for i in build.products if is_quantized(build.nodes[i].precision)]
    mostly_float = quantized and build.fraction(in_float) > build.fraction(quantized)
    return Diagnosis(
        in_float if mostly_float else [],
        "Most of the arithmetic is not quantised",
        f"{len(quantized)} of {len(build.products)} convolutions and products are quantised. "
        f"The others ({_precisions(build, in_float)}) are the larger part of the work.",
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
    reduced = [t for t in types if t in ("float16", "bfloat16") or (build.on_gpu and is_quantized(t))]
    layers = [i for i in build.products if reduced and build.nodes[i].precision == "float32"]
    return Diagnosis(
        layers,
        "FP32 in a reduced-precision build",
        f"They read float32, while others run in {' and '.join(sorted(set(map(str, reduced))))}.",
        "Unless accuracy needs it, allow FP16 too (--fp16 beside --int8), or export these layers in half "
        "precision for a strongly typed build. Look for casts and precision constraints around them.",
    )


def no_tensor_cores(build: Build) -> Diagnosis:
    marks = {
        i: mark.group().lower()
        for i in build.products
        if (mark := _PLAIN_CORES.search(build.tactic(i)))
        and not _TENSOR_CORES.search(build.tactic(i))
        and _suits_tensor_cores(build, i)
    }
    layers = list(marks)
    in_fp32 = all(build.nodes[i].precision == "float32" for i in layers)
    return Diagnosis(
        layers,
        "No tensor cores",
        f"Their tactics run on the ordinary cores ({tally(marks.values())}), "
        f"in {_precisions(build, layers)}.",
        "FP32 reaches tensor cores only as TF32, and the builder may find that no faster. Use FP16 or BF16."
        if in_fp32
        else "Make channels and matrix sizes multiples of 8 (16 for INT8). For a small layer, "
        "the builder may simply have measured this kernel as faster.",
    )


def misaligned_channels(build: Build) -> Diagnosis:
    odd = {i: sizes for i in build.products if build.on_gpu and (sizes := _misaligned(build, i))}
    return Diagnosis(
        list(odd),
        "Misaligned channels",
        "Tensor cores pad these sizes, or take a slower path: "
        f"{tally(s for sizes in odd.values() for s in sizes)}.",
        "Round the sizes up in the model, to a multiple of 8 for 16-bit types and of 16 for 8-bit ones.",
    )


def sparsity_unused(build: Build) -> Diagnosis:
    layers = [
        i
        for i in build.products
        if build.nodes[i].attributes.get("HasSparseWeights") == 1
        and build.tactic(i)
        and not re.search(r"sparse|sptensor|spmma", build.tactic(i), re.IGNORECASE)
    ]
    return Diagnosis(
        layers,
        "Sparsity not used",
        "Their weights have the 2:4 pattern, but their tactics are dense.",
        "Build with --sparsity=enable. If you did, the dense kernel was faster, "
        "as it often is for small layers.",
    )


RULES = (
    quantization_not_applied,
    int8_float_output,
    fp32_fallback,
    no_tensor_cores,
    misaligned_channels,
    sparsity_unused,
)


def _precisions(build: Build, layers: list[int]) -> str:
    return " and ".join(sorted({build.nodes[i].precision or "an unknown type" for i in layers}))


def _asked_to_quantize(build: Build, layer: int) -> bool:
    if not build.on_gpu and _fed_by_dequantize(build.graph, build.nodes[layer]):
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


def _suits_tensor_cores(build: Build, layer: int) -> bool:
    """Not a stem, a depthwise convolution or a matrix-vector product, which gain little from them."""
    if "depthwise" in build.tactic(layer).lower():
        return False
    shape = build.ends(layer)[1].shape
    if shape and element_count(shape) in shape:
        return False
    conv = work.conv_geometry(build.graph, build.nodes[layer], guess=True)
    if conv is None or (build.category[layer] != "conv" and "OutMaps" not in build.nodes[layer].attributes):
        return True
    return min(conv.channels_in, conv.channels_out) // conv.groups > _STEM_CHANNELS


def _misaligned(build: Build, layer: int) -> list[str]:
    node = build.nodes[layer]
    width = work.bits(node.precision) or 32
    if width > 16 or not _suits_tensor_cores(build, layer):
        return []
    sizes: dict[str, int | str | None] = {}
    if build.category[layer] == "conv" or "OutMaps" in node.attributes:
        if conv := work.conv_geometry(build.graph, node, guess=True):
            sizes = {"C": conv.channels_in // conv.groups, "K": conv.channels_out // conv.groups}
        output = "K"
    else:
        shape = build.ends(layer)[1].shape
        if build.category[layer] == "matmul" and len(build.reads(layer)) == 1 and shape:
            sizes = {"K": work.product_depth(build.graph, node), "N": shape[-1]}
        output = "N"
    odd = {axis: size for axis, size in sizes.items() if isinstance(size, int) and size % (128 // width)}
    if output in odd and build.is_last(layer):  # the number of classes is not the engineer's to choose
        del odd[output]
    return [f"{axis}={size} in {node.precision}" for axis, size in odd.items()]
