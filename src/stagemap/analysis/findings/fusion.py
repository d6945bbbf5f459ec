"""Work that is spread over more kernels than it needs."""

from __future__ import annotations

from collections import Counter, defaultdict

from stagemap.ir import ops
from stagemap.ir.advice import Diagnosis
from stagemap.ir.build import Build, tally

# What may stand between a softmax and its two products: scaling, masking, casts and the softmax's own pieces.
_GLUE = ("view", "cast", "reformat", "quantize", "elementwise", "activation", "reduce")


def unfused_attention(build: Build) -> Diagnosis:
    layers: set[int] = set()
    blocks: set[int] = set()
    for i in build.layers:
        if not _is_softmax(build, i):
            continue
        scores, mixes = (_attention_products(build, i, downstream) for downstream in (False, True))
        if scores and mixes:
            layers.update((*scores, i, *mixes))
            blocks.add(scores[0])
    types = " and ".join(sorted({build.nodes[i].precision or "an unknown type" for i in blocks}))
    return Diagnosis(
        sorted(layers),
        "Attention not fused",
        f"{len(blocks)} attention block{'s run' if len(blocks) > 1 else ' runs'} as separate product, "
        f"softmax and product in {types}, so the whole score matrix goes through memory.",
        "Write it as scaled_dot_product_attention, and let nothing else read the scores.",
    )


def unmerged_projections(build: Build) -> Diagnosis:
    readers = defaultdict(list)
    for i in build.products:
        if build.category[i] == "matmul" and len(reads := build.reads(i)) == 1:
            readers[build.memory_of(reads[0].name), reads[0].shape].append(i)
    return Diagnosis(
        [i for group in readers.values() if len(group) >= 3 for i in group],
        "Projections not merged",
        "Three or more matrix products read the same tensor, as Q, K and V do.",
        "Merge them into one Linear and split its output. If they are quantised, give them one input scale.",
    )


def unfused_activation(build: Build) -> Diagnosis:
    producers = {
        i: before[0]
        for i in build.layers
        if _is_epilogue(build, i)
        and len(before := build.nearest(i, build.before, ("reformat", "constant"))) == 1
        and build.category[before[0]] in ("conv", "matmul")
        and not _has_activation(build, before[0])
    }
    shared = sum(len(set(build.after(producer))) > 1 for producer in producers.values())
    kinds = tally("+".join(dict.fromkeys(build.nodes[i].operators)) for i in producers)
    return Diagnosis(
        list(producers),
        "Activation or bias not fused",
        f"A separate pass follows a convolution or product that could have ended with it: {kinds}."
        + (f" In {shared} of them, something else reads the result too." if shared else ""),
        "A second consumer or a marked output prevents the fusion. Otherwise the kernel lacks this function "
        "in this precision; ReLU is the one that every kernel has.",
    )


def split_norm(build: Build) -> Diagnosis:
    pieces = defaultdict(list)
    for i in build.layers:
        if build.category[i] not in ("conv", "matmul", "attention", "reformat", "view", "cast", "quantize"):
            for node in build.source_nodes(i):
                if ops.node_category(node) == "norm":
                    pieces[node.name].append(i)
    # Two norms of one tensor may share the kernel for its statistics, which saves a pass.
    uses = Counter(i for group in pieces.values() for i in group)
    split = [group for group in pieces.values() if len(group) > 1 and all(uses[i] == 1 for i in group)]
    return Diagnosis(
        sorted({i for group in split for i in group}),
        "Normalisation spread over several kernels",
        f"{len(split)} of the source's norms take{'s' * (len(split) == 1)} more than one kernel, "
        "and each kernel reads the tensor again.",
        "Normalise over the last axes where the model allows it, "
        "and keep casts and transposes out of the norm.",
    )


RULES = (unfused_attention, unmerged_projections, unfused_activation, split_norm)


def _is_softmax(build: Build, layer: int) -> bool:
    if build.category[layer] in ("attention", "conv", "matmul") or build.nodes[layer].hints.spans:
        return False
    if {"exp", "sum"} <= build.primitives(layer):
        return True
    return any({"exp", "sum"} <= set(ops.primitives(node.op)) for node in build.source_nodes(layer))


def _attention_products(build: Build, softmax: int, downstream: bool) -> list[int]:
    """The nearest product on that side, if it multiplies two activations and is no fused attention itself."""
    near = build.nearest(softmax, build.after if downstream else build.before, _GLUE)
    products = [i for i in near if build.category[i] == "matmul" and not build.traits[i].attention]
    return [i for i in products if len(build.reads(i)) > 1][:1]


def _is_epilogue(build: Build, layer: int) -> bool:
    steps = build.primitives(layer)
    pointwise = build.category[layer] in ("activation", "elementwise") or steps == {"affine"}
    rescales = "round" in steps or len({tensor.dtype for tensor in build.ends(layer)}) > 1
    inputs = {tensor.name for tensor in build.reads(layer)}
    return pointwise and len(inputs) == 1 and not rescales and not steps & {"sum", "transpose"}


def _has_activation(build: Build, layer: int) -> bool:
    node = build.nodes[layer]
    if build.traits[layer].activation:
        return True
    return any(ops.category((name,)) == "activation" for name in node.operators)
