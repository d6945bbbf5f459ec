"""Giving the computing nodes that alignment left over to the neighbouring link that must hold them."""

from __future__ import annotations

from stagemap.mapping.flow import Part, is_quantized
from stagemap.mapping.pairing import Pairing, Side

_SIMPLE = frozenset({"conv", "matmul", "elementwise", "view", "cast", "quantize", ""})
_FOLDS_INTO_WEIGHTS = (("affine",), ("bias",), ("add",), ("mul",))


def share_twins(pairing: Pairing, *parts: Part) -> None:
    """A node that repeats another's computation was merged with it."""
    for side in pairing.sides:
        wanted = parts if side.is_source else [part for part in parts if part is not Part.VIEW]
        for i in side.unlinked(*wanted):
            twin = next((t for t in side.flow.twins.get(i, ()) if side.partners[t]), None)
            if twin is not None:
                side.link(i, side.partners[twin], "duplicate", "matched")


def join_calls(pairing: Pairing) -> None:
    """The nodes that were made from one traced call have one source."""
    a, b = pairing.sides
    if a.flow.graph.level > 0:
        return
    calls: dict[tuple[str | None, str], list[int]] = {}
    for j in b.flow.order:
        if j < b.flow.count and (call := b.flow.nodes[j].hints.call) and b.flow.graph.level == 1:
            calls.setdefault((b.flow.nodes[j].owner, call), []).append(j)
    for members in calls.values():
        free = [j for j in members if not b.partners[j]]
        if free and (sources := b.counterparts(members)):
            scored = {i: pairing.likeness.scopes(i, members[-1]) for i in sources if i < a.flow.count}
            best = max(scored, key=scored.__getitem__, default=None)
            if best is not None and scored[best] >= 0:
                for j in free:
                    b.link(j, [best], "scope", "matched")


def fold(pairing: Pairing) -> None:
    """Put a BatchNorm, bias or scale into the convolution or product whose weights or factor took it in."""
    for side in pairing.sides:
        flow, other = side.flow, side.other
        for i in side.unlinked(Part.COMPUTE):
            if (
                len(flow.feeds[i]) == 1
                and flow.steps[i].computes in _FOLDS_INTO_WEIGHTS
                and not flow.is_kernel(i)
            ):
                before, after = (
                    [p for p in side.partners[near[0]] if other.flow.heavy[p]] if len(near) == 1 else []
                    for near in (flow.up[i], flow.down[i])
                )
                if before and len(flow.down[flow.up[i][0]]) > 1:
                    before = []
                adjacent = flow.part[flow.feeds[i][0][0]] is not Part.VIEW
                attends = any(other.flow.category(p) == "attention" for p in after)
                ends_unplaced = not side.partners[flow.up[i][0]] if flow.up[i] else False
                if ends_unplaced and any(map(other.flow.is_kernel, after)):
                    continue  # the last step of an activation, say, which goes where its other steps go
                if flow.steps[i].computes == ("mul",) and after and (attends or not (before and adjacent)):
                    side.link(i, side.counterparts([flow.down[i][0]])[:1], "folded")
                elif len(before) == 1:
                    side.link(i, before, "folded")


def share_merged(pairing: Pairing) -> None:
    """Where alike operations began with the same step, the one copy that is left serves them all."""
    a, b = pairing.sides
    for j in reversed(b.flow.order):
        if len(b.partners[j]) != 1 or b.flow.part[j] is Part.PORT or b.flow.is_kernel(j):
            continue
        source = b.partners[j][0]
        users = b.counterparts(b.flow.consumers[j])
        if source in users:
            inputs = set(a.flow.up[source])
            for i in users:
                alike = i < a.flow.count and a.flow.nodes[i].op == a.flow.nodes[source].op
                if alike and source not in a.flow.up[i] and not inputs.isdisjoint(a.flow.up[i]):
                    b.link(j, [i], "duplicate")


def grow(pairing: Pairing) -> None:
    for side in pairing.sides:
        # Downstream first: a compiler fuses a node into its producer whenever it can.
        for i in side.unlinked(Part.COMPUTE):
            side.link(i, _enclosing(side, i) or _producing_host(side, i), "structure")
        for i in reversed(list(side.unlinked(Part.COMPUTE))):
            side.link(i, _consuming_hosts(side, i), "structure")
    b, parts = pairing.b, pairing.a.flow.part
    for j in b.flow.order:  # a kernel that is known only by a view that it ends with
        guessed = b.flow.part[j] is Part.COMPUTE and b.flow.is_kernel(j) and not b.flow.nodes[j].hints.cites
        if guessed and {parts[i] for i in b.partners[j]} == {Part.VIEW}:
            b.link(j, _split_off_from(b, j), "structure")


def enclosing(side: Side, before: list[int], after: list[int]) -> list[int]:
    """The counterpart, if any, that holds both a node's producer and its consumer."""
    later = set(side.counterparts(after))
    return [p for p in side.counterparts(before) if p in later and p < side.other.flow.count][-1:]


def _enclosing(side: Side, i: int) -> list[int]:
    found = enclosing(side, side.linked_before(i), side.linked_after(i))
    if side.flow.heavy[i]:
        return [
            p for p in found if side.other.flow.is_kernel(p) or side.other.flow.category(p) not in _SIMPLE
        ]
    return found


def _producing_host(side: Side, i: int) -> list[int]:
    flow, other = side.flow, side.other.flow
    if flow.heavy[i] or any(flow.heavy[p] and not side.partners[p] for p in flow.up[i]):
        return []
    producers = [p for p in side.counterparts(side.linked_before(i)) if other.part[p] is not Part.PORT]
    if not producers:
        return []
    host = max(producers, key=lambda p: (other.depth[p], other.rank[p]))
    computes = flow.steps[i].computes
    if flow.is_kernel(i):
        return _split_off_from(side, i)
    if other.is_kernel(host):
        prepares_next = computes in (("pad",), ("concat",)) or len(flow.feeds[i]) > 1 + len(other.feeds[host])
        later = [p for p in side.counterparts(side.linked_after(i)) if other.is_kernel(p)][:1]
        spells = [set(computes) <= set(other.steps[p].computes) and not other.heavy[p] for p in later]
        spelt_later = any(spells) and set(computes).isdisjoint(other.steps[host].computes)
        return [] if prepares_next or spelt_later else [host]
    same_result = not set(flow.nodes[i].outputs).isdisjoint(other.nodes[host].outputs)
    if same_result and len(flow.up[i]) == 1 and other.category(host) == "other":
        return [host]
    if computes == ("clip",) and _clamps_by_quantizing(side.other, host):
        return [host]
    takes_more = other.category(host) not in _SIMPLE and other.steps[host].computes != ("clip",)
    feeds_attention = any(other.category(p) == "attention" for p in side.counterparts(side.linked_after(i)))
    return (
        [host]
        if takes_more and len(flow.up[i]) == 1 and not feeds_attention and side.other.left[host]
        else []
    )


def _split_off_from(side: Side, i: int) -> list[int]:
    """A kernel that matches nothing finishes the heavy work of the kernel before it."""
    if any(primitive.startswith("?") for primitive in side.flow.steps[i].computes):
        return []
    sources = side.counterparts(side.linked_before(i))
    return [p for p in sources if side.other.flow.heavy[p]]


def _consuming_hosts(side: Side, i: int) -> list[int]:
    flow, other = side.flow, side.other.flow
    if flow.heavy[i] or (flow.is_kernel(i) and flow.steps[i].computes != ("pad",)):
        return []
    computes, hosts = flow.steps[i].computes, []
    for consumer in side.linked_after(i):
        host = side.counterparts([consumer])[0]
        category = other.category(host)
        scales = computes == ("mul",) and len(flow.feeds[i]) == 1 and other.heavy[host]
        pads = computes == ("pad",) and category in ("conv", "pool")
        one_step = category == "activation" and len(other.steps[host].computes) == 1
        composite = category not in _SIMPLE and not one_step
        if other.is_kernel(host) and computes == ("concat",) and _written_in_place(side, host):
            side.reasons[i] = "written in place"
            return []
        if (
            other.is_kernel(host)
            or scales
            or pads
            or (composite and not side.is_source)
            or category == "attention"
        ):
            hosts.append(host)
    hosts.sort(key=other.rank.__getitem__)
    return hosts[:1] if hosts and other.is_kernel(hosts[0]) else hosts


def _written_in_place(side: Side, reader: int) -> bool:
    """Whether the kernel reads a tensor that several others write, which is a concatenation for free."""
    flow = side.other.flow
    while len(flow.feeds[reader]) == 1 and flow.part[flow.feeds[reader][0][0]] is Part.ADDED:
        reader = flow.feeds[reader][0][0]
    names = [name for _, name in flow.feeds[reader]]
    return any(len({p for p, n in flow.feeds[reader] if n == name}) > 1 for name in names[:8])


def _clamps_by_quantizing(side: Side, host: int) -> bool:
    flow = side.flow
    narrow = any(map(is_quantized, flow.graph.outputs_of(flow.nodes[host])))
    return narrow or any(flow.part[c] is Part.QUANTIZE for c in flow.consumers[host])
