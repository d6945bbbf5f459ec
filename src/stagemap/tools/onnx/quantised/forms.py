"""Where each quantised operator keeps its operands, scales and zero points."""

from __future__ import annotations

from typing import NamedTuple

from stagemap.tools.onnx.quantised.program import Proto

QUANTISE = frozenset({"QuantizeLinear", "DynamicQuantizeLinear"})
DEQUANTISE = "DequantizeLinear"
PRODUCTS = frozenset({"Conv", "ConvTranspose", "MatMul", "Gemm", "Einsum", "Attention", "LSTM", "GRU"})
# These only select or move values, so what was rounded before them needs no rounding after them.
MOVES = frozenset({
    "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Slice", "Split", "Gather", "GatherElements",
    "Identity", "Expand", "Tile", "Pad", "DepthToSpace", "SpaceToDepth", "MaxPool", "Relu", "Resize",
})  # fmt: skip
# Weights packed in blocks, beside float activations: the float operator, and the weight's place in it.
PACKED = {"MatMulNBits": ("MatMul", 1), "MatMulBnb4": ("MatMul", 1), "GatherBlockQuantized": ("Gather", 0)}


class Integers(NamedTuple):
    """The names of a quantised tensor, its scale and its zero point. An absent one is ""."""

    tensor: str
    scale: str
    zero_point: str


class Form(NamedTuple):
    op: str  # the float operator
    # For each of that operator's operands: which inputs hold its integers, scale and zero point.
    operands: dict[int, tuple[int, int | None, int]]
    result: tuple[int, int] | None = None  # the inputs that hold the result's scale and zero point
    bias: int | None = None  # an input of int32, whose scale is the product of the operands' scales
    rounds_input: bool = False  # it takes floats, and quantises them by their own range


_ONE: dict[int, tuple[int, int | None, int]] = {0: (0, 1, 2)}
_TWO = {**_ONE, 1: (3, 4, 5)}
_UNARY = ("Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool", "ReduceMean")
_FORMS = {
    **{f"QLinear{op}": Form(op, _ONE, (3, 4)) for op in _UNARY},
    **{f"QLinear{op}": Form(op, _TWO, (6, 7)) for op in ("MatMul", "Add", "Mul")},
    **{f"QLinear{op}": Form(op, _TWO, (6, 7), bias=8) for op in ("Conv", "ConvTranspose")},
    **{f"{op}Integer": Form(op, {0: (0, None, 2), 1: (1, None, 3)}) for op in ("MatMul", "Conv")},
    "QGemm": Form("Gemm", _TWO, (7, 8), bias=6),
    "QLinearWhere": Form("Where", {1: (1, 2, 3), 2: (4, 5, 6)}, (7, 8)),
    "MatMulIntegerToFloat": Form("MatMul", {0: (0, 2, 4), 1: (1, 3, 5)}),
    "DynamicQuantizeMatMul": Form("MatMul", {1: (1, 2, 3)}, rounds_input=True),
    "DynamicQuantizeLSTM": Form("LSTM", {1: (1, 8, 9), 2: (2, 10, 11)}, rounds_input=True),
    "QAttention": Form("Attention", {0: (0, 3, 6), 1: (1, 4, 7)}),
    "QEmbedLayerNormalization": Form("EmbedLayerNormalization", {i: (i, i + 6, i + 11) for i in range(2, 7)}),
}


def form_of(proto: Proto) -> Form | None:
    if proto.op_type == "QLinearConcat":
        starts = range(2, len(proto.input), 3)
        return Form("Concat", {i: (at, at + 1, at + 2) for i, at in enumerate(starts)}, (0, 1))
    return _FORMS.get(proto.op_type)


def integer_product(op: str) -> Form | None:
    """The form of an operator that multiplies and sums integers."""
    form = _FORMS.get(op)
    return form if form and form.op in PRODUCTS else None


def input_at(proto: Proto, position: int | None) -> str:
    return "" if position is None or position >= len(proto.input) else str(proto.input[position])


def integer_operands(proto: Proto) -> dict[int, Integers]:
    """What a dequantiser, or an operator in the operator form, reads as integers."""
    form = Form("", _ONE) if proto.op_type == DEQUANTISE else form_of(proto)
    found = {
        operand: Integers(*(input_at(proto, position) for position in positions))
        for operand, positions in (form.operands if form else {}).items()
    }
    return {operand: integers for operand, integers in found.items() if integers.tensor}


def is_quantised_form(op: str) -> bool:
    return op in _FORMS or op in PACKED or op == "QLinearConcat"
