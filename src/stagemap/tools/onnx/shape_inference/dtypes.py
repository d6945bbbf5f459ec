"""The element types of an operator's results."""

from __future__ import annotations

from stagemap.tools.onnx.shape_inference.step import Operation

_FIXED = {
    op: dtype
    for dtype, ops in {
        "bool": "And Or Xor Not Equal Less LessOrEqual Greater GreaterOrEqual IsNaN IsInf",
        "int64": "Shape Size ArgMax ArgMin NonZero NonMaxSuppression",
        "int32": "ConvInteger MatMulInteger",
        "float32": "MatMulIntegerToFloat",
    }.items()
    for op in ops.split()
}
# The operand that has the result's type, where it is not the first.
_LIKE = {
    "Where": 1,
    "CastLike": 1,
    "OneHot": 2,
    "QLinearConv": 7,
    "QLinearMatMul": 7,
    "EmbedLayerNormalization": 2,
}
_SECOND = {"TopK": "int64", "MaxPool": "int64", "Dropout": "bool", "EmbedLayerNormalization": "int32"}


def result_dtypes(operation: Operation) -> list[str | None]:
    op, constant = operation.step.node.op, operation.step.constant
    if op in _FIXED:
        return [_FIXED[op]]
    if op == "Cast":
        return [operation.get("to")]
    if op == "ConstantOfShape":
        return [constant.dtype if constant else "float32"]
    if op == "QuantizeLinear":
        return [operation.dtype(2) if operation.has(2) else operation.get("output_dtype") or "uint8"]
    if op == "DequantizeLinear":
        return [operation.get("output_dtype") or operation.dtype(1)]
    if op == "DynamicQuantizeLinear":
        return ["uint8", "float32", "uint8"]
    first = operation.get("dtype") or operation.dtype(_LIKE.get(op, 0))
    if op in _SECOND:
        return [first, _SECOND[op]]
    if op.endswith("LayerNormalization"):  # the statistics are kept in float32
        return [first, "float32", "float32", first]
    return [first] * len(operation.step.results)
