"""Anchors from what both graphs carry by themselves: names, weights, scopes, inputs and outputs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable

from stagemap.ir import ops
from stagemap.ir.graph import Tensor, element_count
from stagemap.mapping.flow import Flow, Part
from stagemap.mapping.pairing import Pairing, Side
from stagemap.mapping.steps import overlap

_DRIFT = 0.1  # the share of equal names that may be provably wrong before none is believed
_SMALLEST_WEIGHT = 4  # elements; smaller constants recur by chance


def anchor_ports(pairing: Pairing) -> None:
    """Pair inputs with inputs and outputs with outputs: by name, then in order among those of one shape."""
    a, b = pairing.a.flow, pairing.b.flow
    for ports_a, names_a, ports_b, names_b in (
        (a.input_ports, a.graph.inputs, b.input_ports, b.graph.inputs),
        (a.output_ports, a.graph.outputs, b.output_ports, b.graph.outputs),
    ):
        by_name = dict(zip(names_b, ports_b, strict=True))
        for i, name in zip(ports_a, names_a, strict=True):
            if name in by_name:
                pairing.link(i, by_name[name], "name", "matched")
        free = [j for j in ports_b if not pairing.b.partners[j]]
        for i in ports_a:
            if free and not pairing.a.partners[i]:
                j = max(free[:16], key=lambda j: pairing.likeness.same_shape(a.shape[i], b.shape[j]))
                free.remove(j)
                pairing.link(i, j, "structure", "matched")


def anchor_names(pairing: Pairing) -> None:
    """Link the nodes that an edit of the file left alone. Two exports may give a name to different nodes."""
    a, b, likeness = pairing.a.flow, pairing.b.flow, pairing.likeness
    if a.graph.format != b.graph.format:
        return
    sound, wrong = [], 0
    for j, node in enumerate(b.nodes):
        i = a.graph.index.get(node.name)
        if i is None or pairing.b.partners[j] or (pairing.a.partners[i] and not pairing.a.left[i]):
            continue
        old = a.nodes[i]
        if old.op != node.op and not (a.heavy[i] and b.heavy[j]):
            continue
        resized = a.heavy[i] and b.heavy[j] and likeness.weight_sizes(i, j) < 0
        if resized or likeness.scopes(i, j) < 0 or likeness.weights(i, j) < 0:
            wrong += 1
        elif likeness.shapes(a.shape[i], b.shape[j]) == -1 and a.part[i] is not Part.ASIDE:
            continue  # perhaps an edit upstream; the spread will tell
        elif _same_wiring(a, i, b, j):
            sound.append((i, j))
    if wrong <= _DRIFT * len(sound):
        for i, j in sound:
            pairing.link(i, j, "name", "matched")


def _same_wiring(a: Flow, i: int, b: Flow, j: int) -> bool:
    """Whether more than the name agrees: a producer's name too, or for a constant, its tensor's."""
    if not a.feeds[i] or not b.feeds[j]:
        return a.nodes[i].outputs == b.nodes[j].outputs and a.level[i] == b.level[j]
    if a.feeds[i][0][1] == b.feeds[j][0][1]:
        return True
    ours = {a.nodes[p].name for p in a.up[i] if p < a.count}
    same_result = a.nodes[i].outputs == b.nodes[j].outputs and a.shape[i] == b.shape[j]
    fed_alike = any(p < b.count and b.nodes[p].name in ours for p in b.up[j])
    return same_result and fed_alike and a.input_shape(i) == b.input_shape(j)


def anchor_weights(pairing: Pairing) -> None:
    """Link the users of a weight that both graphs hold, known by its values or by its qualified name."""
    shared = pairing.likeness.shared_fingerprints

    def by_value(tensor: Tensor) -> Hashable:
        return tensor.fingerprint if tensor.fingerprint in shared else None

    _anchor_unique(pairing, lambda side, i: map(by_value, _telling_weights(side.flow, i)), "weights")

    prefixes = _weight_prefixes(pairing)

    def by_name(side: Side, i: int) -> Iterable[Hashable]:
        for tensor in _telling_weights(side.flow, i):
            name = (tensor.label or tensor.name).removeprefix(prefixes[side.is_source])
            if name.endswith((".weight", ".bias")):  # a numbered name means something else in each export
                yield name, element_count(tensor.shape)

    _anchor_unique(pairing, by_name, "weights")


def anchor_scopes(pairing: Pairing) -> None:
    """Link a convolution or a product to the only one that has its module on the other side."""
    modules = {True: pairing.likeness.modules_a, False: pairing.likeness.modules_b}

    def by_module(side: Side, i: int) -> Iterable[Hashable]:
        return [modules[side.is_source][i] or None] if side.flow.heavy[i] else []

    _anchor_unique(pairing, by_module, "scope")


def _anchor_unique(pairing: Pairing, keys: Callable[[Side, int], Iterable[Hashable]], evidence: str) -> None:
    """Link the nodes that hold a key, wherever each has only one holder to go with."""
    a, b = pairing.sides
    holders: dict[Hashable, tuple[list[int], list[int]]] = {}
    for n, side in enumerate(pairing.sides):
        for i in side.flow.order:
            if side.flow.part[i] is Part.COMPUTE:
                for key in dict.fromkeys(keys(side, i)):
                    if key is not None:
                        holders.setdefault(key, ([], []))[n].append(i)
    for ours, theirs in holders.values():
        if not theirs or len(ours) * len(theirs) > 16:
            continue
        pairs = [(i, j) for i in ours for j in theirs if _may_anchor(pairing, i, j)]
        for i, j in pairs:
            only = sum(x == i or y == j for x, y in pairs) == 1
            if only and overlap(a.left[i], b.left[j])[0] and pairing.likeness.weights(i, j) >= 0:
                pairing.link(i, j, evidence, "matched")


def _may_anchor(pairing: Pairing, i: int, j: int) -> bool:
    a, b = pairing.a.flow, pairing.b.flow
    shared = overlap(a.steps[i].computes, b.steps[j].computes)[0]
    if a.heavy[i] and b.heavy[j]:
        return not ops.HEAVY.isdisjoint(shared) and pairing.likeness.weight_sizes(i, j) >= 0
    return bool(shared)


def _telling_weights(flow: Flow, i: int) -> list[Tensor]:
    weights = flow.weights[i]
    return [t for t in weights if t.dtype != "int64" and (element_count(t.shape) or 0) >= _SMALLEST_WEIGHT]


def _weight_prefixes(pairing: Pairing) -> dict[bool, str]:
    """The wrapper modules that only one side's weights lie under, by whether the side is the source."""
    options = []
    for side in pairing.sides:
        tensors = side.flow.graph.tensors.values()
        names = sorted(n for t in tensors if (n := t.label or t.name).endswith(".weight"))
        middle = names[len(names) // 2].split(".") if names else []
        prefixes = ["".join(f"{part}." for part in middle[:depth]) for depth in range(min(len(middle), 4))]
        options.append({p: {name.removeprefix(p) for name in names} for p in prefixes} or {"": set()})
    ours, theirs = options
    best = max(((p, q) for p in ours for q in theirs), key=lambda pq: len(ours[pq[0]] & theirs[pq[1]]))
    return {True: best[0], False: best[1]}
