"""Layers that need not exist: they convert or copy, and compute nothing.

Each rule chooses among the layers that no earlier rule took, so `RULES` runs from specific to general.
"""

from __future__ import annotations

from stagemap.ir import ops, work
from stagemap.ir.build import Build, Diagnosis, tally
from stagemap.ir.work import is_float, is_quantized

_CARRIERS = frozenset({"view", "cast", "constant", "shape"})
# What a generated kernel spells when it scales, clamps, rounds and casts, and perhaps pads the channels.
_QUANTIZER_STEPS = frozenset({"mul", "clip", "round", "concat"}) | ops.VIEWS | ops.QUANTIZING
_COPY_ADVICE = {
    "concat": "A concat can be free when each input has no other consumer and all share one type, layout "
    "and scale.",
    "slice": "A slice can often be avoided by splitting the weights of the layer before it.",
}


def unfused_qdq(build: Build) -> Diagnosis:
    layers = [i for i in build.unclaimed if _only_quantizes(build, i)]
    evidence = f"Quantize or Dequantize runs as a layer of its own{build.conversions(layers)}."
    advice = (
        "Each pair surrounds an operator that has no quantised kernel. Replace that operator with one "
        "that has, or leave its neighbours in float too."
    )
    if all(map(build.at_binding, layers)):
        advice = (
            "It is at an input or output, so nothing can absorb it. It goes away only if that binding is "
            "quantised itself, and the code around the model then has to convert."
        )
    return Diagnosis(layers, "Unfused Q/DQ", evidence, advice)


def concat_copy(build: Build) -> Diagnosis:
    layers = [i for i in build.unclaimed if build.copies(i)]
    return Diagnosis(
        layers,
        "Slice or concat done as a copy",
        f"Data is copied that could have been used in place: {tally(build.copies(i) for i in layers)}.",
        " ".join(_COPY_ADVICE[kind] for kind in sorted({str(build.copies(i)) for i in layers})),
    )


def io_reformat(build: Build) -> Diagnosis:
    layers = [i for i in build.unclaimed if _converts(build, i) and build.at_binding(i)]
    changes = build.conversions(layers)
    return Diagnosis(
        layers,
        "Conversion at an input or output",
        f"An input or output is not in the format that its layer uses{changes}."
        if changes
        else "An input or output is copied on its way. The file does not show what changes.",
        "Export the model with that type and layout at its border, if the code around it can supply them.",
    )


def precision_reformat(build: Build) -> Diagnosis:
    layers = [i for i in build.unclaimed if _converts(build, i) and _retypes(build, i)]
    return Diagnosis(
        layers,
        "Reformats between precisions",
        f"Neighbouring layers run in different types{build.conversions(layers)}{_beside(build, layers)}.",
        "Run the layer in between in its neighbours' precision, "
        "or move the change of precision to a smaller tensor.",
    )


def layout_reformat(build: Build) -> Diagnosis:
    # A cast that the model asks for may run as a reformat, but it changes no layout.
    layers = [i for i in build.unclaimed if build.is_reformat(i) and build.category[i] != "cast"]
    changes, typed = build.conversions(layers), any(build.ends(i)[0].dtype for i in layers)
    if changes:
        evidence = f"Neighbouring layers want different layouts{changes}{_beside(build, layers)}."
    else:
        unknown = "their layouts" if typed else "whether the type or the layout changes"
        evidence = f"Tensors are reformatted{_beside(build, layers)}. The file does not show {unknown}."
    if not typed and not build.is_timed:
        evidence += " Some of these may cost nothing."
    if trips := _round_trips(build, layers):
        evidence += f" There and back again around {tally(build.nodes[i].op for i in trips)}."
    return Diagnosis(
        layers,
        "Reformats between layouts" if typed else "Reformats",
        evidence,
        "The layer that they serve has no fast kernel in its neighbours' format. "
        "Try another form of that operator.",
    )


def transpose_copy(build: Build) -> Diagnosis:
    return Diagnosis(
        [i for i in build.unclaimed if _transposes(build, i)],
        "Transposes that copy",
        "A transpose runs as a layer of its own, and moves the whole tensor.",
        "Keep one axis order across neighbouring operations, or fold the permutation into a weight.",
    )


RULES = (
    unfused_qdq,
    concat_copy,
    io_reformat,
    precision_reformat,
    layout_reformat,
    transpose_copy,
)


def _only_quantizes(build: Build, layer: int) -> bool:
    node = build.nodes[layer]
    if build.traits[layer].quantizer:
        return True
    if node.hints.inserted:
        return False
    data, result = build.ends(layer)
    if build.category[layer] == "quantize":
        return data.role != "weight" or layer in build.rows  # a runtime may prepare weights once
    crosses = {is_quantized(data.dtype), is_quantized(result.dtype)} == {True, False}
    crosses &= is_float(data.dtype) or is_float(result.dtype)
    steps = build.primitives(layer)
    if crosses and steps <= _QUANTIZER_STEPS and "mul" in steps and len(build.reads(layer)) == 1:
        return True  # such a kernel may cite the whole convolution that it feeds, so its sources cannot tell
    kinds = {ops.node_category(source) for source in build.source_nodes(layer)} - _CARRIERS
    if kinds:
        return kinds == {"quantize"}
    return crosses and steps == {"affine"}


def _converts(build: Build, layer: int) -> bool:
    """A reformat, or a cast of values. A cast of indices or of a mask is the model's own work."""
    return build.is_reformat(layer) or (build.category[layer] == "cast" and _retypes(build, layer))


def _retypes(build: Build, layer: int) -> bool:
    types = {tensor.dtype for tensor in build.ends(layer)}
    return len(types) == 2 and all(is_float(dtype) or is_quantized(dtype) for dtype in types)


def _transposes(build: Build, layer: int) -> bool:
    return (
        build.category[layer] == "view"
        and "transpose" in build.primitives(layer)
        and bool(build.reads(layer))
    )


def _beside(build: Build, layers: list[int]) -> str:
    served = (build.graph.index.get(build.nodes[i].hints.serves or "") for i in layers)
    workers = [i for i in dict.fromkeys(served) if i is not None and not work.is_free_view(build.nodes[i])]
    kinds = [build.nodes[i].op for i in workers if build.ends(i)[0].dtype]  # a bare name has no type
    return f", for the sake of {tally(kinds)}" if kinds else ""


def _round_trips(build: Build, reformats: list[int]) -> list[int]:
    """The layers whose input is converted from a layout that their output is then converted back to."""
    members = set(reformats)
    trips = (
        middle
        for first in reformats
        if (layout := build.ends(first)[0].layout)
        for middle in build.after(first)
        if any(last in members and build.ends(last)[1].layout == layout for last in build.after(middle))
    )
    return list(dict.fromkeys(trips))
