"""Anchors from the source names that a node cites or spells, once those prove to be this source's."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property

from stagemap.mapping.flow import Flow, Part
from stagemap.mapping.links import Confidence, Link
from stagemap.mapping.pairing import Pairing
from stagemap.mapping.steps import overlap

_DOUBTFUL = 0.3  # the share of heavy anchors that may look wrong before the names count as another model's
_FEWEST_COMMON = 0.2  # names that two builds must both give, for each heavy layer; fewer are chance
_MOST_SHARERS = 8  # layers that may cite one name before it says nothing about which goes with which


class Names:
    """Looks up the nodes of a graph by name, also after a compiler has rewritten the punctuation."""

    def __init__(self, flow: Flow) -> None:
        self._exact = flow.graph.index
        self._flow = flow
        self._loose: dict[str, int | None] | None = None

    @cached_property
    def _by_weight(self) -> dict[str, list[int]]:
        flow = self._flow
        users: dict[str, list[int]] = {}
        for i in flow.order:
            for tensor in flow.weights[i] if flow.part[i] is Part.COMPUTE else ():
                users.setdefault(_plain(tensor.label or tensor.name), []).append(i)
        return users

    def find_by_weight(self, spellings: Iterable[str]) -> list[int]:
        """The computing nodes that use a weight of such a name."""
        return [i for name in spellings for i in self._by_weight.get(_plain(name), ())]

    def find(self, spellings: Iterable[str]) -> list[int]:
        """The nodes that these spellings may mean, likeliest first."""
        spellings = list(spellings)
        found = [self._exact[name] for name in spellings if name in self._exact]
        if found:
            return found
        if self._loose is None:
            self._loose = {}
            for name, i in self._exact.items():
                key = _plain(name)
                self._loose[key] = None if key in self._loose else i
        return [near for name in spellings if (near := self._loose.get(_plain(name))) is not None]


def anchor_citations(pairing: Pairing) -> None:
    a, b = pairing.a.flow, pairing.b.flow
    if not any(node.hints.cites or node.hints.mentions for node in b.nodes):
        return
    if a.graph.level == b.graph.level and any(n.hints.cites or n.hints.kernel for n in a.nodes):
        _anchor_siblings(pairing)
        return
    index, names = a.graph.index, Names(a)
    cited = {name for node in b.nodes for name in node.hints.cites}
    recorded = [(index[n], j) for j, node in enumerate(b.nodes) for n in node.hints.cites if n in index]
    # An engine cites the file that it was built from, which a framework's program is not.
    if a.graph.level == 0 and b.graph.level > 0 and 2 * len(cited & index.keys()) < len(cited):
        cited, recorded = set(), []
    uncited = [j for j, node in enumerate(b.nodes) if not (cited and node.hints.cites)]
    spelt = [pair for j in uncited for pair in _spelt(pairing, names, j)]

    found = len(cited & index.keys())
    if found < len(cited):
        pairing.warnings.append(
            f"Only {found} of {len(cited)} node names that {b.graph.file.name} cites exist in "
            f"{a.graph.file.name}, so it was made from another file. The rest is matched by structure. "
            "For exact links, pass the very file that the compiler read."
        )
    if not _believable(pairing, recorded + spelt) or 2 * found < len(cited):
        return
    if found < len(cited):
        # In another export of the model, a name may have passed to another node.
        _link(pairing, [pair for pair in recorded if _fit(pairing, *pair) >= 0], "metadata", "matched")
    else:
        _link(pairing, recorded, "metadata", "recorded")
    for i, _ in recorded:
        if pairing.a.partners[i]:
            pairing.a.left[i] = ()  # the record of where it went is complete
    _link(pairing, spelt, "name", "matched")


def _spelt(pairing: Pairing, names: Names, j: int) -> list[tuple[int, int]]:
    pairs = []
    for spellings in pairing.b.flow.nodes[j].hints.mentions:
        if candidates := names.find(spellings):
            pairs.append((max(candidates, key=lambda i: min(_fit(pairing, i, j), 0)), j))
        elif users := names.find_by_weight(spellings):
            ours, theirs = pairing.a.flow.steps, pairing.b.flow.steps[j].computes
            alike = [i for i in users if overlap(ours[i].computes, theirs)[0] and _fit(pairing, i, j) >= 0]
            pairs += [(alike[0], j)] if len(alike) == 1 else []
    return pairs


def _anchor_siblings(pairing: Pairing) -> None:
    """Link two things made from one absent source, through the names of that source which both give."""
    ours, theirs = (_by_source_name(side.flow) for side in pairing.sides)
    a, b = pairing.a.flow, pairing.b.flow
    pairs: dict[tuple[int, int], None] = {}
    for name, nodes in ours.items():
        others = theirs.get(name, [])
        if len(nodes) == len(others):
            pairs.update(dict.fromkeys(zip(nodes, others, strict=True)))
        elif len(nodes) <= _MOST_SHARERS and len(others) <= _MOST_SHARERS:
            pairs.update(dict.fromkeys((i, j) for i in nodes for j in others))
    if len(pairs) >= _FEWEST_COMMON * min(sum(a.heavy), sum(b.heavy)) and _believable(pairing, list(pairs)):
        for i, j in pairs:
            if a.nodes[i].hints.cites and b.nodes[j].hints.cites:
                pairing.link(i, j, "metadata", "recorded")
            elif _share_only_residual(a, i, b, j):
                pairing.postponed.append(Link(i, j, "name", "matched"))
            elif _fit(pairing, i, j) >= 0:
                pairing.link(i, j, "name", "matched")


def _share_only_residual(a: Flow, i: int, b: Flow, j: int) -> bool:
    """Whether two builds have fused one addition into the convolutions of different branches."""
    ours, theirs = a.operands(i), b.operands(j)
    if not (ours and theirs and len(ours) < len(a.up[i]) and len(theirs) < len(b.up[j])):
        return False
    return (a.depth[ours[0]] + 1 == a.depth[i]) != (b.depth[theirs[0]] + 1 == b.depth[j])


def _by_source_name(flow: Flow) -> dict[tuple[int, str], list[int]]:
    found: dict[tuple[int, str], list[int]] = {}
    for i, node in enumerate(flow.nodes):
        spelt = [spellings[0] for spellings in node.hints.mentions]
        spelt += [name for end in node.hints.spans or () for name in end]
        for name in dict.fromkeys(map(_plain, node.hints.cites or spelt)):
            # What the compiler names by itself is numbered anew in each build.
            if flow.part[i] is not Part.ADDED and not name.startswith(("_unnamed_layer", "onnxtrt_")):
                found.setdefault((node.hints.variant, name), []).append(i)
    return found


def _fit(pairing: Pairing, i: int, j: int) -> int:
    """For a heavy source: 1 if the target's sizes bear the link out, -1 if they speak against it."""
    a, b = pairing.a.flow, pairing.b.flow
    if not (a.heavy[i] and b.heavy[j]):
        return 0
    if weights := pairing.likeness.weight_sizes(i, j):
        return weights
    shapes = pairing.likeness.output_shapes(i, j)
    alone = len(b.nodes[j].hints.cites or b.nodes[j].hints.mentions) == 1
    return 1 if shapes > 0 else -1 if shapes == -1 and alone else 0


def _believable(pairing: Pairing, pairs: list[tuple[int, int]]) -> bool:
    fits = [_fit(pairing, i, j) for i, j in pairs]
    return fits.count(-1) <= _DOUBTFUL * (fits.count(1) + fits.count(-1))


def _link(pairing: Pairing, pairs: list[tuple[int, int]], evidence: str, confidence: Confidence) -> None:
    for i, j in pairs:
        pairing.link(i, j, evidence, confidence)


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "_", name.lower())
