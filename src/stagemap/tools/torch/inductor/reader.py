"""A compilation's artifacts as a stage, and that stage as a trace ran it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from stagemap.errors import StagemapError
from stagemap.ir.file import File
from stagemap.ir.graph import About, Graph
from stagemap.ir.profile import Timing
from stagemap.ir.run import Run
from stagemap.tools.common import limits
from stagemap.tools.tool import Match, Reading
from stagemap.tools.torch.eager.details import Step
from stagemap.tools.torch.eager.steps import GAP
from stagemap.tools.torch.inductor import compiled, details, kernels, replay, traced
from stagemap.tools.torch.inductor.artifacts import CODE, Artifacts
from stagemap.tools.torch.inductor.details import EVENT, Compilation, compilation_of


@dataclass
class Graphs:
    """What stays in `Graph.handle`, since only a trace tells which graphs run, and how often."""

    graphs: list[compiled.Compiled]


def read(artifacts: Artifacts, file: File, name: str | None = None) -> Reading:
    graphs = [compiled.parse(frame, texts) for frame, texts in artifacts.frames.items() if CODE in texts]
    if not any(each.calls for each in graphs):
        raise _nothing_compiled(artifacts, file)
    limits.check_nodes(sum(len(each.calls) + len(each.traced.nodes) for each in graphs), file.name)
    by_frame: dict[str, list[compiled.Compiled]] = {}
    for each in graphs:
        by_frame.setdefault(each.frame.partition("/")[0], []).append(each)

    compilation = Compilation(
        provenance=all(each.has_provenance for each in graphs if each.calls),
        frozen=any("_frozen_param" in texts.get(CODE, "") for texts in artifacts.frames.values()),
        graph_breaks=tuple(dict.fromkeys(map(details.parse, artifacts.breaks))),
        recompiled={frame: len(each) for frame, each in by_frame.items() if each[1:]},
    )
    plan = [kernels.Invocation(each[-1]) for each in by_frame.values()]
    graph = kernels.build(plan, len(graphs) > 1, file, compilation)
    graph.about, graph.logged = (
        About(f"TorchInductor {artifacts.version or ''}".strip()),
        Run(version=artifacts.version),
    )
    graph.handle = Graphs(graphs)
    return Reading(graph, described=traced.as_stage(graphs, file), name=name)


def _as_run(graph: Graph, steps: dict[str, Step]) -> Graph:
    """The stage with a node for each step of the trace. With another build's trace, none has an event."""
    if not isinstance(graph.handle, Graphs):
        return _rejoined(graph, list(steps.items()))
    graphs = graph.handle.graphs
    plan = replay.plan(graphs, steps)
    if plan is None:
        return _without_events(graph)
    ran = kernels.build(plan, len(graphs) > 1, graph.file, compilation_of(graph))
    return replace(ran, handle=graph.handle, about=graph.about, logged=graph.logged)


def match(graph: Graph, rows: list[Timing], steps: dict[str, Step]) -> Match:
    graph = _as_run(graph, steps)
    nodes = {node.attributes[EVENT]: i for i, node in enumerate(graph.nodes) if EVENT in node.attributes}
    timed = {nodes[row.name]: row for row in rows if row.name in nodes}
    # Where no kernel runs between two calls, the gap is only the wrapper's own Python.
    return Match(
        graph, timed, [row for row in rows if row.name not in nodes and not row.name.startswith(GAP)]
    )


def _rejoined(graph: Graph, steps: list[tuple[str, Step]]) -> Graph:
    """A stage from a bundle has only its nodes, so the trace must have run just those, in their order."""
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
    cause = f" Dynamo gave up with: {details.parse(artifacts.breaks[0]).cause}" if artifacts.breaks else ""
    return StagemapError(
        f"{file.name} holds no kernels that Inductor generated.{cause} torch.compile compiles at the first "
        "call, so call the model once, with the default backend, before the process ends."
    )
