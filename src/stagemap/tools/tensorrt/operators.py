"""The operators that a layer performs, from its type, its parameters and its name."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from stagemap.ir import ops
from stagemap.ir.graph import Node
from stagemap.tools.tensorrt import grammar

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
_SPELT = re.compile(r"__myl_([A-Z][A-Za-z0-9]*)")
# A kernel's name cuts each operator to four letters, and in early 10.x to three.
_CUT = {
    **{name: name for name in ("Cast", "Iota", "Mean", "Move", "Relu", "Sqrt", "Tanh")},
    "Conc": "Concat",
    "Gath": "Gather",
    "Isna": "IsNaN",
    "Repl": "Expand",
    "Resh": "Reshape",
    "Roun": "Round",
    "Sele": "Where",
    "Sigm": "Sigmoid",
    "Slic": "Slice",
    "Topk": "TopK",
    "Tran": "Transpose",
}
_WHOLE_WORDS = {
    **_CUT,
    **{word[:3]: name for word, name in _CUT.items()},
    "Corr": "Conv",
    "Cums": "CumSum",
    "Deco": "ConvTranspose",
    "Eql": "Equal",
    "Fc": "MatMul",
    "Gnor": "GroupNormalization",
    "Gtr": "Greater",
    "Inor": "InstanceNormalization",
    "Maxr": "ReduceMax",
    "Minr": "ReduceMin",
    "Resi": "Resize",
    "Scat": "Scatter",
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
    word = "_".join(pieces)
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
    if spelt := _SPELT.match(node.name) or _SPELT.match(tactic):
        return tuple(_WHOLE_WORDS.get(word, word) for word in re.findall(r"[A-Z][a-z0-9]*", spelt[1]))
    if node.op == "Layer" and re.match(r"__mye\d+_pooling", node.name):
        return ("MaxPool",)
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
