"""Reading OpenVINO's record of where a layer came from.

The record names the source node whose *result* an operation makes. So whatever a layer does without
citing it lies upstream of what it cites, and a layer that cites nothing is a first step of what follows.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from stagemap.ir import ops
from stagemap.mapping.dataflow.graph import Dataflow
from stagemap.mapping.dataflow.roles import Role, overlap
from stagemap.mapping.matching.constraints import Pair
from stagemap.mapping.rule import Candidate, Needs, Proposals, Refusal, rule
from stagemap.mapping.state import State
from stagemap.tools.openvino import layers

_DOUBTFUL = 0.3  # the share of named products whose weights may differ in size before no name is believed
_EXPORTED_CALL = re.compile(r"node_((?:linear|conv[123]d)(?:_\d+)?)")
_REACH = 48  # nodes that one look upstream or downstream may visit


@rule()
def original_names(state: State) -> Proposals:
    """Link a layer to the source nodes that it names, directly or by their output tensors.

    Conv "conv1" -> Relu -> "y"   ->   a layer of the originals "conv1/WithoutBiases,conv1,y"
    """
    a, b = state.a.flow, state.b.flow
    # The names are those of the file that OpenVINO read. A program has others, and another build its own.
    if a.graph.level in (0, 3) or a.graph.format == b.graph.format:
        return
    pairs: dict[tuple[int, int], None] = {}
    found = missing = 0
    for j, node in enumerate(b.nodes):
        for name in layers.originals_of(node) if b.role[j] is not Role.INSERTED else ():
            i = _named(a, name)
            if i is None:
                missing += b.role[j] is not Role.STATIC and not layers.is_generated(name)
            elif _fits(state, i, j, name):
                found += b.role[j] is not Role.STATIC
                pairs[i, j] = None
    fits = [state.features.weight_sizes(i, j) for i, j in pairs if a.heavy[i] and _is_one_product(b, j)]
    if found < missing or fits.count(-1) > _DOUBTFUL * (fits.count(1) + fits.count(-1)):
        yield from (Refusal(i, j, "the names are those of another model") for i, j in pairs)
        if pairs:
            state.warnings.append(
                f"The node names that {b.graph.file.name} cites do not fit {a.graph.file.name}, so it "
                "was made from another file. For exact links, pass the very file that OpenVINO read."
            )
        return
    is_same_file = missing <= 0.1 * found
    for i, j in pairs:
        yield Candidate(i, j, "metadata", "recorded" if is_same_file else "matched")
    for i, j in pairs:
        # A node is done once a layer has its one step or its product. Others may begin in earlier layers.
        if b.heavy[j] if a.heavy[i] else len(a.steps[i].computes) == 1:
            state.a.unclaimed[i] = ()


def _named(source: Dataflow, name: str) -> int | None:
    graph = source.graph
    for spelling in layers.spellings(name):
        if spelling in graph.index:
            return graph.index[spelling]
        if writers := graph.writers.get(spelling):
            return writers[0]
    return None


def _fits(state: State, i: int, j: int, name: str) -> bool:
    a, b = state.a.flow, state.b.flow
    if (a.role[i] is Role.STATIC) != (b.role[j] is Role.STATIC):
        # A weight's transposition is named after the product that reads it.
        return b.role[j] is not Role.STATIC and (b.graph.is_schedule or not layers.is_generated(name))
    if not layers.is_generated(name) or a.graph.dialect == "openvino":
        return True
    # Some exporters call their nodes Add_12 too, and OpenVINO's serial numbers may happen on one.
    return state.features.shapes(a.shape[i], b.shape[j]) != -1 or len(layers.originals_of(b.nodes[j])) > 1


def _is_one_product(flow: Dataflow, j: int) -> bool:
    return flow.heavy[j] and flow.nodes[j].op != "Subgraph"


@rule(Needs.PROGRAM)
def exported_calls(state: State) -> Proposals:
    """Without the ONNX file in between: its exporter names a call's last node after the call.

        linear "linear_3"   ->   FullyConnected "node_linear_3"

    The exporter numbers the calls after it has decomposed some, which may add others. So the numbers are
    believed only if every name is one of the program's, with a weight of the same size.
    """
    a, b = state.a.flow, state.b.flow
    pairs = [
        (a.graph.index.get(found[1]), j)
        for j, node in enumerate(b.nodes)
        if _is_one_product(b, j)
        for found in filter(None, map(_EXPORTED_CALL.fullmatch, node.hints.cites))
    ]
    sound = [(i, j) for i, j in pairs if i is not None and state.features.weight_sizes(i, j) > 0]
    if len(sound) == len(pairs):
        yield from (Candidate(i, j, "name", "matched") for i, j in sound)


def bias_apart_from_its_convolution(pair: Pair) -> bool:
    """A compiled convolution adds its own bias."""
    a, i, b, j = pair[:4]
    return a.flow.category(i) == "conv" and b.flow.is_kernel(j) and not b.flow.heavy[j]


def norm_matched_by_light_work(pair: Pair) -> bool:
    """A norm's first link must be for its sum. An addition before it is never part of it."""
    b, j = pair.b, pair.j
    return b.flow.nodes[j].op in ("MVN", "RMS", "Softmax") and not b.partners[j] and "sum" not in pair.shared


@rule()
def product_before_its_bias(state: State) -> Proposals:
    """A product that took in its bias cites only the addition.

    MatMul -> Add "fc"   ->   FullyConnected "fc"
    """
    a, b = state.sides
    for j in b.flow.order:
        if _is_one_product(b.flow, j) and b.partners[j] and not any(a.flow.heavy[i] for i in b.partners[j]):
            products = (i for i in _unlinked_upstream(state, b.partners[j]) if a.flow.heavy[i])
            fitting = [i for i in products if state.features.weight_sizes(i, j) >= 0]
            yield from b.pair(j, fitting[:1], "structure", "matched")


@rule()
def first_steps(state: State) -> Proposals:
    """A layer with a generated name begins the work that the next named layer ends.

    LayerNormalization "norm"   ->   MVN "MVN_86" -> Subgraph "norm"
    """
    a, b = state.sides
    for j in reversed(list(b.unlinked(Role.COMPUTE))):
        if not all(map(layers.is_generated, layers.originals_of(b.flow.nodes[j]))):
            continue
        ends = [i for i in b.counterparts(_next_linked(state, j)) if i < a.flow.count]
        wanted = b.flow.steps[j].computes
        unlinked = [i for i in _unlinked_upstream(state, ends) if a.flow.role[i] is Role.COMPUTE]
        computing = [i for i in ends if a.flow.role[i] is Role.COMPUTE]
        choices = [*(i for i in computing if a.unclaimed[i]), *unlinked, *computing]
        key = ("sum",) if "sum" in wanted else wanted  # any addition shares a primitive with a norm
        alike = [i for i in choices if overlap(a.flow.steps[i].computes, key)[0]]
        best = max(alike, key=lambda i: len(overlap(a.flow.steps[i].computes, wanted)[0]), default=None)
        yield from b.pair(j, [] if best is None else [best], "structure")


def _next_linked(state: State, j: int) -> list[int]:
    b = state.b
    if not b.flow.graph.is_schedule:
        return b.linked_after(j)
    if b.flow.graph.is_unordered:
        return []
    return [k for k in range(j + 1, min(j + _REACH, b.flow.count)) if b.partners[k]][:1]


@rule()
def rest_of_pattern(state: State) -> Proposals:
    """A layer that stands for a whole pattern cites only the pattern's last node.

    Pow -> ReduceMean -> Add -> Sqrt -> Div -> Mul "norm"   ->   RMS "norm"
    """
    a, b = state.sides
    for j in b.flow.order:
        if b.flow.role[j] is not Role.COMPUTE or _follows_unlinked_work(state, j):
            continue
        for i in _unlinked_upstream(state, b.partners[j]):
            has_room = ops.HEAVY.intersection(b.unclaimed[j]) or b.flow.nodes[j].op == "Subgraph"
            if a.flow.role[i] is Role.COMPUTE and (has_room or not a.flow.heavy[i]):
                expected = a.flow.steps[i].computes[0] in b.unclaimed[j]
                yield Candidate(i, j, "structure", "matched" if expected else "inferred")


def _follows_unlinked_work(state: State, j: int) -> bool:
    """Whether a layer before this one has no link yet, and so may be where the unlinked nodes went."""
    b = state.b
    return any(b.flow.role[k] is Role.COMPUTE and not b.partners[k] for k in b.flow.up[j])


def _unlinked_upstream(state: State, starts: list[int]) -> Iterator[int]:
    """The source's unlinked nodes that lead to these, nearest first, up to an unlinked product."""
    a = state.a
    pending, seen = list(starts), set(starts)
    for node in pending:
        for i, _ in a.flow.feeds[node]:
            if i not in seen and not a.partners[i] and i < a.flow.count and len(seen) < _REACH + len(starts):
                seen.add(i)
                yield i
                if a.partners[i] or not a.flow.heavy[i]:  # the caller may just have linked it
                    pending.append(i)


@rule(Needs.EDGES)
def own_conversions(state: State) -> Proposals:
    """A change of type may take several layers, and OpenVINO adds its own, as for 32-bit indices.

    Cast(mask, bool)   ->   Convert -> Abs and Clamp -> Convert
    DequantizeLinear   ->   Convert -> Subtract -> Multiply
    """
    a, b = state.sides
    for j in b.unlinked(Role.COMPUTE, Role.VIEW):
        node = b.flow.nodes[j]
        if all(map(layers.is_generated, layers.originals_of(node))):
            ends = b.counterparts(b.linked_after(j))
            if casts := [i for i in ends if a.flow.category(i) in ("cast", "quantize")]:
                yield from b.pair(j, casts[:1], "structure")
            elif node.does in (("Cast",), ("Abs", "Clamp")):
                yield b.excuse(j, "cast")
