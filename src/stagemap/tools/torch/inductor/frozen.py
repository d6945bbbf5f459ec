"""Fill in what freezing takes out of the record: a fused convolution cites only its last activation."""

from __future__ import annotations

from stagemap.ir import ops
from stagemap.ir.graph import Graph
from stagemap.mapping.dataflow.roles import Role
from stagemap.mapping.rule import Candidate, Proposals
from stagemap.mapping.state import State
from stagemap.tools.torch.eager import order
from stagemap.tools.torch.inductor.unrecorded import call_of

_LOOK_AHEAD = 8  # unlinked products that a call may be; the wrapper nearly keeps the program's order
_FOLDS = ("norm", "elementwise", "activation")


def folded_nodes(state: State) -> Proposals:
    """Give each library call its convolution or product, and then what lies between that and the next call.

    conv2d -> batch_norm -> add -> relu   ->   _convolution_pointwise_binary (relu)
    """
    a, b = state.a, state.b
    filled = set()
    for j in range(b.flow.count):
        category = b.flow.category(j)
        if category not in ops.HEAVY or any(a.flow.category(i) == category for i in b.partners[j]):
            continue
        free = [i for i in range(a.flow.count) if a.flow.category(i) == category and not a.partners[i]]
        if free and b.flow.nodes[j].hints.kernel:
            best = max(free[:_LOOK_AHEAD], key=lambda i: _evidence(state, i, j))
            filled.add(j)
            yield Candidate(best, j, "structure", "matched" if all(_evidence(state, best, j)) else "inferred")
            yield from _epilogue(state, best, j)
    for i, j in list(state.links):
        if a.flow.heavy[i] and b.flow.heavy[j] and j not in filled:
            yield from _epilogue(state, i, j)


def _evidence(state: State, i: int, j: int) -> tuple[bool, bool, bool]:
    """Whether the product has the call's weight, leads to what it cites, and reads what it reads."""
    a, b = state.a, state.b
    leads = not b.partners[j] or any(j in a.partners[n] for n in a.linked_after(i))
    program, stage = a.flow.graph, b.flow.graph
    fed_by = _writers(stage, j)
    reads = any(not fed_by.isdisjoint(a.partners[n]) for n in a.linked_before(i))
    fits = order.score(program, i, call_of(stage, stage.nodes[j])) > 0
    return fits, leads, reads or (not stage.is_schedule and not _writers(program, i))


def _writers(graph: Graph, node: int) -> set[int]:
    return {i for name in graph.nodes[node].inputs[:1] for i in graph.writers.get(name, ())}


def _epilogue(state: State, product: int, j: int) -> Proposals:
    """The unlinked nodes that follow a product and nothing else takes."""
    a = state.a
    is_fused = bool(state.b.flow.nodes[j].does)
    i = product
    while len(after := set(a.flow.consumers[i])) == 1 and (i := after.pop()) < a.flow.count:
        if a.partners[i]:
            break
        if a.flow.role[i] is not Role.COMPUTE:
            continue
        folds = a.flow.steps[i].computes == ("affine",) or (is_fused and a.flow.category(i) in _FOLDS)
        # Of two branches, the sum is made by the call that runs last.
        if not folds or not _ready(state, i, j):
            break
        yield Candidate(i, j, "structure", "inferred")


def _ready(state: State, i: int, j: int) -> bool:
    """Whether all that the node reads has been computed by the time of this call."""
    a = state.a
    for producer, _ in a.flow.feeds[i]:
        while a.flow.role[producer] in (Role.VIEW, Role.NOOP) and a.flow.feeds[producer]:
            producer = a.flow.feeds[producer][0][0]
        if a.flow.role[producer] is Role.COMPUTE and min(a.partners[producer], default=j + 1) > j:
            return False
    return True
