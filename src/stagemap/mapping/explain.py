"""Why two nodes are linked, or are not. This is for developers: it maps the two graphs again."""

from __future__ import annotations

from stagemap.ir.graph import Graph
from stagemap.mapping.matching.scoring import score
from stagemap.mapping.pipeline import Dialects, Runner
from stagemap.mapping.probability import FLOOR, probabilities
from stagemap.mapping.rule import Refusal
from stagemap.mapping.state import Made, Side


def explain(source: Graph, target: Graph, i: int, j: int, dialects: Dialects) -> str:
    runner = Runner(source, target, dialects)
    related = runner.run_phases()
    state = runner.state
    if not related:
        return "Not linked: too little has aligned for the graphs to be stages of one model."
    refusals = [f"{name} refused: {reason}." for name, reason in runner.refusals.get((i, j), {}).items()]
    if made := state.links.get((i, j)):
        chance = probabilities(state)[i, j]
        start = "Linked" if chance >= FLOOR else "Not linked, as it is too unlikely. It was proposed"
        return "\n".join([f"{start} {_how(made)}, with a probability of {chance:.2f}.", *refusals])
    lines = ["Not linked.", *refusals]
    if (i, j) not in runner.refusals and isinstance(verdict := score(state, i, j), Refusal):
        lines.append(f"No rule proposed it, and the search would now refuse: {verdict.reason}.")
    for side, node in ((state.a, i), (state.b, j)):
        lines += _fate(side, node, state.links)
    lines += [f"{name} did not run: it needs {need.value}." for name, need in runner.skipped.items()]
    return "\n".join(lines)


def _fate(side: Side, node: int, links: dict[tuple[int, int], Made]) -> list[str]:
    name, others = side.flow.nodes[node].name, side.other.flow.nodes
    if not side.partners[node]:
        return [f"{name} has no link ({side.reasons.get(node, 'unknown')})."]
    return [
        f"{name} went to {others[p].name} {_how(links[(node, p) if side.is_source else (p, node)])}."
        for p in side.partners[node]
    ]


def _how(made: Made) -> str:
    features = "".join(f", {name} {value:.3g}" for name, value in made.features.items())
    return f"by {made.rule} ({made.evidence}, {made.confidence}{features})"
