"""The operators that a layer performs, from its type, its parameters and its name, and their arithmetic."""

from __future__ import annotations

import re
from functools import lru_cache
from math import prod
from typing import Any

from stagemap.ir import ops, work
from stagemap.ir.graph import Node
from stagemap.ir.meter import Amount, Call, Conv, Meter, Sizes, is_transposed
from stagemap.tools.tensorrt import grammar, spelling, tensors

Operators = tuple[str, ...]

QUANTIZED = frozenset({"int8", "uint8", "int4", "float8_e4m3fn", "float4_e2m1fn"})

# Enumerators and pointwise functions, in lower case without underscores, that ONNX spells otherwise.
_SYNONYMS = {
    "sum": "Add",
    "plus": "Add",
    "minus": "Sub",
    "prod": "Mul",
    "floordiv": "Div",
    "rcp": "Reciprocal",
    "recip": "Reciprocal",
    "select": "Where",
    "cmplt": "Less",
    "cmpgt": "Greater",
    "cmpeq": "Equal",
    "clippedrelu": "Clip",
    "leakyrelu": "LeakyRelu",
    "hardsigmoid": "HardSigmoid",
    "geluerf": "Gelu",
    "gelutanh": "Gelu",
    "swish": "Silu",
}
# The pointwise generator spells activations out.
_SPELT_OUT = {
    "Neg Exp Add Reciprocal": "Sigmoid",
    "Mul Tanh Mul Add": "Sigmoid",
    "Mul Less Where": "LeakyRelu",
}
# Layer kinds that stand for one operator. The first that occurs in a layer's type decides.
_BY_KIND = {
    "deconv": "ConvTranspose",
    "conv": "Conv",
    "correlation": "Conv",
    "gemm": "MatMul",
    "matrixmultiply": "MatMul",
    "fullyconnected": "MatMul",
    "maxpool": "MaxPool",
    "avgpool": "AveragePool",
    "softmax": "Softmax",
    "resize": "Resize",
    "padding": "Pad",
    "slice": "Slice",
    "gather": "Gather",
    "scatter": "ScatterND",
    "concat": "Concat",
    "topk": "TopK",
    "nms": "NonMaxSuppression",
    "gridsample": "GridSample",
    "dequantize": "DequantizeLinear",
    "quantize": "QuantizeLinear",
    "constant": "Constant",
}
_REDUCTIONS = {"AVG": "Mean", "SUM": "Sum", "MAX": "Max", "MIN": "Min", "PROD": "Prod"}


def of_layer(node: Node, name: grammar.Name) -> Operators:
    """What a layer does that the compiler did not insert; () if nothing tells."""
    if name.spans:
        return ()
    kind, parameters = node.op.lower(), node.attributes
    named = _named(name)
    if node.hints.invented_tensors and (spelt := _of_kernel(node)):
        return spelt
    if any(map(grammar.torch_call, name.parts)) and named:
        return named
    operator = _by_kind(kind)
    if operator in ("Conv", "ConvTranspose"):
        # A matrix product often runs as a 1x1 convolution.
        families = {ops.category((op,)) for op in named}
        product = "matmul" in families and "conv" not in families
        described = "Activation" in parameters or "ConvActivation" in parameters
        spelt = named[1:] if named and not described and ops.category(named[:1]) in ops.HEAVY else ()
        return ("MatMul" if product else operator, *(spelt or _epilogue(node)))
    if "reformat" in kind:
        return _of_reformat(node, named)
    if "pointwise" in kind and parameters.get("Operations"):
        return _pointwise(parameters["Operations"], parameters.get("Literals"))
    if "PoolingType" in parameters:
        return _pooling(parameters["PoolingType"])
    if "ElementWiseOperation" in parameters:
        return (_operator(parameters["ElementWiseOperation"]), *_activation(parameters))
    if kind == "reduce" and str(parameters.get("Operation")) in _REDUCTIONS:
        return ("Reduce" + _REDUCTIONS[parameters["Operation"]],)
    if kind == "shuffle" and "FirstTranspose" in parameters:
        return _of_shuffle(parameters)
    if kind == "scale":
        return _of_scale(node, named)
    if operator == "Slice" and str(parameters.get("Mode")).removeprefix("k") in ("FILL", "REFLECT", "CLAMP"):
        return ("Pad",)
    if operator == "MatMul" and name.region is not None:
        return (operator,) * max(len(name.parts), 1)  # siblings that were merged into one product
    if operator:
        return ("LogSoftmax",) if parameters.get("HasLog") else (operator,)
    if kind in ("noop", "shuffle"):
        return named or ("Reshape",)
    return named or _activation(parameters) or (("MaxPool",) if "pooling" in kind else ())


@lru_cache(maxsize=4096)
def named_by(part: str) -> str | None:
    """The operator in a source name such as `/fc/Gemm`, `Conv_12` or `node_relu_3`."""
    if call := grammar.torch_call(part):
        return None if call.node.endswith("_add") and call.op == "addmm" else call.op
    if unnamed := re.fullmatch(r"\(Unnamed Layer\* \d+\) \[([\w ]+)\]", part):
        kind = _by_kind(unnamed[1].lower().replace(" ", ""))
        return None if kind == "Constant" else kind
    word = part.rpartition("/")[2].removeprefix("node_")
    pieces = word.split("_")
    while len(pieces) > 1 and (pieces[-1].isdecimal() or pieces[-1] in ("", "clone")):
        pieces.pop()
    # Quantisers name their nodes after a tensor: `relu_3_QuantizeLinear`.
    word = pieces[-1] if pieces[-1] in ("QuantizeLinear", "DequantizeLinear") else "_".join(pieces)
    word = {"QuantLinearNode": "QuantizeLinear", "DequantLinearNode": "DequantizeLinear"}.get(word, word)
    return word if word.isidentifier() and ops.known(word) else None


def _named(name: grammar.Name) -> Operators:
    """The operators that a layer's name spells, less those that only prepare its weights."""
    found = [op for part in name.parts if (op := named_by(part))]
    heavy = next((i for i, op in enumerate(found) if ops.category((op,)) in ops.HEAVY), 0)
    found = [op for op in found[:heavy] if ops.category((op,)) != "quantize"] + found[heavy:]
    return tuple(op for op in found if op != "Identity") or tuple(found)


def _by_kind(kind: str) -> str | None:
    return next((operator for key, operator in _BY_KIND.items() if key in kind), None)


def _of_kernel(node: Node) -> Operators:
    tactic = str(node.attributes.get("TacticName") or "")
    if re.search(r"(?:^|_)f?mha(?:_|$)", tactic) or re.match(r"_*(?:gemm_)?f?mha_", node.name):
        return ("Attention",)
    if spelt := spelling.words(node.name) or spelling.words(tactic):
        return spelt
    if node.op == "Layer" and re.match(r"__mye\d+_pooling", node.name):
        return ("MaxPool",)
    if re.match(r"__mye\d+_conv_act_pool", node.name):
        return ("Conv", "Relu", "MaxPool")
    merged = re.match(r"__mye\d+\+__mye", node.name) and not node.outputs
    return ("MatMul",) * (node.name.count("+") + 1) if merged else ()


def _epilogue(node: Node) -> Operators:
    """What a convolution does to its result before writing it."""
    parameters = node.attributes
    if "ConvActivation" in parameters:
        activation = _activation({"Activation": parameters["ConvActivation"]})
        return (*activation, *_pooling(parameters.get("PoolingPoolingType")))
    residual = parameters.get("HasResidual")
    if residual is None and not parameters.get("HasDynamicFilter"):
        # Older files show a residual only as one more input, shaped like the output.
        shapes = [tensor.shape for tensor in node.output_views or ()]
        residual = any(t.role != "weight" and t.shape in shapes for t in (node.input_views or ())[1:])
    return (*(("Add",) if residual else ()), *_activation(parameters))


def _activation(parameters: dict[str, Any]) -> Operators:
    if lines := parameters.get("PointWiseExpressionOperations"):
        return _pointwise(lines, parameters.get("PointWiseExpressionLiterals"))
    kind = str(parameters.get("Activation") or parameters.get("ActivationType") or "NONE")
    if kind in ("NONE", "GENERIC"):
        return ("Relu",) if parameters.get("HasReLU") else ()
    return (_operator(kind),)


def _pooling(kind: object) -> Operators:
    return ("MaxPool" if kind == "MAX" else "AveragePool",)


def _operator(word: object) -> str:
    text = re.sub(r"^k(?=[A-Z])", "", str(word))
    return _SYNONYMS.get(text.lower().replace("_", ""), text.capitalize() if text.isupper() else text)


def _pointwise(lines: Any, literals: Any) -> Operators:
    zeros = {f"literal{i}" for i, value in enumerate(literals or ()) if str(value).startswith("0.000000e+00")}
    found = [
        "Relu" if function == "Max" and last.rpartition(" ")[2] in zeros else _operator(function)
        for function, last in re.findall(r"pwgen::i(\w+)\(([^()]*)\)", str(lines))
    ]
    text = " ".join(found)
    for steps, activation in _SPELT_OUT.items():
        text = re.sub(rf"\b{steps}\b", activation, text)
    return tuple(text.split())


def _quantization(node: Node) -> Operators:
    """Dequantize, quantize or both, as the types on either side say."""
    sides = ((node.input_views, "DequantizeLinear"), (node.output_views, "QuantizeLinear"))
    return tuple(operator for views, operator in sides if views and views[0].dtype in QUANTIZED)


def _of_reformat(node: Node, named: Operators) -> Operators:
    origin = str(node.attributes.get("Origin"))
    if origin == "QDQ":
        return _quantization(node) or named or ("QuantizeLinear",)
    if origin in ("SLICE", "CONCAT", "CAST"):
        return (origin.capitalize(),)
    types = {tensor.dtype for tensor in (*(node.input_views or ()), *(node.output_views or ()))}
    return named or (("Cast",) if len(types) > 1 else ("Identity",))


def _of_shuffle(parameters: dict[str, Any]) -> Operators:
    first, second = (
        isinstance(order, list) and order != list(range(len(order)))
        for order in (parameters.get("FirstTranspose"), parameters.get("SecondTranspose"))
    )
    reshapes = isinstance(parameters.get("Reshape"), list) or not (first or second)
    return ("Transpose",) * first + ("Reshape",) * reshapes + ("Transpose",) * second


def _of_scale(node: Node, named: Operators) -> Operators:
    if named:
        return named
    if len(quantization := _quantization(node)) == 1:
        return quantization
    steps = (("Scale", "Mul"), ("Shift", "Add"), ("Power", "Pow"))
    used = [op for key, op in steps if isinstance(w := node.attributes.get(key), dict) and w.get("Count")]
    return (*(used or ["Mul", "Add"]), *_activation(node.attributes))


class EngineMeter(Meter):
    def conv(self, call: Call, *, transposed: bool = False, groups: Any = None) -> Conv | None:
        node, data, result = call.node, call.operand(0), call.result
        kernel, maps = _ints(_parameter(node, "Kernel")), _parameter(node, "OutMaps")
        groups = _parameter(node, "Groups")
        if not (kernel and isinstance(maps, int) and maps > 0 and data and len(data) > len(kernel)):
            return super().conv(call, groups=groups)
        if not result or 0 in data:
            return None
        groups = groups if isinstance(groups, int) and groups > 0 else 1
        channels = data[-len(kernel) - 1]
        if is_transposed(node):
            positions = prod(data) // channels
        elif stride := _ints(node.attributes.get("ConvStride")):  # fused with a pool, which shrank the output
            positions = prod(data) // channels // prod(stride)
        else:
            positions = prod(result) // maps
        return Conv(channels, maps, groups, positions * prod(kernel) * channels * maps // groups)

    def product(self, call: Call) -> int | None:
        if "OutMaps" in call.node.attributes and (conv := self.conv(call)):  # run as a 1x1 convolution
            return conv.multiply_adds
        return super().product(call)

    def depth(self, call: Call) -> int | None:
        # A kernel may list its scales or the term that it adds before its operands.
        operands = [t for t in call.inputs if t.dtype == call.node.precision] or call.inputs
        left, result = call.sizes(operands[0]) if operands else None, call.result
        if not left or result is None:
            return None
        if len(left) < 2 or len(result) < 2:
            return left[-1]
        # It may also list only the right-hand operand, or list the left one transposed.
        turned = left[-2] != result[-2] and left[-1] in result[-2:]
        return left[-2] if turned else left[-1]

    def attention(self, call: Call) -> int | None:
        """The kernel lists Q, K, V and a mask in any order, and K perhaps transposed."""
        result = call.result
        operands = [call.sizes(t) for t in call.inputs if t.role != "weight" and t.dtype != "bool"]
        if not result or len(result) < 2 or None in operands:
            return None
        head = result[-1]
        lengths = [
            sizes[-2] if sizes[-1] == head else sizes[-1]
            for sizes in operands
            if sizes and len(sizes) > 1 and head in sizes[-2:]
        ]
        if len(lengths) < 3:
            return None
        return 2 * prod(result) * max(lengths, key=lengths.count)  # K and V have the same

    def other_weights(self, call: Call) -> list[Amount]:
        listed = [_parameter(call.node, key) for key in ("Weights", "Bias")]
        if not any(listed):
            return self.unlisted_matrix(call, work.bits(call.node.precision))
        return [
            (entry["Count"], work.bits(tensors.dtype_of(str(entry.get("Type")))))
            for entry in listed
            if isinstance(entry, dict) and isinstance(entry.get("Count"), int) and entry["Count"]
        ]


def _parameter(node: Node, key: str) -> Any:
    return node.attributes.get(key, node.attributes.get(f"Conv{key}"))


def _ints(value: Any) -> Sizes:
    sound = isinstance(value, list | tuple) and all(isinstance(item, int) and item > 0 for item in value)
    return tuple(value) if sound else ()


METER = EngineMeter()
