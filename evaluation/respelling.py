"""SYNTHETIC variants of an engine, whose generated kernels have other names and the same truth.

A kernel's name lists its primitives, and each release of TensorRT spells them a little differently. These
variants stand in for the releases that we have no engine of. Every draw is seeded by the engine's name.
"""

from __future__ import annotations

import random
import re
from collections.abc import Callable
from dataclasses import replace

import onnx

from evaluation.engines import CITATION, Engine, Layer

Words = list[str]
Change = Callable[[Words], Words]

_KERNEL = re.compile(r"(?<=^__myl_)[A-Z][A-Za-z0-9]*")
# Spellings that published names show, each drawn for half of the engines.
_ELSEWHERE = (
    {"Silu": "NegExpAddDivMul", "Sigm": "NegExpAddDiv"},
    {"SumDivMul": "SumDiv"},
    {"Maxr": "Max"},
    {"MulMinMaxRounCast": "MulCast"},
    {"Resi": "IotaMulFlooMaxMinCastReshReplReshConcGath"},
)
# What no release is known to write, and stagemap must not be taught: new words, and known ones in new uses.
_NEVER_SEEN = {
    "Silu": ("Swsh", "MulTanhMulAddMul"),
    "Sigm": ("Logi", "MulTanhMulAdd"),
    "Relu": ("Rect", "GtrSele"),
    "Erf": ("Gaus", "AbsMulAddExpSign"),
    "Tanh": ("Hypt", "ExpSubAddDiv"),
    "MaxrSubExpSumDivMul": ("Smax", "ExpSumDiv"),
    "MeanSubMulMean": ("Welf", "SumMulSubMulSumMul"),
    "SqrtDivMul": ("InvsMul", "PowMul"),
    "MulMinMaxRounCast": ("Narr", "DivRounClamCast"),
    "MulAdd": ("Fmad",),
    "Conc": ("Join",),
    "Gath": ("Look",),
    "Tran": ("Swap",),
    "Resh": ("Form",),
    "Slic": ("Part",),
    "Fc": ("Dens",),
    "Corr": ("Filt",),
}
_UNKNOWN = 0.25  # the share of those spellings that one engine has
_DROPPED = 0.1  # the chance that a word is left out
_LONGEST = (24, 64)  # the range of letters after which an engine's names are cut. TensorRT 10 has about 90.
_POINTWISE = {"Sigmoid": "Sigm", "Relu": "Relu", "Clip": "MinMax", "HardSigmoid": "MulAddMinMax"}
_POINTWISE |= {
    "HardSwish": "MulAddMinMaxMul",
    "QuantizeLinear": "MulMinMaxRounCast",
    "DequantizeLinear": "CastMul",
}


def _words(text: str) -> Words:
    return re.findall(r"[A-Z][a-z0-9]*", text)


def _replaced(words: Words, spellings: dict[str, str]) -> Words:
    phrases = "|".join(sorted(spellings, key=len, reverse=True)) or "(?!)"
    return _words(re.sub(f"(?:{phrases})(?![a-z])", lambda found: spellings[found[0]], "".join(words)))


def _respelt(draw: random.Random) -> Change:
    spellings = {old: new for group in _ELSEWHERE if draw.random() < 0.5 for old, new in group.items()}
    letters, bare = draw.choice((3, 4)), draw.random() < 0.5  # some products do not list their epilogue

    def change(words: Words) -> Words:
        return ["Fc"] if bare and words[0] == "Fc" else [w[:letters] for w in _replaced(words, spellings)]

    return change


def _unknown(draw: random.Random) -> Change:
    spellings = {old: draw.choice(new) for old, new in _NEVER_SEEN.items() if draw.random() < _UNKNOWN}
    return lambda words: _replaced(words, spellings)


def _cut(draw: random.Random) -> Change:
    longest = draw.randint(*_LONGEST)

    def change(words: Words) -> Words:
        kept = [word for n, word in enumerate(words) if len("".join(words[:n])) < longest]
        return words if kept == words else [*kept, "Etc"]

    return change


def _dropped(draw: random.Random) -> Change:
    return lambda words: [word for word in words if draw.random() >= _DROPPED] or words


CHANGES = {"respelt": _respelt, "unknown": _unknown, "cut": _cut, "dropped": _dropped}


def altered(engine: Engine, how: str) -> Engine | None:
    """`how` is one of `CHANGES`, or "any". None if the engine has no name that this changes."""
    draw = random.Random(f"{engine.name} {how}")
    change = CHANGES[draw.choice(list(CHANGES)) if how == "any" else how](draw)
    before = _without_pointwise_layers(engine, draw)
    layers = [
        _renamed(layer, _KERNEL.sub(lambda found: "".join(change(_words(found[0]))), layer["Name"]))
        for layer in before
    ]
    if layers == engine.layers:
        return None
    names = {old["Name"]: new["Name"] for old, new in zip(before, layers, strict=True)}
    times = engine.times and {names[name]: time for name, time in engine.times.items() if name in names}
    return replace(engine, name=f"{engine.name}.{how}", layers=layers, times=times)


def _renamed(layer: Layer, name: str) -> Layer:
    """A kernel's tactic, and its line in a log, repeat its words."""
    old, new = (each.rpartition("_myl")[0] for each in (layer["Name"], name))
    texts: Layer = {key: layer[key].replace(old, new) for key in ("Line", "TacticName") if key in layer}
    return layer if name == layer["Name"] else {**layer, **texts, "Name": name}


def _without_pointwise_layers(engine: Engine, draw: random.Random) -> list[Layer]:
    """As in TensorRT 11, each pointwise fusion of a classic engine is a generated kernel.

    It leaves a float convolution that had taken it in. Only a reformat beside it still has its old name.
    """
    if not any("PWN(" in x["Name"] for x in engine.layers) or ".trt8." in engine.name:
        return engine.layers
    nodes = onnx.load(engine.model, load_external_data=False).graph.node
    operators = {node.name: node.op_type for node in nodes}
    order = {node.name: n for n, node in enumerate(nodes)}
    layers: list[Layer] = []
    for layer in engine.layers:
        host, plus, fusion = layer["Name"].partition(" + PWN(")
        cited = sorted(CITATION.findall(layer.get("Metadata", "")), key=order.__getitem__)
        if layer["LayerType"] == "PointWiseV2":
            fusion, inputs = layer["Name"], layer["Inputs"]
        elif plus and cited and "Quantize" not in host and " || " not in layer["Name"]:
            fusion, inputs = f"PWN({fusion}", [{**layer["Outputs"][0], "Name": f"{host}_output"}]
            own = [name for name in cited if f"({name})" not in fusion]
            cited = [name for name in cited if name not in own]
            plain = {key: value for key, value in layer.items() if not key.startswith("PointWise")}
            layers.append({**plain, "Name": host, "Outputs": inputs, "Metadata": _metadata(own)})
        else:
            layers.append(layer)
            continue
        beside = f"Reformatting CopyNode for Input Tensor 0 to {fusion}"
        if draw.random() < 0.5 and all(x["Name"] != beside for x in layers[-2:]):
            moved = [{**inputs[0], "Name": f"Reformatted Input Tensor 0 to {fusion}"}]
            layers.append({"Name": beside, "LayerType": "NoOp", "Inputs": inputs[:1], "Outputs": moved})
            inputs = [*moved, *inputs[1:]]
        words = "".join(_POINTWISE.get(operators[name], operators[name][:4]) for name in cited)
        name = f"__myl_{words.replace('SigmMul', 'MoveSilu')}_myl{1000 + len(layers)}_0"
        tensors = {"Inputs": inputs, "Outputs": layer["Outputs"]}
        layers.append({"Name": name, "LayerType": "kgen", **tensors, "Metadata": _metadata(cited)})
    return layers


def _metadata(nodes: list[str]) -> str:
    return "\x1f".join(f"[ONNX Layer: {name}]" for name in nodes)
