"""Placing the Quantize and Dequantize nodes that a compiler has fused away."""

from __future__ import annotations

from stagemap.ir import ops
from stagemap.mapping.dataflow.graph import HUB, Dataflow, is_quantized
from stagemap.mapping.dataflow.roles import UNLISTED, Role
from stagemap.mapping.rule import Needs, Proposals, rule
from stagemap.mapping.state import Side, State

_COMMUTING = (("maxpool",), ("concat",), ("resize",))  # they only pick values
_LOOK_BACK = 8  # nodes above a Quantize that may tell which operand it is


@rule(Needs.EDGES)
def integer_results(state: State) -> Proposals:
    """What turns an integer result back into floats belongs to the operator that became integer.

    MatMul   ->   DynamicQuantize -> MatMulInteger -> Cast -> Mul(scales)
    Gather(table)   ->   Gather(integer table) -> DQ
    """
    b, flow = state.b, state.b.flow
    for j in b.unlinked(Role.QUANTIZE, Role.STATIC) if not flow.compiled else ():
        if flow.steps[j].after != ("dequantize",):
            continue
        node, writers = flow.nodes[j], flow.graph.writers
        chain, above = [j], [w for name in node.inputs for w in writers.get(name, ())]
        for w in above:
            if flow.steps[w].after in (("cast",), ("dequantize",)) and not b.partners[w]:
                chain.append(w)
                above += writers.get(flow.nodes[w].inputs[0], ()) if flow.steps[w].after == ("cast",) else ()
            elif b.partners[w] and (
                (len(chain) > 1 and flow.heavy[w]) or flow.steps[w].computes == ("gather",)
            ):
                sources = [i for i in b.partners[w] if state.a.flow.steps[i].computes]
                scales = [s for s in above if s not in chain and flow.steps[s].after == ("dequantize",)]
                for member in (*chain, *scales):
                    yield from b.pair(member, sources, "quantized", "matched")
                break


@rule(Needs.KERNELS)
def hoisted_quantizers(state: State) -> Proposals:
    """A compiler moves a Quantize up past a pooling or a concatenation, so that those move less data.

    Conv -> MaxPool -> Q   ->   kernel(conv, Q) -> kernel(maxpool)
    """
    a, flow, target = state.a, state.a.flow, state.b.flow
    for i in flow.order:
        if flow.role[i] is not Role.QUANTIZE or "quantize" not in flow.steps[i].after:
            continue
        if any(state.b.recorded[j] for j in a.hosts([i, *flow.up[i]])):
            continue
        if any(target.nodes[j].name == flow.nodes[i].name for j in a.partners[i]):
            continue  # it is a layer of its own, where it stood
        hosts, passed, pending = [], False, [(p, True) for p, _ in flow.feeds[i]]
        for p, alone in pending:
            # Copies of one Quantize that meet at a tensor become one, unless some are layers of their own.
            alone = alone and (len(flow.consumers[p]) == 1 or (not a.partners[i] and _only_feeds(flow, p, i)))
            kernels = [j for j in a.hosts([p]) if target.role[j] is not Role.INSERTED]
            converts = bool(kernels) and _may_convert(state, kernels[-1], alone)
            moves = flow.role[p] in (Role.VIEW, Role.NOOP)
            if moves or flow.steps[p].computes in _COMMUTING:
                concatenates = flow.steps[p].computes == ("concat",)
                spelt = bool(kernels) and _spells_quantize(target, kernels[-1])
                hosts += kernels[-1:] if spelt and not moves and _has_room(state, kernels[-1]) else []
                if (concatenates or moves or not spelt) and len(pending) < HUB:
                    passed = passed or not moves
                    pending += [(n, alone) for n, _ in flow.feeds[p]]
            elif converts and flow.role[p] is Role.COMPUTE:
                hosts.append(kernels[-1])
        for host in hosts if passed else ():
            unseen = target.graph.is_schedule and not _spells_quantize(target, host)
            yield from a.pair(i, [host], "quantized", habit=unseen)


def _only_feeds(flow: Dataflow, start: int, quantizer: int) -> bool:
    """Whether all that reads a node's result leads to this Quantize, and only picks values on the way."""
    readers = list(flow.consumers[start])
    for n in readers:
        if n == quantizer:
            continue
        picks = flow.role[n] in (Role.VIEW, Role.NOOP) or flow.steps[n].computes in _COMMUTING
        if not picks or len(readers) > HUB:
            return False
        readers += flow.consumers[n]
    return True


def _may_convert(state: State, j: int, alone: bool) -> bool:
    """Whether a kernel's result may be quantised. Without types, only if the quantiser alone reads it."""
    flow = state.b.flow
    if not flow.graph.is_schedule:
        return any(map(is_quantized, flow.graph.outputs_of(flow.nodes[j])))
    if _spells_quantize(flow, j):
        return _has_room(state, j)
    return alone and not flow.nodes[j].hints.invented_tensors


def _has_room(state: State, j: int) -> bool:
    """Whether a step spells more quantisations than it has. Of two equal ones, a compiler keeps one."""
    a, b = state.a.flow, state.b.flow
    held = sum(a.role[i] is Role.QUANTIZE and "quantize" in a.steps[i].after for i in state.b.partners[j])
    spelt = b.steps[j].listed
    return not b.graph.is_schedule or UNLISTED in spelt or held < spelt.count("quantize")


@rule(Needs.EDGES)
def activation_quantizers(state: State) -> Proposals:
    """A Quantize is done at the end of the layer before it, and a Dequantize in each layer that reads it.

    Conv -> Q -> DQ -> Conv   ->   kernel(conv, Q) -> kernel(DQ, conv)
    """
    for side in state.sides:
        flow, other = side.flow, side.other.flow
        for i in side.unlinked(Role.QUANTIZE):
            if flow.is_kernel(i):
                continue
            before, after = side.linked_before(i), side.linked_after(i)
            readers = [p for n in after for p in reading_hosts(side, n) if p < other.count]
            if "quantize" in flow.steps[i].after:
                hosts = _quantizing_hosts(side, before, after, readers)
                if not any(other.category(p) == "attention" for p in side.enclosing(before, after)):
                    hosts = [_converting_kernel(side, i, host, host in readers) for host in hosts]
            else:
                hosts = readers or side.hosts(before)[-1:]
            yield from side.pair(i, [p for p in hosts if _can_hold_quantizer(side.other, p)], "quantized")


def _can_hold_quantizer(side: Side, host: int) -> bool:
    node, graph = side.flow.nodes[host], side.flow.graph
    return node.hints.kernel or any(map(is_quantized, (*graph.inputs_of(node), *graph.outputs_of(node))))


def reading_hosts(side: Side, consumer: int) -> list[int]:
    """Where a consumer's work begins, or all of it for a product, whose scaling comes last."""
    partners = side.counterparts([consumer])
    if not side.flow.heavy[consumer]:
        return partners[:1]
    other = side.other.flow
    if side.flow.category(consumer) == "conv" and other.compiled:  # it scales its own result
        return [p for p in partners if p == partners[0] or other.heavy[p]]
    return [p for p in partners if p == partners[0] or other.steps[p].ordered[:1] != ("add",)]


def _quantizing_hosts(side: Side, before: list[int], after: list[int], readers: list[int]) -> list[int]:
    other = side.other
    flow = other.flow
    earlier = side.hosts(before)[-1:]
    if inside := side.enclosing(before, after):
        return inside
    for host in earlier:
        outputs = flow.graph.outputs_of(flow.nodes[host])
        spells = "quantize" in flow.steps[host].after or UNLISTED in flow.steps[host].computes
        # The compiler may have moved it up, past a layer that works as well on integers.
        moved = [p for p, _ in flow.feeds[host] if flow.role[p] is Role.QUANTIZE and not other.partners[p]]
        own = [p for p in flow.consumers[host] if flow.role[p] is Role.QUANTIZE and not other.partners[p]]
        if own or (moved and not flow.heavy[host]):
            return (own or moved)[:1]
        if spells or not outputs or any(map(is_quantized, outputs)):
            return earlier
    for reader in readers:
        for p, _ in flow.feeds[reader]:
            if "quantize" in flow.steps[p].before and not other.partners[p]:
                return [p]
    return readers[:1] or earlier


def _converting_kernel(side: Side, i: int, host: int, is_reader: bool) -> int:
    """The host, unless its input is quantised already: then the kernel upstream that quantised it."""
    flow = side.other.flow
    if not flow.is_kernel(host) or _spells_quantize(flow, host) or not (is_reader or flow.bypassed(host)):
        return host
    paths = []
    for producer, tensor in flow.feeds[host]:
        path = [producer]
        while _passes_integers(flow, path[-1]):
            path.append(flow.feeds[path[-1]][0][0])
        if is_quantized(flow.graph.tensors[tensor]) and flow.is_kernel(path[-1]):
            paths.append(path)
    for _ in range(_LOOK_BACK):
        if not side.flow.feeds[i]:
            break
        i = side.flow.feeds[i][0][0]
        for path in paths:
            if not set(path).isdisjoint(side.partners[i]):
                return path[-1]
    return host


def _spells_quantize(flow: Dataflow, j: int) -> bool:
    steps = flow.steps[j]
    return "quantize" in (*steps.before, *steps.after) or UNLISTED in steps.computes


def _passes_integers(flow: Dataflow, j: int) -> bool:
    if not flow.bypassed(j) or not flow.feeds[j] or _spells_quantize(flow, j):
        return False
    return is_quantized(flow.graph.tensors[flow.feeds[j][0][1]])


@rule()
def weight_quantizers(state: State) -> Proposals:
    """The Quantize and Dequantize of a weight go where the weight's user went.

    Conv(x, DQ(Q(w)))   ->   kernel(conv)
    """
    for side in state.sides:
        flow, other = side.flow, side.other
        for i in reversed(list(side.unlinked(Role.STATIC))):
            if ops.QUANTIZING.isdisjoint(flow.steps[i].after):
                continue
            users = _linked_users(side, i)
            hosts = [
                p
                for n in users
                for p in (side.partners[n] if flow.role[n] is Role.STATIC else reading_hosts(side, n))
                if p < other.flow.count and _can_hold_quantizer(other, p)
            ]
            heavy = [p for p in hosts if other.flow.heavy[p] and "quantize" in flow.steps[i].after]
            yield from side.pair(i, heavy or hosts, "quantized")


def _linked_users(side: Side, node: int) -> list[int]:
    graph, found, pending = side.flow.graph, [], [node]
    for i in pending:
        for user in (r for name in graph.nodes[i].outputs for r in graph.readers.get(name, ())):
            if side.partners[user]:
                found.append(user)
            elif side.flow.role[user] is Role.STATIC and len(pending) < 4:
                pending.append(user)
    return found
