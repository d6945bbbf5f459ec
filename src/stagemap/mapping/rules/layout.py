"""Undoing changes of layout: views that went into a neighbour, added reformats, and elided concatenations."""

from __future__ import annotations

from stagemap.mapping.dataflow.graph import HUB, Dataflow, Sizes, sizes
from stagemap.mapping.dataflow.roles import Role
from stagemap.mapping.links import grouped
from stagemap.mapping.rule import Needs, Proposals, rule
from stagemap.mapping.state import Side, State


@rule(Needs.EDGES)
def absorbed_views(state: State) -> Proposals:
    """Give a view that has no counterpart of its own to the node before it or after it.

    MatMul -> Transpose -> Softmax   ->   kernel(matmul) -> kernel(transpose, softmax)
    """
    for side in state.sides:
        for i in side.unlinked(Role.VIEW):
            if side.flow.is_kernel(i):
                yield side.excuse(i, "copy")
            elif not side.other.flow.compiled and _cancels_out(side, i):
                yield from (side.excuse(view, "no-op") for view in _run(side, i))
            else:
                before, after = side.linked_before(i), side.linked_after(i)
                inside = side.enclosing(before, after)
                hosts = inside or _view_hosts(state, side, i, before, after)
                if hosts is None:
                    yield side.excuse(i, "cast")
                yield from side.pair(i, hosts or (), "structure", enclosed=bool(inside))


@rule()
def rank_adapters(state: State) -> Proposals:
    """A reshape that a compiler added to fit a product to a convolution kernel is part of that product.

    Gemm   ->   reshape, convolution, reshape
    """
    a, b = state.sides
    for j in b.unlinked(Role.INSERTED) if a.flow.graph.level != b.flow.graph.level else ():
        served = b.flow.graph.index.get(b.flow.nodes[j].hints.serves or "")
        products = [i for i in b.partners[served] if a.flow.heavy[i]] if served is not None else []
        # Where products were merged, each has its own reshape and a copy of its piece, named after it.
        named = [i for i in products[: 4 * HUB] if a.flow.nodes[i].name in b.flow.nodes[j].name]
        named = sorted(named, key=lambda i: len(a.flow.nodes[i].name))[-1:]
        if b.flow.steps[j].after[:1] == ("reshape",):
            yield from b.pair(j, named or products, "name", "matched")
        elif b.flow.nodes[j].hints.inserted == "copy" and len(products) > 1:
            yield from b.pair(j, named, "name", "matched")
        elif served is not None and b.flow.role[served] is Role.VIEW and _copies_for(b.flow, j, served):
            yield from b.pair(j, b.partners[served], "name", "matched")


def _copies_for(flow: Dataflow, copy: int, view: int) -> bool:
    """Whether a layer is named after a view, whose data it moves where that cannot stay in place."""
    node = flow.nodes[copy]
    return (
        node.hints.inserted == "copy"
        and not node.hints.yields
        and node.name.startswith(flow.nodes[view].name)
    )


@rule()
def same_reformat(state: State) -> Proposals:
    """Pair the reformats that two builds add, on the same side, to layers that are linked.

    reformat -> A   ->   reformat -> A'
    """
    a, b = state.sides
    if a.flow.graph.level != b.flow.graph.level:
        return

    def place(side: Side, i: int) -> tuple[int, bool] | None:
        served = side.flow.graph.index.get(side.flow.nodes[i].hints.serves or "")
        return None if served is None else (served, side.flow.rank[i] < side.flow.rank[served])

    theirs = grouped((place(b, j), j) for j in b.unlinked(Role.INSERTED))
    for i in a.unlinked(Role.INSERTED):
        if where := place(a, i):
            alike = (j for p in a.partners[where[0]] for j in theirs.get((p, where[1]), ()))
            same = [j for j in alike if not b.partners[j]]
            yield from a.pair(i, same[:1], "position")


def _cancels_out(side: Side, start: int) -> bool:
    """Whether the unlinked views from here to the next link end where they began, moving nothing."""
    flow, run = side.flow, _run(side, start)
    shape = flow.input_shape(start)
    if shape is None or None in shape or shape != flow.shape[run[-1]]:
        return False
    return all(flow.role[i] is Role.NOOP or _keeps_order(flow, i) for i in run)


def _keeps_order(flow: Dataflow, i: int) -> bool:
    """Whether a view is a reshape, or a transposition that moves only axes of size one."""
    if flow.steps[i].after != ("transpose",):
        return flow.steps[i].after == ("reshape",)
    shapes = flow.input_shape(i), flow.shape[i]
    before, after = ([size for size in shape or () if size != 1] for shape in shapes)
    return before == after and shapes[0] != shapes[1]


def _view_hosts(state: State, side: Side, i: int, before: list[int], after: list[int]) -> list[int] | None:
    """The producer's counterpart if its result is already the viewed tensor, or else the consumer's.

    None for a cast that the other graph simply lacks.
    """
    flow, other = side.flow, side.other.flow
    earlier = [p for p in side.hosts(before[:1]) if other.role[p] is not Role.STATIC]
    later = [
        next((p for p in side.counterparts([n]) if other.role[p] is not Role.STATIC), other.count)
        for n in after
    ]
    later = sorted({p for p in later if p < other.count}, key=other.rank.__getitem__)
    kind = flow.steps[i].after[0]
    if kind == "cast" and not any(map(other.is_kernel, earlier + later)):
        return None
    earlier = _last_on_the_way(state, side, i, earlier, later)
    if len(earlier) > 1:
        return earlier
    if later and other.is_kernel(later[0]):
        later = later[:1]
    if not earlier or not later:
        return earlier or later
    host = earlier[0]
    results = [sizes(tensor) for tensor in other.graph.outputs_of(other.nodes[host])]

    def is_result(shape: Sizes | None) -> bool:
        pairs = ((shape, result) if side.is_source else (result, shape) for result in results)
        return any(state.features.same_shape(*pair) for pair in pairs)

    if other.is_kernel(host):
        # A kernel's name lists the views that it really performs.
        ours, theirs = other.steps[host], other.steps[later[0]]
        if (kind in ours.after) != (kind in (theirs.before if theirs.computes else theirs.after)):
            return earlier if kind in ours.after else later
    if is_result(flow.input_shape(i)):
        merged = kind in other.steps[host].after and not other.steps[host].computes
        ambiguous = None in (flow.shape[i] or (None,)) and is_result(flow.shape[i])
        return earlier if merged and ambiguous and kind not in other.steps[later[0]].after else later
    if any(is_result(flow.shape[n]) for n in _run(side, i)):
        return earlier
    return earlier if kind in other.steps[host].after and kind not in other.steps[later[0]].after else later


def _last_on_the_way(state: State, side: Side, i: int, hosts: list[int], later: list[int]) -> list[int]:
    """Of a producer's counterparts the last, or where they branch, those that lead on like this view."""
    other = side.other.flow
    above = _above(other, later) if len(hosts) > 1 else set()
    leading = [p for p in hosts if p in above]
    if len(leading) > 1 and side.is_source:
        run = _run(side, i)
        if len(side.flow.consumers[run[-1]]) > 1 and all(map(other.is_kernel, leading)):
            return leading
        shapes = [side.flow.shape[n] for n in run if side.flow.role[n] is not Role.QUANTIZE]
        return [max(reversed(leading), key=lambda p: state.features.shapes(shapes[-1], other.shape[p]))]
    return (leading or hosts)[-1:]


def _above(flow: Dataflow, nodes: list[int]) -> set[int]:
    """The nodes that feed these, directly or through views."""
    found: set[int] = set()
    for producer, _ in (feed for n in nodes[:HUB] for feed in flow.feeds[n][:HUB]):
        while producer not in found:
            found.add(producer)
            if flow.bypassed(producer) and flow.feeds[producer]:
                producer = flow.feeds[producer][0][0]
    return found


def _run(side: Side, start: int) -> list[int]:
    """The node and the unlinked views in a row behind it."""
    flow, run = side.flow, [start]
    while len(run) < 8 and len(flow.consumers[run[-1]]) == 1:
        following = flow.consumers[run[-1]][0]
        if side.partners[following] or not flow.bypassed(following):
            break
        run.append(following)
    return run


@rule(Needs.KERNELS)
def concatenation_copies(state: State) -> Proposals:
    """Link a layer that only copies a tensor to the concatenation, or the slice, that it copies for.

    t -> Concat -> Conv   ->   "t copy" -> kernel(conv)
    """
    a, b = state.sides
    copied: set[tuple[int, str]] = set()
    for j in b.unlinked(Role.INSERTED):
        node = b.flow.nodes[j]
        if node.hints.inserted != "copy" or b.recorded[j] or not node.hints.yields:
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
    """Those that take the tensor, directly or through views and quantisers.

    A Quantize that was moved above a concatenation is merged with an equal one of the same operand, and
    the copy is then named after that one's result.
    """
    found, pending = [], list(flow.graph.readers.get(tensor, ()))
    for i in pending:
        if flow.steps[i].computes == ("concat",) and flow.role[i] is not Role.STATIC:
            found.append(i)
        elif flow.bypassed(i) and len(pending) < 2 * HUB:
            pending += flow.consumers[i] if i < flow.count else ()
    for writer in flow.graph.writers.get(tensor, ()) if not found else ():
        if flow.role[writer] is Role.QUANTIZE and flow.feeds[writer]:
            found = _concatenations(flow, flow.feeds[writer][0][1])
            found = found or [p for p in flow.up[writer] if flow.steps[p].computes == ("concat",)]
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
