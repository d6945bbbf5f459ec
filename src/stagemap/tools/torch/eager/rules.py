"""How the operators of an eager trace find their nodes in the exported program."""

from __future__ import annotations

from stagemap.ir import ops, stacks
from stagemap.ir.graph import Graph, Node
from stagemap.mapping.rule import Candidate, Needs, Proposals, Settled, rule
from stagemap.mapping.state import State
from stagemap.tools.torch.eager import order
from stagemap.tools.torch.eager.details import BACKWARD, NODE


@rule(Needs.PROGRAM)
def marked_nodes(state: State) -> Proposals:
    """A range named after a node holds the operators that the node ran.

    node:linear_1 [ aten::linear ]   ->   linear_1
    """
    program, trace = state.a.flow.graph, state.b.flow.graph
    steps = [_call(trace, step) for step in trace.nodes]
    marked = [(j, step.attributes[NODE]) for j, step in enumerate(trace.nodes) if NODE in step.attributes]
    found = [(program.index[name], j) for j, name in marked if name in program.index]
    products = [(i, j) for i, j in found if steps[j].is_product]
    # Every program has a linear_1, so the names count only if the products' weights bear them out.
    borne_out = all(
        state.a.flow.category(i) == "control" or order.score(program, i, steps[j]) for i, j in products
    )
    if borne_out and 2 * len(found) > len(steps) and len(products) == sum(step.is_product for step in steps):
        yield from (Candidate(i, j, "metadata", "recorded") for i, j in found)
        yield Settled(same_model=True)


@rule(Needs.PROGRAM)
def same_order(state: State) -> Proposals:
    """Eager PyTorch makes the calls that torch.export recorded, in the same order.

    Either side may have more: an export lacks the checks on data, and adds assertions of its own.
    A step of a backward pass goes where its forward step went.

    linear, _assert_scalar, relu   ->   aten::linear, aten::all, aten::relu
    """
    program, trace = state.a.flow.graph, state.b.flow.graph
    forward = [j for j, step in enumerate(trace.nodes) if BACKWARD not in step.attributes]
    pairing = order.pair(program, [_call(trace, trace.nodes[j]) for j in forward])
    if pairing is None:
        return
    # What a compiler traced may be any part of a recorded program, whose steps know their own lines.
    is_part = program.about.from_log and any(step.usage and step.usage.is_exact for step in trace.nodes)
    whole = not is_part and covers_program(state, pairing)
    for nodes, j, exact in pairing.pairs if pairing.same_model else ():
        sure = exact and whole and not is_conditional(program, nodes[0])
        yield from (Candidate(i, forward[j], "order", "matched" if sure else "inferred") for i in nodes)
    for j, step in enumerate(trace.nodes):
        if (source := trace.index.get(step.attributes.get(BACKWARD, ""))) is not None:
            for i in list(state.b.partners[source]):
                yield Candidate(i, j, "order", state.links[i, source].confidence)
    yield Settled(pairing.same_model or is_part)


def _call(graph: Graph, step: Node) -> order.Call:
    # A quantised operator keeps its weight packed, where no profiler sees it.
    operands = () if step.precision == "int8" else tuple(t.shape for t in graph.inputs_of(step) if t.shape)
    frame = stacks.best_frame(step.stack) if step.usage and step.usage.is_exact else None
    return order.Call(step.operators, operands, lines=(order.line_of(frame),) if frame else ())


def is_conditional(program: Graph, i: int) -> bool:
    """Whether the node is in a branch or a loop. Order cannot tell two like branches apart."""
    owner = program.nodes[i].owner
    if owner is None:
        return False
    outer = program.index[owner]
    return ops.primitives(program.nodes[outer].op) != ("wrapper",) or is_conditional(program, outer)


def covers_program(state: State, pairing: order.Pairing) -> bool:
    """If not, it warns: of a model's equal blocks, order cannot tell which ones ran."""
    program, record = state.a.flow.graph, state.b.flow.graph
    branches = any(node.owner and state.a.flow.heavy[i] for i, node in enumerate(program.nodes))
    if pairing.products_found >= pairing.products or branches:
        return True
    if pairing.same_model:
        state.warnings.append(
            f"{record.file.name} has only {pairing.products_found} of the {pairing.products} convolutions, "
            f"products and attentions of {program.file.name}. If it is of a part of the model, equal blocks "
            "may be mistaken for each other. Export what was profiled, with the same kind of attention."
        )
    return False
