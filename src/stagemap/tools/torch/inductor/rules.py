"""How Inductor's calls find their nodes in the exported program."""

from __future__ import annotations

import re

from stagemap.ir import ops
from stagemap.ir.graph import Graph
from stagemap.ir.work import PRODUCTS
from stagemap.mapping.dataflow.roles import Role
from stagemap.mapping.links import Confidence
from stagemap.mapping.rule import Candidate, Needs, Proposals, Settled, rule
from stagemap.mapping.state import State
from stagemap.tools.torch.eager import order
from stagemap.tools.torch.eager.rules import covers_program
from stagemap.tools.torch.inductor import unrecorded
from stagemap.tools.torch.inductor.details import SOURCES, Traced, compilation_of

Places = dict[str, tuple[tuple[int, ...], Confidence]]  # for a traced call: its nodes in the program


@rule(Needs.PROGRAM)
def traced_calls(state: State) -> Proposals:
    """A kernel cites calls of the graph that was traced for it, which are the program's nodes.

    AOTInductor keeps their names. Dynamo gives its own, after the model's variables, but keeps their order.

    cpp_fused_add_relu_2 (hidden_1, out)   ->   add_3, relu_1
    """
    program, stage = state.a.flow.graph, state.b.flow.graph
    traced = list(compilation_of(stage).traced)
    cited = {name for node in stage.nodes for name in node.attributes.get(SOURCES, ())}
    if not cited:
        return
    places = _by_name(program, traced, cited)
    if places is None:
        if not any(call.result is not None for call in traced):
            state.warnings.append(
                f"{stage.file.name} cites nodes that {program.file.name} lacks, or has on other lines. "
                "For exact links, pass the very program that was compiled."
            )
            return
        pairing = order.pair(program, [_call(each) for each in traced])
        if pairing is None:
            return
        if not pairing.same_model:
            yield Settled(same_model=False)
            return
        whole = covers_program(state, pairing)
        places = Places()
        for nodes, j, exact in pairing.pairs:
            places[traced[j].name] = nodes, "matched" if exact and whole else "inferred"
    for j, node in enumerate(stage.nodes):
        for name in node.attributes.get(SOURCES, ()):
            nodes, confidence = places.get(name, ((), "inferred"))
            yield from (Candidate(i, j, "metadata", confidence) for i in _working(state, nodes))


@rule(Needs.PROGRAM)
def unrecorded_work(state: State) -> Proposals:
    """Names and order place what provenance does not: all of a build without it, and what it leaves out.

    aten::convolution, cpp_fused_relu_1   ->   conv2d, relu
    """
    a, b = state.sides
    recorded = bool(state.links and compilation_of(b.flow.graph).provenance)
    # Of a no_grad or autocast block, only the block itself is cited.
    unknown = {
        i for i in range(a.flow.count) if not a.partners[i] and (a.flow.nodes[i].owner or not recorded)
    }
    found = unrecorded.library_calls(state, unknown)
    if not state.links and not _most_products(state, found):
        yield Settled(same_model=False)
        return
    yield from (Candidate(i, j, "order", "inferred") for i, j in found)
    kernels = [j for j, node in enumerate(b.flow.graph.nodes) if unrecorded.is_generated(node)]
    open_kernels = [j for j in kernels if not b.partners[j] and not b.flow.nodes[j].hints.inserted]
    yield from unrecorded.kernels(state, unknown, kernels if recorded else open_kernels)
    yield from unrecorded.folded_nodes(state)
    if recorded:  # a pass that rewrites a pattern may lose the origins of its nodes
        left = set(a.unlinked(Role.COMPUTE))
        yield from (Candidate(i, j, "order", "inferred") for i, j in unrecorded.library_calls(state, left))
        yield from unrecorded.kernels(state, left, [j for j in open_kernels if not b.partners[j]])
    yield from (a.excuse(i, "view") for i in a.unlinked(Role.VIEW))
    yield Settled(same_model=True)


def _most_products(state: State, pairs: list[tuple[int, int]]) -> bool:
    """Whether these links hold most products of both sides. A small one may have become part of a kernel."""
    ours, theirs = (
        sum(flow.category(i) in PRODUCTS for i in range(flow.count)) for flow in (state.a.flow, state.b.flow)
    )
    nodes = sum(state.a.flow.category(i) in PRODUCTS for i, _ in pairs)
    calls = len({j for _, j in pairs if state.b.flow.category(j) in PRODUCTS})
    return calls >= order.SAME_MODEL * theirs and (2 * nodes >= ours or ours == 1)


def _working(state: State, nodes: tuple[int, ...]) -> list[int]:
    """Of a decomposed call, the nodes that are no mere views. A block around others does no work."""
    flow = state.a.flow
    has_bodies = not flow.graph.about.from_log
    own = [i for i in nodes if not (has_bodies and ops.primitives(flow.nodes[i].op) == ("wrapper",))]
    return [i for i in own if flow.category(i) != "view"] or own


def _call(traced: Traced) -> order.Call:
    return order.Call(traced.operators, traced.operands, traced.result, traced.lines)


def _by_name(program: Graph, traced: list[Traced], cited: set[str]) -> Places | None:
    """None unless every cited name is a node of the program that agrees with it."""
    if program.about.from_log:
        names = {call.name: re.sub(r"#\d+:", ":", call.name) for call in traced}  # a graph may run twice
        own = [call for call in traced if names[call.name] in program.index and call.name in cited]
        if own and all(order.is_same(program, program.index[names[c.name]], _call(c)) for c in own):
            return {call.name: ((program.index[names[call.name]],), "recorded") for call in own}
        return None
    places: Places = {}
    for call in traced:
        i = program.index.get(call.name)
        if i is not None and order.is_same(program, i, _call(call)):
            places[call.name] = (i,), "recorded"
        elif call.name in cited and not order.is_light(_call(call)) and not _is_block(program, i):
            return None
    return places


def _is_block(program: Graph, i: int | None) -> bool:
    """A block is named after its result, so its name tells another operator."""
    return i is not None and ops.node_category(program.nodes[i]) == "control"
