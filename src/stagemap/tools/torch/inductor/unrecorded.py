"""Place the calls that no record explains, from their order and from the operators that their names list."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable

from stagemap.ir import ops
from stagemap.ir.graph import Graph, Node
from stagemap.ir.work import PRODUCTS
from stagemap.mapping.dataflow.roles import Role
from stagemap.mapping.rule import Candidate, Proposals
from stagemap.mapping.state import State
from stagemap.tools.torch.eager import order
from stagemap.tools.torch.eager.names import in_vocabulary, spelt_by

_KERNEL = re.compile(r"(?:cpp|triton)_\w+")
_LOOK_AHEAD = 8  # unlinked nodes that a call may be; the wrapper nearly keeps the program's order
_LONGEST_SEARCH = 64  # nodes around a softmax
_FOLDS = ("norm", "elementwise", "activation")


def is_generated(node: Node) -> bool:
    """A template is generated too, but it is placed as the product that it is."""
    return node.op.startswith(("cpp", "triton")) and ops.node_category(node) not in PRODUCTS


def _call_of(stage: Graph, node: Node) -> order.Call:
    main = next((op for op in node.operators if ops.category((op,)) in PRODUCTS), node.operators[0])
    return order.Call((main,), tuple(t.shape for t in stage.inputs_of(node) if t.shape))


def library_calls(state: State, nodes: Container[int]) -> list[tuple[int, int]]:
    """For each library call: the first of the nodes that has its operator and, if known, its weight."""
    program, stage = state.a.flow.graph, state.b.flow.graph
    free: dict[str, list[int]] = {}
    for i, node in enumerate(program.nodes):
        if i in nodes and state.a.flow.role[i] is not Role.NOOP:
            free.setdefault(_kind(node.operators[0]), []).append(i)
    found = []
    for j, node in enumerate(stage.nodes):
        if is_generated(node) or state.b.partners[j]:
            continue
        call = _call_of(stage, node)
        alike = free.get(_kind(call.operators[0]), [])
        scores = [order.score(program, i, call) for i in alike[:_LOOK_AHEAD]]
        if any(scores):
            found.append((alike.pop(scores.index(max(scores))), j))
        elif state.b.flow.category(j) == "attention":
            parts = _written_out_attention(state, nodes, free)
            found += [(i, j) for i in parts]
            free = {kind: [i for i in alike if i not in parts] for kind, alike in free.items()}
    return found


def _written_out_attention(state: State, nodes: Container[int], free: dict[str, list[int]]) -> set[int]:
    """The first softmax left between two products, and all between them: Inductor makes them one call."""
    flow = state.a.flow

    def path(start: int, step: Callable[[int], Iterable[int]]) -> list[int]:
        paths = [[start]]
        for found in paths:
            if found[1:] and flow.heavy[found[-1]]:
                return found if found[-1] in free.get("matmul", ()) else []
            light = (i for i in step(found[-1]) if i < flow.count and not state.a.partners[i])
            paths += [[*found, i] for i in light if len(paths) < _LONGEST_SEARCH]
        return []

    for softmax in free.get(_kind("softmax"), ()):
        before = path(softmax, lambda i: (producer for producer, _ in flow.feeds[i]))
        after = path(softmax, flow.consumers.__getitem__)
        if before and after:
            return {i for i in (*before, *after) if i in nodes and flow.role[i] is Role.COMPUTE}
    return set()


def kernels(state: State, nodes: Container[int], candidates: Iterable[int]) -> Proposals:
    """Inductor computes a light node as late as it can: in the last kernel before a call needs the result.

    addmm, cpp_fused_gelu_2, addmm   ->   linear, gelu, linear_1
    """
    a, b = state.a, state.b
    listed = {j: _listed(b.flow.nodes[j]) for j in candidates}
    after: dict[int, int] = {}  # the last call whose result a node needs
    for i in a.flow.order:
        feeds = [after[producer] for producer, _ in a.flow.feeds[i] if producer in after]
        after[i] = max([-1, *feeds, *_calls(state, i)[:1]])
    before: dict[int, int] = {}  # the last call that may still compute it
    choices: dict[int, list[int]] = {}
    for i in reversed(a.flow.order):
        before[i] = min([b.flow.count - 1, *(before.get(n, b.flow.count) for n in a.flow.consumers[i])])
        if i < a.flow.count and a.partners[i]:
            before[i] = _calls(state, i)[0]
        elif i in nodes and _needs_kernel(state, i):
            kind = _kind(a.flow.nodes[i].operators[0])
            span = (j for j in range(after[i] + 1, before[i] + 1) if j in listed)
            choices[i] = [j for j in span if listed[j] is None or kind in (listed[j] or ())]
            before[i] = choices[i][-1] if choices[i] else before[i]

    holders: dict[tuple[int, str], list[int]] = {}
    for i in reversed(choices):
        if choices[i]:
            holders.setdefault((choices[i][-1], _kind(a.flow.nodes[i].operators[0])), []).append(i)
    # A kernel whose name lists an operator has one. It takes it from a later kernel, or both compute it.
    for i in reversed(choices):
        kind = _kind(a.flow.nodes[i].operators[0])
        for j in (j for j in choices[i][:-1] if listed[j] and (j, kind) not in holders):
            holders[j, kind] = [i]
            if len(later := holders[choices[i][-1], kind]) > 1 and i in later:
                later.remove(i)
    for (j, _), held in holders.items():
        yield from (Candidate(i, j, "order", "inferred") for i in held)


def _calls(state: State, i: int) -> list[int]:
    return sorted(state.a.partners[i])


def _listed(kernel: Node) -> set[str] | None:
    """None for the time between two calls, in which anything may have run."""
    name = _KERNEL.search(kernel.name)
    return set(map(_kind, spelt_by(name[0]))) if name else None


def _needs_kernel(state: State, i: int) -> bool:
    """A view does not, nor a batch norm after a convolution that was compiled with its weights."""
    if state.a.flow.role[i] is not Role.COMPUTE:
        return state.a.flow.nodes[i].op == "contiguous"  # which is exported only if it copies
    producers = (producer for producer, _ in state.a.flow.feeds[i])
    fused = any(state.b.flow.nodes[j].does for p in producers for j in state.a.partners[p])
    return not (fused and state.a.flow.steps[i].computes == ("affine",))


def _kind(op: str) -> str:
    """Equal for an operator and for what Inductor calls it: `linear` and `addmm`, `avg_pool` and `mean`."""
    known = in_vocabulary(op)
    category = ops.category((known,))
    if category == "elementwise":  # their primitives are too coarse: a division is a `mul`
        return ops.canonical(known).removeprefix("bitwise").removeprefix("logical")
    return category if category in PRODUCTS else " ".join(ops.primitives(known))


# What freezing takes out of the record: a fused convolution cites only its last activation.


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
    fits = order.score(program, i, _call_of(stage, stage.nodes[j])) > 0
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
