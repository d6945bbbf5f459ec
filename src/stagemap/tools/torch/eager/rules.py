"""How the operators of an eager trace find their nodes in the exported program."""

from __future__ import annotations

from stagemap.ir import ops
from stagemap.ir.graph import Graph, Node
from stagemap.mapping.rule import Candidate, Needs, Proposals, Settled, rule
from stagemap.mapping.state import State
from stagemap.tools.torch.eager import order
from stagemap.tools.torch.eager.details import NODE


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

    linear, _assert_scalar, relu   ->   aten::linear, aten::all, aten::relu
    """
    trace = state.b.flow.graph
    pairing = order.pair(state.a.flow.graph, [_call(trace, step) for step in trace.nodes])
    if pairing is None:
        return
    whole = covers_program(state, pairing)
    for nodes, j, exact in pairing.pairs if pairing.same_model else ():
        sure = exact and whole and not is_conditional(state.a.flow.graph, nodes[0])
        yield from (Candidate(i, j, "order", "matched" if sure else "inferred") for i in nodes)
    yield Settled(pairing.same_model)


def _call(graph: Graph, step: Node) -> order.Call:
    return order.Call(step.operators, tuple(t.shape for t in graph.inputs_of(step) if t.shape))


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
