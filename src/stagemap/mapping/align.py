"""The algorithm from end to end: anchor, align, check that the models are related, grow, explain."""

from __future__ import annotations

from stagemap.ir.graph import Graph
from stagemap.mapping import (
    anchors,
    aside,
    grow,
    lines,
    lowered,
    quantizers,
    reasons,
    regions,
    variants,
    views,
)
from stagemap.mapping.chains import match_views
from stagemap.mapping.citations import anchor_citations
from stagemap.mapping.flow import Flow, Part
from stagemap.mapping.kinship import related
from stagemap.mapping.links import Alignment, Link
from stagemap.mapping.pairing import Pairing
from stagemap.mapping.spread import spread


def align(source: Graph, target: Graph) -> Alignment:
    if _same_graph(source, target):
        return Alignment([Link(i, i, "name", "matched") for i in range(len(source.nodes))])
    if len(variants.numbers(target)) > 1 and len(variants.numbers(source)) == 1:
        return variants.align_each(source, target, align)
    pairing = Pairing(Flow(source), Flow(target))
    anchor_citations(pairing)
    anchors.anchor_names(pairing)
    anchors.anchor_weights(pairing)
    anchors.anchor_scopes(pairing)
    anchors.anchor_ports(pairing)
    lowered.link_rescaling(pairing)
    lowered.reserve_scales(pairing)
    spread(pairing)
    grow.share_twins(pairing, Part.COMPUTE)
    if lowered.respell(pairing):
        spread(pairing)
    if lowered.extend_cut_names(pairing):
        spread(pairing)
    lowered.restore_order(pairing)
    for link in pairing.postponed:
        pairing.link(*link[:4])
    if not related(pairing):
        return Alignment(warnings=[_unrelated(source, target)])
    _place_computing_nodes(pairing)
    _place_other_nodes(pairing)

    a, b = pairing.sides
    links = [link for (i, j), link in pairing.links.items() if i < a.flow.count and j < b.flow.count]
    removed, inserted = ({i: why for i, why in s.reasons.items() if not s.partners[i]} for s in (a, b))
    return Alignment(sorted(links), removed, inserted, pairing.warnings)


def _place_computing_nodes(pairing: Pairing) -> None:
    grow.join_calls(pairing)
    lines.match_by_scope(pairing, Part.COMPUTE)
    lines.match_by_line(pairing)
    regions.fill_gaps(pairing)
    grow.fold(pairing)
    regions.fill_spans(pairing)
    regions.fill_gaps(pairing)

    grow.grow(pairing)


def _place_other_nodes(pairing: Pairing) -> None:
    match_views(pairing)
    grow.share_twins(pairing, Part.VIEW, Part.QUANTIZE)
    grow.join_calls(pairing)
    lines.match_by_scope(pairing, Part.VIEW, Part.NOOP, Part.ASIDE)
    grow.join_calls(pairing)
    views.place_views(pairing)
    grow.share_merged(pairing)
    quantizers.place_quantizers(pairing)
    aside.match_operands(pairing)
    quantizers.place_weight_quantizers(pairing)
    lowered.link_tables(pairing)
    lowered.link_padding(pairing)
    reasons.place_added(pairing)
    reasons.explain(pairing)


def _unrelated(source: Graph, target: Graph) -> str:
    a, b = source.file.name, target.file.name
    files = f"The two files called {a}" if a == b else f"{a} and {b}"
    return (
        f"{files} do not look like stages of one model, so their nodes are left unlinked. "
        "Check that these are the right files, or set `parents`."
    )


def _same_graph(a: Graph, b: Graph) -> bool:
    """Whether the nodes and their wiring are equal, whatever their attributes and weights."""
    if a.format != b.format or len(a.nodes) != len(b.nodes):
        return False
    return all(
        (x.name, x.op, x.inputs, x.outputs) == (y.name, y.op, y.inputs, y.outputs)
        for x, y in zip(a.nodes, b.nodes, strict=True)
    )
