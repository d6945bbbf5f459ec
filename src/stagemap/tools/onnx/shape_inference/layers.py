"""Result shapes of the operators that compute. A rule returns a shape, or a list with one per result."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from stagemap.ir.graph import Dim, Shape
from stagemap.tools.onnx.shape_inference.step import (
    Operation,
    Rule,
    UnknownError,
    broadcast,
    product,
    register,
)

RULES: dict[str, Rule] = {}
rule = partial(register, RULES)


@rule(
    "Abs Acos Acosh Asin Asinh Atan Atanh BatchNormalization Bernoulli BiasGelu BiasSoftmax BitwiseNot Cast "
    "CastLike Ceil Celu Clip Cos Cosh CumProd CumSum DequantizeLinear Elu Erf Exp Expm1 EyeLike FastGelu "
    "Floor Gelu GroupNormalization HardSigmoid HardSwish Hardmax Identity InstanceNormalization IsInf IsNaN "
    "LRN LayerNormalization LeakyRelu Log Log1p LogCumSumExp LogSoftmax LpNormalization "
    "MeanVarianceNormalization Mish Neg Not PRelu QLinearLeakyRelu QLinearSigmoid QLinearSoftmax "
    "QuantizeLinear QuickGelu RMSNormalization RandomNormalLike RandomUniformLike Reciprocal Relu "
    "ReverseSequence RotaryEmbedding Round Scatter ScatterElements ScatterND Selu Shrink Sigmoid Sign "
    "SimplifiedLayerNormalization Sin Sinh Softmax Softplus Softsign Sqrt Swish Tan Tanh TensorScatter "
    "ThresholdedRelu Trilu"
)
def _same(o: Operation) -> Shape:
    return o.shape()


@rule("Dropout")
def _dropout(o: Operation) -> list[Shape]:
    return [o.shape(), o.shape()]


@rule("DynamicQuantizeLinear")
def _dynamic_quantize(o: Operation) -> list[Shape]:
    return [o.shape(), (), ()]


@rule("SkipLayerNormalization SkipSimplifiedLayerNormalization")
def _skip_norm(o: Operation) -> list[Shape | None]:
    return [o.shape(), None, None, o.shape()]


@rule("EmbedLayerNormalization")
def _embed_norm(o: Operation) -> list[Shape]:
    embedded = (*o.shape(), o.shape(2)[1])
    return [embedded, embedded[:1], embedded]


@rule(
    "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual Max "
    "Mean Min Mod Mul Or Pow Sub Sum Where Xor"
)
def _elementwise(o: Operation) -> Shape:
    return o.shape() if o.get("broadcast") else broadcast(o.shapes())  # before opset 7, only B was broadcast


@rule("QLinearAdd QLinearMul")
def _quantised_elementwise(o: Operation) -> Shape:
    return broadcast([o.shape(0), o.shape(3)])


@rule("MatMul MatMulInteger MatMulIntegerToFloat DynamicQuantizeMatMul QLinearMatMul FusedMatMul")
def _matmul(o: Operation) -> Shape:
    a, b = o.shape(0), o.shape(3 if o.step.node.op == "QLinearMatMul" else 1)
    a, b = (
        _transposed(shape, o.get(f"transBatch{x}"), o.get(f"trans{x}")) for shape, x in ((a, "A"), (b, "B"))
    )
    return (*broadcast([a[:-2], b[:-2]]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


def _transposed(shape: Shape, batch: bool, matrix: bool) -> Shape:
    if batch:
        shape = (*shape[1:-1], shape[0], shape[-1])
    return (*shape[:-2], shape[-1], shape[-2]) if matrix and len(shape) > 1 else shape


@rule("Gemm FusedGemm QGemm")
def _gemm(o: Operation) -> Shape:
    a, b = o.shape(), o.shape(3 if o.step.node.op == "QGemm" else 1)
    if o.get("transA") and len(a) != 2:
        raise UnknownError
    return *(a[1:] if o.get("transA") else a[:-1]), b[0 if o.get("transB") else 1]


@rule("MatMulNBits")
def _matmul_n_bits(o: Operation) -> Shape:
    return *o.shape()[:-1], o.get("N")


@rule("Einsum")
def _einsum(o: Operation) -> Shape:
    left, arrow, right = o.get("equation").replace(" ", "").partition("->")
    sizes: dict[str, list[Shape]] = {".": [()]}
    for term, shape in zip(left.split(","), o.shapes(), strict=True):
        before, _, after = term.partition("...")
        end = len(shape) - len(after)
        sizes["."].append(shape[len(before) : end])
        for letter, dim in zip(before + after, shape[: len(before)] + shape[end:], strict=True):
            sizes.setdefault(letter, []).append((dim,))
    if not arrow:
        right = "." + "".join(sorted(letter for letter in sizes if letter != "." and len(sizes[letter]) == 1))
    return tuple(dim for letter in right.replace("...", ".") for dim in broadcast(sizes[letter]))


@rule("Attention MultiHeadAttention GroupQueryAttention")
def _attention(o: Operation) -> Shape:
    query, op = o.shape(), o.step.node.op
    if op == "Attention" and o.step.domain == "com.microsoft":
        return *query[:2], (o.get("qkv_hidden_sizes") or [product([o.shape(1)[1]], [3])])[-1]
    value = o.shape(2)
    if len(query) != len(value):
        raise UnknownError
    if op == "Attention" and len(query) == 3:
        return *query[:2], product([value[2], o.get("q_num_heads")], [o.get("kv_num_heads")])
    return query if op == "GroupQueryAttention" else (*query[:-1], value[-1])


@rule("Conv ConvInteger QLinearConv FusedConv DeformConv")
def _conv(o: Operation) -> Shape:
    weight = o.shape(3 if o.step.node.op == "QLinearConv" else 1)
    if o.get("channels_last"):
        return o.shape()[0], *_windows(o, o.shape()[1:-1], weight[2:]), weight[0]
    return o.shape()[0], weight[0], *_windows(o, o.shape()[2:], weight[2:])


@rule("MaxPool AveragePool LpPool")
def _pool(o: Operation) -> list[Shape]:
    return [(*o.shape()[:2], *_windows(o, o.shape()[2:], o.get("kernel_shape")))] * 2


def _geometry(o: Operation, sizes: Shape, kernel: Any) -> list[tuple[Any, int, int, int, int]]:
    """For each spatial axis: its size, the reach of the kernel, the stride, and the padding at both ends."""
    rank = len(sizes)
    strides, dilations = o.get("strides") or [1] * rank, o.get("dilations") or [1] * rank
    pads = o.get("pads") or [0] * 2 * rank
    return [
        (size, int(dilations[i]) * (kernel[i] - 1) + 1, int(strides[i]), int(pads[i]), int(pads[i + rank]))
        for i, size in enumerate(sizes)
    ]


def _windows(o: Operation, sizes: Shape, kernel: Any) -> list[Dim]:
    same = o.get("auto_pad", "").startswith("SAME")
    counts: list[Dim] = []
    for size, reach, stride, before, after in _geometry(o, sizes, kernel):
        if stride == 1 and (same or before + after == reach - 1):
            counts.append(size)
        elif not isinstance(size, int):
            counts.append(None)
        elif same:
            counts.append(-(-size // stride))
        elif o.get("ceil_mode"):
            steps = -(-(size + before + after - reach) // stride)
            counts.append(steps + (steps * stride < size + before))  # no window starts in the padding
        else:
            counts.append((size + before + after - reach) // stride + 1)
    return counts


@rule("ConvTranspose")
def _conv_transpose(o: Operation) -> Shape:
    data, weight = o.shape(), o.shape(1)
    extra = o.get("output_padding") or [0] * len(data)
    sizes: list[Dim] = []
    for i, (size, reach, stride, before, after) in enumerate(_geometry(o, data[2:], weight[2:])):
        growth = reach + extra[i] - before - after - stride
        if o.get("auto_pad", "").startswith("SAME") or not growth:
            sizes.append(product([size, stride]))
        else:
            sizes.append(size * stride + growth if isinstance(size, int) else None)
    return data[0], product([weight[1], o.get("group", 1)]), *o.get("output_shape", sizes)[-len(sizes) :]


@rule("GlobalAveragePool GlobalMaxPool GlobalLpPool QLinearGlobalAveragePool")
def _global_pool(o: Operation) -> Shape:
    shape = o.shape()
    channels = len(shape) - 1 if o.get("channels_last") else 1
    return tuple(dim if axis in (0, channels) else 1 for axis, dim in enumerate(shape))


@rule("ReorderInput")
def _reorder_input(o: Operation) -> Shape:
    shape = o.shape()  # the true channels: how far they are padded depends on the CPU
    return (shape[0], shape[-1], *shape[1:-1]) if o.get("channels_last") else shape


@rule("ReorderOutput")
def _reorder_output(o: Operation) -> Shape:
    batch, _, *sizes = o.shape()
    return (
        (batch, *sizes, o.get("channels")) if o.get("channels_last") else (batch, o.get("channels"), *sizes)
    )


@rule(
    "ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSum ReduceSumSquare"
)
def _reduce(o: Operation) -> Shape:
    shape, keep = o.shape(), o.get("keepdims", 1)
    axes = (o.get("axis", 0),) if o.step.node.op.startswith("Arg") else o.setting("axes", 1)
    if not axes and o.get("noop_with_empty_axes"):
        return shape
    reduced = {axis % len(shape) for axis in axes or range(len(shape))}
    return tuple(
        1 if axis in reduced else dim for axis, dim in enumerate(shape) if keep or axis not in reduced
    )


@rule("TopK")
def _top_k(o: Operation) -> list[Shape]:
    shape = list(o.shape())
    shape[o.get("axis", -1)] = o.values(1)[0] if o.has(1) else o.get("k")
    return [tuple(shape)] * 2


@rule("Resize Upsample")
def _resize(o: Operation) -> Shape:
    shape = list(o.shape())
    axes = o.get("axes") or range(len(shape))
    if o.has(3):
        exact = o.get("keep_aspect_ratio_policy", "stretch") == "stretch"
        sizes = [size if exact else None for size in o.values(3)]
    else:
        scales = o.setting("scales", 2 if o.has(2) else 1) or ()
        cropped = o.get("coordinate_transformation_mode") == "tf_crop_and_resize"
        sizes = [None if cropped else _scaled(shape[axis], by) for axis, by in zip(axes, scales, strict=True)]
    for axis, size in zip(axes, sizes, strict=True):
        shape[axis] = size
    return tuple(shape)


def _scaled(size: Dim, scale: float | None) -> Dim:
    if scale is None:
        return None
    if scale == int(scale):
        return product([size, int(scale)])
    if not isinstance(size, int):
        return None
    exact = size * scale
    # Runtimes multiply in float32, so they may disagree about a product just short of a whole number.
    return None if 0 < math.ceil(exact) - exact < 1e-4 else math.floor(exact)


@rule("GridSample")
def _grid_sample(o: Operation) -> Shape:
    return *o.shape()[:2], *o.shape(1)[1:-1]


@rule("RoiAlign")
def _roi_align(o: Operation) -> Shape:
    return o.shape(1)[0], o.shape()[1], o.get("output_height", 1), o.get("output_width", 1)


@rule("NonMaxSuppression")
def _suppression(o: Operation) -> Shape:
    return None, 3


@rule("LSTM GRU RNN")
def _recurrent(o: Operation) -> list[Shape]:
    first, second, _ = o.shape()
    directions, hidden = 2 if o.get("direction") == "bidirectional" else 1, o.get("hidden_size")
    if o.get("layout"):
        return [(first, second, directions, hidden), *[(first, directions, hidden)] * 2]
    return [(first, directions, second, hidden), *[(directions, second, hidden)] * 2]
