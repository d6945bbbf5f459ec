"""Undoing the elision of concatenations: producers write into one buffer, and what cannot is copied there."""

from __future__ import annotations

from stagemap.mapping.dataflow.graph import HUB, Dataflow
from stagemap.mapping.dataflow.roles import Role
from stagemap.mapping.rule import Needs, Proposals, rule
from stagemap.mapping.state import State


@rule(Needs.KERNELS)
def concatenation_copies(state: State) -> Proposals:
    """Link a layer that only copies a tensor to the concatenation, or the slice, that it copies for.

    t -> Concat -> Conv   ->   "t copy" -> kernel(conv)
    """
    a, b = state.sides
    copied: set[tuple[int, str]] = set()
    for j in b.unlinked(Role.INSERTED):
        node = b.flow.nodes[j]
        if node.hints.inserted != "copy" or node.hints.cites or not node.hints.yields:
            continue
        for tensor in (name for name in node.hints.yields if name in a.flow.graph.tensors):
            if "slice" in b.flow.steps[j].after:
                slices = [w for w in a.flow.graph.writers.get(tensor, ()) if "slice" in a.flow.steps[w].after]
                yield from b.pair(j, slices, "tensor", "matched")
                break
            options = _concatenations(a.flow, tensor)
            # One tensor may go into several. The copy's own name or its result may tell which.
            named = [i for i in options if _is_named(state, i, j)]
            fresh = [i for i in named or options if (i, tensor) not in copied] or named or options
            if fresh:
                best = min(fresh, key=lambda i: _waits(state, i, j))
                copied.add((best, tensor))
                sure = len(named or options) == 1
                yield from b.pair(j, [best], "tensor", "matched" if sure else "inferred")
                break


def _concatenations(flow: Dataflow, tensor: str) -> list[int]:
    """Those that take the tensor, directly or through views and quantisers."""
    found, pending = [], list(flow.graph.readers.get(tensor, ()))
    for i in pending:
        if flow.steps[i].computes == ("concat",) and flow.role[i] is not Role.STATIC:
            found.append(i)
        elif flow.bypassed(i) and len(pending) < 2 * HUB:
            pending += flow.consumers[i] if i < flow.count else ()
    return list(dict.fromkeys(found))


def _is_named(state: State, i: int, j: int) -> bool:
    flow, copy = state.a.flow, state.b.flow.nodes[j]
    results, last = set(flow.nodes[i].outputs), i
    while len(flow.consumers[last]) == 1 and flow.bypassed(last := flow.consumers[last][0]):
        results.update(flow.nodes[last].outputs)
    name = flow.nodes[i].name
    return not results.isdisjoint(copy.outputs) or any(
        copy.name.startswith(f"{name}_{t}") for t in copy.hints.yields
    )


def _waits(state: State, i: int, j: int) -> float:
    """How many layers lie between the copy and the first that reads the concatenation."""
    readers = state.a.counterparts(state.a.linked_after(i))
    return readers[0] - j if readers and readers[0] > j else float("inf")
