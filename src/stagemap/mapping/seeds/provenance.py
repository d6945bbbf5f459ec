"""Seeds from the source names that a node cites or spells, once those prove to be this source's."""

from __future__ import annotations

from stagemap.ir import ops
from stagemap.mapping.dataflow.graph import HUB, Dataflow
from stagemap.mapping.dataflow.roles import Role, overlap
from stagemap.mapping.links import grouped
from stagemap.mapping.rule import Candidate, Needs, Proposals, Refusal, rule
from stagemap.mapping.seeds.lookup import Names, plain
from stagemap.mapping.state import State

_COMPILED = 3  # Graph.level
_DOUBTFUL = 0.3  # the share of named heavy nodes whose sizes may disagree before no name is believed
_FEWEST_COMMON = 0.2  # names that two builds must both give, for each heavy layer; fewer are chance
_FEWEST_NAMED = 4  # heavy layers, for their unknown names to be worth a warning
_MOST_SHARERS = 8  # layers that may cite one name before it says nothing about which goes with which

Pairs = list[tuple[int, int]]


@rule()
def cited_names(state: State) -> Proposals:
    """Link a node to the source nodes that its compiler recorded for it, or that its name spells.

    Conv "conv1" -> Relu "relu"   ->   a layer that cites conv1 and relu, or is called "conv1 + relu"
    """
    a, b = state.a.flow, state.b.flow
    if _are_builds(a, b) or not any(node.hints.cites or node.hints.mentions for node in b.nodes):
        return
    index, names = a.graph.index, Names(a)
    cited = {name for node in b.nodes for name in node.hints.cites}
    recorded = _recorded(a, b)
    # A compiler cites the file that it read. If that was an export, the program has other names.
    if a.graph.level == 0 and b.graph.level > 0 and 2 * len(cited & index.keys()) < len(cited):
        cited, recorded = set(), []
    found = len(cited & index.keys())
    # Where the record is of another file, a layer's own name counts as much as it would without one.
    uncited = [j for j, node in enumerate(b.nodes) if not (cited and node.hints.cites) or found < len(cited)]
    spelt = [pair for j in uncited for pair in _spelt(state, names, j)]
    if found < len(cited):
        state.warnings.append(
            f"Only {found} of {len(cited)} node names that {b.graph.file.name} cites exist in "
            f"{a.graph.file.name}, so it was made from another file. The rest is matched by structure. "
            "For exact links, pass the very file that the compiler read."
        )
    elif not cited and 0 < a.graph.level < b.graph.level == _COMPILED:  # an optimiser makes up names freely
        heavy = ((j, node.hints) for j, node in enumerate(b.nodes) if b.heavy[j] and node.hints.mentions)
        named = {j for j, hints in heavy if a.graph.tensors.keys().isdisjoint(hints.yields)}
        if 2 * (known := len(named & {j for _, j in spelt})) < len(named) >= _FEWEST_NAMED:
            state.warnings.append(
                f"Only {known} of {len(named)} convolutions and products in {b.graph.file.name} are named "
                f"after nodes of {a.graph.file.name}, so it was made from another file, and is matched by "
                "structure. For surer links, pass the very file that the compiler read."
            )
    if found < len(cited) and not _cites_most_work(state, recorded):
        yield from (Refusal(i, j, "the names are those of another model") for i, j in recorded)
        recorded = []
    # Q/DQ nodes that this source lacks leave no gap in the record of its own nodes.
    missing = {n for n in cited - index.keys() if ops.category((b.dialect.cited(n)[0] or "",)) != "quantize"}
    for j, node in enumerate(b.nodes) if found < len(cited) else ():
        state.b.recorded[j] &= bool(recorded) and missing.isdisjoint(node.hints.cites)
    if not _believable(state, recorded + spelt):
        state.b.recorded = [False] * len(b.order)
        yield from (Refusal(i, j, "the names are those of another model") for i, j in recorded + spelt)
        return
    for i, j in recorded:
        if found == len(cited):
            yield Candidate(i, j, "metadata", "recorded")
        elif _fit(state, i, j) >= 0:
            yield Candidate(i, j, "metadata", "matched")
        else:
            yield Refusal(i, j, "in this export the name belongs to a node of other sizes")
    for i, _ in recorded if b.dialect.provenance != "partial" else ():
        if state.a.partners[i]:
            state.a.unclaimed[i] = ()  # the record of where it went is complete
    yield from (Candidate(i, j, "name", "matched") for i, j in spelt)


@rule()
def names_cited_by_both(state: State) -> Proposals:
    """Link two builds of one absent source through the names of that source.

    "conv1 + relu"   ->   "conv1", "relu"
    """
    a, b = state.a.flow, state.b.flow
    for i, j in _named_by_both(state):
        if a.nodes[i].hints.cites and b.nodes[j].hints.cites:
            yield Candidate(i, j, "metadata", "recorded")
        elif not _share_only_residual(a, i, b, j) and _fit(state, i, j) >= 0:
            yield Candidate(i, j, "name", "matched")


@rule(Needs.EDGES)
def shared_residuals(state: State) -> Proposals:
    """Link the layers of two builds that hold one residual addition in different branches.

        "conv2 + add", "shortcut"   ->   "conv2", "shortcut + add"

    These links are right, but they come after the search: as seeds they would pair the wrong branches.
    """
    for i, j in _named_by_both(state):
        if _share_only_residual(state.a.flow, i, state.b.flow, j):
            yield Candidate(i, j, "name", "matched")


def _recorded(a: Dataflow, b: Dataflow) -> Pairs:
    """Several source nodes may bear one name. They go in order with as many citations, or else with none."""
    bearers: dict[str, list[int]] = {}
    for i, node in enumerate(a.nodes):
        name, _, number = node.name.rpartition("#")
        bearers.setdefault(name if number.isdecimal() and name in a.graph.index else node.name, []).append(i)
    citing = grouped((name, j) for j, node in enumerate(b.nodes) for name in node.hints.cites)
    pairs: Pairs = []
    for name, layers in citing.items():
        sources = bearers.get(name) or ([a.graph.index[name]] if name in a.graph.index else [])
        if len(sources) == 1:
            pairs += [(sources[0], j) for j in layers]
        elif len(sources) == len(layers):
            pairs += zip(sources, layers, strict=True)
    return sorted(pairs, key=lambda pair: pair[1])


def _cites_most_work(state: State, recorded: Pairs) -> bool:
    """Whether a record that also cites unknown names is still about this source.

    The file that the compiler read may have had more nodes, as a quantised copy of this one has. Then
    most layers that cite anything still cite a node that is here, and that does their kind of work.
    """
    a, b = state.a.flow, state.b.flow
    citing = {j for j, node in enumerate(b.nodes) if node.hints.cites and b.role[j] is Role.COMPUTE}
    return 2 * len(citing & {j for i, j in recorded if a.heavy[i] or not b.heavy[j]}) >= len(citing)


def _are_builds(a: Dataflow, b: Dataflow) -> bool:
    """Whether neither is the other's source, because a compiler made both."""
    return a.graph.level == b.graph.level and any(n.hints.cites or n.hints.kernel for n in a.nodes)


def _named_by_both(state: State) -> Pairs:
    a, b = state.a.flow, state.b.flow
    if not _are_builds(a, b):
        return []
    ours, theirs = _by_source_name(a), _by_source_name(b)
    pairs: dict[tuple[int, int], None] = {}
    for name, nodes in ours.items():
        others = theirs.get(name, [])
        if len(nodes) == len(others):
            pairs.update(dict.fromkeys(zip(nodes, others, strict=True)))
        elif len(nodes) <= _MOST_SHARERS and len(others) <= _MOST_SHARERS:
            pairs.update(dict.fromkeys((i, j) for i in nodes for j in others))
    enough = len(pairs) >= _FEWEST_COMMON * min(sum(a.heavy), sum(b.heavy))
    return list(pairs) if enough and _believable(state, list(pairs)) else []


def _spelt(state: State, names: Names, j: int) -> Pairs:
    pairs = []
    for spellings in state.b.flow.nodes[j].hints.mentions:
        if candidates := names.find(spellings):
            pairs.append((max(candidates, key=lambda i: min(_fit(state, i, j), 0)), j))
        elif 0 < len(users := names.find_by_weight(spellings)) <= HUB:  # a weight with more says nothing
            ours, theirs = state.a.flow.steps, state.b.flow.steps[j].computes
            alike = [i for i in users if overlap(ours[i].computes, theirs)[0] and _fit(state, i, j) >= 0]
            pairs += [(alike[0], j)] if len(alike) == 1 else []
    return pairs


def _share_only_residual(a: Dataflow, i: int, b: Dataflow, j: int) -> bool:
    """Whether two builds have fused one addition into the convolutions of different branches."""
    ours, theirs = a.operands(i), b.operands(j)
    if not (ours and theirs and len(ours) < len(a.up[i]) and len(theirs) < len(b.up[j])):
        return False
    return (a.depth[ours[0]] + 1 == a.depth[i]) != (b.depth[theirs[0]] + 1 == b.depth[j])


def _by_source_name(flow: Dataflow) -> dict[tuple[int, str], list[int]]:
    found: dict[tuple[int, str], list[int]] = {}
    for i, node in enumerate(flow.nodes):
        spelt = [spellings[0] for spellings in node.hints.mentions]
        spelt += [name for end in node.hints.spans or () for name in end]
        given = [name for name in node.hints.cites or spelt if not flow.dialect.is_generated(name)]
        for name in dict.fromkeys(map(plain, given)) if flow.role[i] is not Role.INSERTED else ():
            found.setdefault((node.hints.variant, name), []).append(i)
    return found


def _fit(state: State, i: int, j: int) -> int:
    """For a heavy source: 1 if the target's sizes bear the link out, -1 if they speak against it."""
    a, b = state.a.flow, state.b.flow
    if not (a.heavy[i] and b.heavy[j]):
        return 0
    if weights := state.features.weight_sizes(i, j):
        return weights
    shapes = state.features.output_shapes(i, j)
    alone = len(b.nodes[j].hints.cites or b.nodes[j].hints.mentions) == 1
    return 1 if shapes > 0 else -1 if shapes == -1 and alone else 0


def _believable(state: State, pairs: Pairs) -> bool:
    fits = [_fit(state, i, j) for i, j in pairs]
    return fits.count(-1) <= _DOUBTFUL * (fits.count(1) + fits.count(-1))
