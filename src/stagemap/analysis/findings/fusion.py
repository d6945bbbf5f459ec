"""Work that is spread over more kernels than it needs."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import permutations

from stagemap.ir import ops
from stagemap.ir.build import Build, Diagnosis, tally
from stagemap.ir.graph import Graph, element_count
from stagemap.ir.roles import Dependence, dependences

# What may stand between a softmax and its two products: scaling, masking, casts and the softmax's own pieces.
_GLUE = ("view", "cast", "reformat", "quantize", "elementwise", "activation", "reduce")
_SECOND_READER = (
    "Let the product's other readers take the activated tensor instead. A second reader or a marked output "
    "prevents the fusion."
)
_OTHER_FUNCTION = (
    "Try another activation, such as a plain ReLU, which fuses most widely. The kernel may lack this "
    "function in this precision or form."
)


def unfused_attention(build: Build) -> Diagnosis:
    layers: set[int] = set()
    blocks: set[int] = set()
    for i in build.layers:
        if not _is_softmax(build, i):
            continue
        scores, mixes = (_attention_products(build, i, downstream) for downstream in (False, True))
        if scores and mixes and _shapes_attend(build, scores[0], mixes[0]):
            layers.update((*scores, i, *mixes))
            blocks.add(scores[0])
    return Diagnosis(
        sorted(layers),
        "Attention not fused",
        f"{len(blocks)} attention block{'s run' if len(blocks) > 1 else ' runs'} as separate product, "
        f"softmax and product in {build.precisions(blocks)}, so the whole score matrix goes through memory.",
        "Write attention as one operator, and let nothing else read the scores.",
    )


def unmerged_projections(build: Build) -> Diagnosis:
    readers = defaultdict(list)
    for i in () if build.graph.is_schedule else build.products:
        if build.category[i] == "matmul" and len(reads := build.reads(i)) == 1:
            readers[build.memory_of(reads[0].name), reads[0].shape].append(i)
    return Diagnosis(
        [i for group in readers.values() if len(group) >= 3 for i in group],
        "Projections not merged",
        "Three or more matrix products read the same tensor, as Q, K and V do.",
        "Merge the projections into one Linear and split its output. If they are quantised, give them one "
        "input scale.",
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
    rests = {i: _rest_of_activation(build, i, producer) for i, producer in producers.items()}
    shared = sum(
        len(set(build.after(producer)) - rests[i]) > 1 or build.at_output(producer)
        for i, producer in producers.items()
    )
    kinds = tally(
        "+".join(dict.fromkeys(op for j in (i, *sorted(rests[i])) for op in build.nodes[j].operators))
        for i in producers
    )
    return Diagnosis(
        list(set(producers).union(*rests.values())),
        "Activation or bias not fused",
        f"A convolution or product is followed by a separate pass over its result: {kinds}."
        + (f" In {shared} of them, something else reads that result too." if shared else ""),
        " ".join([_SECOND_READER] * bool(shared) + [_OTHER_FUNCTION] * (shared < len(producers))),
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
        "Normalise over the last axes, and if only a slice of the result is used, take the slice first. A "
        "compiler also splits a norm to merge its parts with their neighbours.",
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
    return [i for i in products if _multiplies_activations(build, i)][:1]


def _multiplies_activations(build: Build, layer: int) -> bool:
    """A projection may read two as well, since a kernel lists the residual that it adds like an operand."""
    node, reads = build.nodes[layer], build.reads(layer)
    if len(reads) < 2:
        return False
    if not node.hints.kernel:
        return not any(
            build.is_constant(t) and len(t.shape or ()) > 1 for t in build.graph.inputs_of(node)[:4]
        )
    if (source := build.source) and (made_of := [i for i in build.sources[layer] if _is_matmul(source, i)]):
        return any(not _has_weight(source, i) for i in made_of)
    result = build.ends(layer)[1].shape
    if not result or len(result) < 2:
        return False
    rows, columns = result[-2:]
    sides = [t.shape[-2:] for t in reads if t.shape and len(t.shape) > 1]
    return any(  # rows by depth and depth by columns, either perhaps transposed
        left[0] == rows and left[1] == right[0] and right[1] == columns
        for a, b in permutations(sides, 2)
        for left in (a, a[::-1])
        for right in (b, b[::-1])
    )


def _is_matmul(graph: Graph, node: int) -> bool:
    return ops.node_category(graph.nodes[node]) in ("matmul", "attention")


def _has_weight(graph: Graph, node: int) -> bool:
    depends = dependences(graph)
    return any(
        graph.tensors[name].role == "weight"
        or any(depends[writer] == Dependence.CONSTANT for writer in graph.writers.get(name, ()))
        for name in graph.nodes[node].inputs[:2]
    )


def _shapes_attend(build: Build, scores: int, mix: int) -> bool:
    """Whether the second product reads a matrix as large as the first one wrote, as far as shapes tell."""
    written = element_count(build.ends(scores)[1].shape)
    read = [element_count(t.shape) for t in build.reads(mix)]
    return written is None or None in read or written in read


def _is_epilogue(build: Build, layer: int) -> bool:
    steps = build.primitives(layer)
    pointwise = build.category[layer] in ("activation", "elementwise") or steps == {"affine"}
    rescales = "round" in steps or len({tensor.dtype for tensor in build.ends(layer)}) > 1
    inputs = {tensor.name for tensor in build.reads(layer)}
    return pointwise and len(inputs) == 1 and not rescales and not steps & {"sum", "transpose"}


def _rest_of_activation(build: Build, first: int, producer: int) -> set[int]:
    """The later layers of a function that runs in steps and reads its input again, as x * sigmoid(x) does."""
    steps = [first]
    while len(steps) < 4 and len(after := build.after(steps[-1])) == 1:
        if build.category[after[0]] not in ("activation", "elementwise"):
            break
        steps.append(after[0])
        if producer in build.before(after[0]):
            return set(steps[1:])
    return set()


def _has_activation(build: Build, layer: int) -> bool:
    kinds = (ops.category((name,)) for name in build.nodes[layer].operators)
    return build.traits[layer].activation or "activation" in kinds
