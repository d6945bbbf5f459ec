"""OpenVINO's layer types and element types, in the words that the rest of stagemap uses, and their work."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from stagemap.ir import ops
from stagemap.ir.meter import Call, Conv, Meter

# The types whose own name is unknown to `ir.ops`, or means something else there.
_SHARED_NAMES = {
    **dict.fromkeys(("GroupConvolution", "BinaryConvolution"), "Conv"),
    **dict.fromkeys(("ConvolutionBackpropData", "GroupConvolutionBackpropData"), "ConvTranspose"),
    **dict.fromkeys(("FullyConnectedCompressed", "FullyConnectedQuantized", "QKVProjection"), "MatMul"),
    **dict.fromkeys(("ScaledDotProductAttentionWithKVCache", "SDPA", "MHA", "PagedAttention"), "Attention"),
    **dict.fromkeys(("LSTMSequence", "LSTMCell", "LSTMSeq", "RNNSeq", "RNNCell", "RNNSequence"), "LSTM"),
    **dict.fromkeys(("GRUSequence", "GRUCell"), "GRU"),
    **dict.fromkeys(("StridedSlice", "VariadicSplit", "Crop"), "Slice"),
    **dict.fromkeys(("GatherND", "GatherElements", "GatherCompressed"), "Gather"),
    **dict.fromkeys(("ScatterUpdate", "ScatterNDUpdate", "ScatterElementsUpdate"), "Scatter"),
    **dict.fromkeys(("ReduceLogicalAnd", "ReduceLogicalOr"), "Any"),
    **dict.fromkeys(("Convert", "ConvertLike"), "Cast"),
    **dict.fromkeys(("Multiply", "PowerStatic"), "Mul"),
    **dict.fromkeys(("AdaptiveAvgPool", "AdaptivePooling"), "AvgPool"),
    **dict.fromkeys(("ReadValue", "Assign", "MemoryInput", "MemoryOutput", "Output", "Result"), "Copy"),
    "BatchNormInference": "BatchNorm",
    "Broadcast": "Expand",
    "Ceiling": "Ceil",
    "DeformableConvolution": "DeformConv",
    "Divide": "Div",
    "FakeQuantize": "Quantize",
    "FloorMod": "Mod",
    "GroupNormalization": "GroupNorm",
    "HSigmoid": "HardSigmoid",
    "HSwish": "HardSwish",
    "LessEqual": "LessOrEqual",
    "Power": "Pow",
    "Reorder": "Reformat",
    "Resample": "Resize",
    "RMS": "RMSNorm",
    "Select": "Where",
    "ShuffleChannels": "Shuffle",
    "Subtract": "Sub",
    "TensorIterator": "Loop",
}

# A runtime graph gives one type to a whole family of operators.
VOCABULARY: ops.Vocabulary = {
    "matmul": {"matmul sigmoid mul matmul mul matmul": "llmmlp"},
    "norm": {ops.NORMALIZE: "mvn", "mul sum sqrt mul": "normalizel2"},
    "pool": {"maxpool sum": "pooling"},
    "reduce": {"sum max": "reduce"},
    "elementwise": {"pointwise": "eltwise math subgraph", "neg concat mul mul add": "rope"},
}
FAMILIES = frozenset({"Pooling", "Reduce", "Eltwise", "Math", "Subgraph"})

_DTYPES = {
    "f": "float", "fp": "float", "bf": "bfloat", "i": "int", "u": "uint",
    "bool": "bool", "boolean": "bool", "string": "str",
}  # fmt: skip


def shared_name(kind: str) -> str:
    return _SHARED_NAMES.get(kind, kind)


def dtype_of(spelt: str | None) -> str | None:
    """float32 for f32 or FP32. A type that NumPy has no word for keeps its spelling."""
    text = (spelt or "").lower()
    if text in ("", "undefined", "unspecified", "dynamic", "undef"):
        return None
    if text.startswith("f8"):
        return f"float8_{text[2:]}"
    letters = text.rstrip("0123456789")
    return _DTYPES[letters] + text[len(letters) :] if letters in _DTYPES else text


class OpenVinoMeter(Meter):
    def flops(self, call: Call, kind: str) -> int | None:
        # These hold several products, or have taken in transpositions, and the file does not say which.
        is_opaque = call.node.op in ("Subgraph", "LLMMLP", "QKVProjection")
        if is_opaque or (kind == "attention" and call.node.hints.kernel):
            return None
        return super().flops(call, kind)

    def conv(self, call: Call, *, transposed: bool = False, groups: Any = None) -> Conv | None:
        """A grouped filter has the groups as an axis of its own, in front."""
        data, weight = call.operand(0), call.operand(1)
        if data and weight and len(weight) == len(data) + 1:
            merged = replace(call.inputs[1], shape=(weight[0] * weight[1], *weight[2:]))
            call, groups = call._replace(inputs=(call.inputs[0], merged)), weight[0]
        return super().conv(call, transposed=transposed, groups=groups)

    def depth(self, call: Call) -> int | None:
        """A runtime graph does not say whether an operand is transposed, so K is what both have."""
        left, right, result = call.operand(0), call.operand(1), call.result
        if (
            call.node.op != "MatMul"
            or not (left and right and result)
            or min(map(len, (left, right, result))) < 2
        ):
            return super().depth(call)
        return left[-1] if left[-2] == result[-2] else left[-2]


METER = OpenVinoMeter()
