"""A compilation's artifacts as a stage, and that stage as a trace ran it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from stagemap.errors import StagemapError
from stagemap.formats import limits
from stagemap.formats.eager.reader import steps_of
from stagemap.formats.eager.steps import GAP
from stagemap.formats.format import Match
from stagemap.formats.inductor import breaks, compiled, kernels, replay, traced
from stagemap.formats.inductor.artifacts import CODE, Artifacts
from stagemap.formats.inductor.keys import BREAKS, EVENT, FROZEN, PROVENANCE, RECOMPILED
from stagemap.formats.reading import Reading
from stagemap.ir.file import File
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile


@dataclass
class Compilation:
    """What stays in `Graph.handle`, since only a trace tells which graphs run, and how often."""

    graphs: list[compiled.Compiled]


def read(artifacts: Artifacts, file: File) -> Reading:
    graphs = [compiled.parse(frame, texts) for frame, texts in artifacts.frames.items() if CODE in texts]
    if not any(each.calls for each in graphs):
        raise _nothing_compiled(artifacts, file)
    limits.check_nodes(sum(len(each.calls) + len(each.traced.nodes) for each in graphs), file.name)
    by_frame: dict[str, list[compiled.Compiled]] = {}
    for each in graphs:
        by_frame.setdefault(each.frame.partition("/")[0], []).append(each)

    facts: dict[str, Any] = {
        "producer": f"TorchInductor {artifacts.version or ''}".strip(),
        "version": artifacts.version,
        PROVENANCE: all(each.has_provenance for each in graphs if each.calls),
        FROZEN: any("_frozen_param" in texts.get(CODE, "") for texts in artifacts.frames.values()) or None,
        BREAKS: [each._asdict() for each in dict.fromkeys(map(breaks.parse, artifacts.breaks))] or None,
        RECOMPILED: {frame: len(each) for frame, each in by_frame.items() if each[1:]} or None,
    }
    facts = {key: value for key, value in facts.items() if value is not None}
    plan = [kernels.Invocation(each[-1]) for each in by_frame.values()]
    graph = kernels.build(plan, len(graphs) > 1, file, facts)
    graph.handle = Compilation(graphs)
    return Reading(graph, described=traced.as_stage(graphs, file))


def as_run(graph: Graph, profile: Profile) -> Graph:
    """The stage with a node for each step of the trace. With another build's trace, none has an event."""
    if not isinstance(graph.handle, Compilation):
        return _rejoined(graph, profile)
    graphs = graph.handle.graphs
    plan = replay.plan(graphs, steps_of(profile))
    if plan is None:
        return _without_events(graph)
    ran = kernels.build(plan, len(graphs) > 1, graph.file, graph.facts)
    return replace(ran, handle=graph.handle, profile=graph.profile)


def match(graph: Graph, profile: Profile) -> Match:
    """The rows of a trace, for the stage that `as_run` made of it."""
    nodes = {node.attributes[EVENT]: i for i, node in enumerate(graph.nodes) if EVENT in node.attributes}
    if nodes:  # a profile that was joined before goes by the nodes' names
        nodes = graph.index | nodes
    timed = {nodes[row.name]: row for row in profile.rows if row.name in nodes}
    # Where no kernel runs between two calls, the gap is only the wrapper's own Python.
    return Match(
        timed, [row for row in profile.rows if row.name not in nodes and not row.name.startswith(GAP)]
    )


def _rejoined(graph: Graph, profile: Profile) -> Graph:
    """A stage from a bundle has only its nodes, so the trace must have run just those, in their order."""
    steps = list(steps_of(profile).items())
    if not replay.same_calls(graph, steps):
        return _without_events(graph)
    nodes = [
        replace(node, attributes={**node.attributes, EVENT: row})
        for node, (row, _) in zip(graph.nodes, steps, strict=True)
    ]
    return replace(graph, nodes=nodes)


def _without_events(graph: Graph) -> Graph:
    nodes = [
        replace(node, attributes={key: value for key, value in node.attributes.items() if key != EVENT})
        for node in graph.nodes
    ]
    return replace(graph, nodes=nodes)


def _nothing_compiled(artifacts: Artifacts, file: File) -> StagemapError:
    cause = f" Dynamo gave up with: {breaks.parse(artifacts.breaks[0]).cause}" if artifacts.breaks else ""
    return StagemapError(
        f"{file.name} holds no kernels that Inductor generated.{cause} torch.compile compiles at the first "
        "call, so call the model once, with the default backend, before the process ends."
    )
