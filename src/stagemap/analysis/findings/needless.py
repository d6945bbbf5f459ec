"""Layers that need not exist: they convert or copy, and compute nothing.

Each rule chooses among the layers that no earlier rule took, so `RULES` runs from specific to general.
"""

from __future__ import annotations

from stagemap.ir import ops, work
from stagemap.ir.build import Build, Diagnosis, tally
from stagemap.ir.conversions import conversion, crosses_to_quantized, padded_channels
from stagemap.ir.work import is_float, is_quantized

_CARRIERS = frozenset({"view", "cast", "constant", "shape"})
_COPY_ADVICE = {
    "concat": "Give each input of the concat no other consumer, and all of them one type, layout and scale.",
    "slice": "Split the weights of the layer before the slice, and not its result.",
}


def host_transfer(build: Build) -> Diagnosis:
    layers = [i for i in build.unclaimed if build.traits[i].transfer]
    return Diagnosis(
        layers,
        "Copies between host and device",
        f"A tensor goes from one device to another, by {tally(build.nodes[i].op for i in layers)}.",
        "Find the operator that needs this tensor on the host, and replace it or move it out of the model.",
    )


def unfused_qdq(build: Build) -> Diagnosis:
    layers = [i for i in build.unclaimed if _only_quantizes(build, i)]
    evidence = f"Quantize or Dequantize runs as a layer of its own{build.conversions(layers)}."
    advice = (
        "Replace the operator that each Q/DQ pair surrounds with one that has a quantised kernel, or leave "
        "its neighbours in float too."
    )
    if all(map(build.at_binding, layers)):
        advice = (
            "Quantise that input or output itself, if the code around the model can convert for less. At a "
            "binding, no layer can absorb a Quantize or Dequantize."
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
    padded = [found for i in layers if (found := padded_channels(build.graph, build.nodes[i]))]
    padding = (
        f" Channels are padded from {tally(f'{a} to {b}' for a, b in padded)}, to fill the kernel's vectors."
    )
    return Diagnosis(
        layers,
        "Conversion at an input or output",
        f"An input or output is not in the format that its layer uses{changes}." + padding * bool(padded)
        if changes or padded
        else "An input or output is copied on its way. The file does not show what changes.",
        "Export the model with that type and layout at its border, if the code around it can supply them.",
    )


def precision_reformat(build: Build) -> Diagnosis:
    layers = [i for i in build.unclaimed if _converts(build, i) and _retypes(build, i)]
    return Diagnosis(
        layers,
        "Reformats between precisions",
        f"Neighbouring layers run in different types{build.conversions(layers)}{_beside(build, layers)}.",
        "Run the layer that these reformats serve in its neighbours' precision, "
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
        "Try another form of the operator that these reformats serve. It has no fast kernel in its "
        "neighbours' format.",
    )


def transpose_copy(build: Build) -> Diagnosis:
    return Diagnosis(
        [i for i in build.unclaimed if _transposes(build, i)],
        "Transposes that copy",
        "A transpose runs as a layer of its own, and moves the whole tensor.",
        "Keep one axis order across neighbouring operations, or fold the permutation into a weight.",
    )


RULES = (
    host_transfer,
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
    if conversion(build.graph, node) == "quantize":
        return True  # such a kernel may cite the whole convolution that it feeds, so its sources cannot tell
    kinds = {ops.node_category(source) for source in build.source_nodes(layer)} - _CARRIERS
    if kinds:
        return kinds == {"quantize"}
    return crosses_to_quantized(data, result) and build.primitives(layer) == {"affine"}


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
