"""A compilation's artifacts as a stage, and that stage as a trace ran it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from stagemap.errors import StagemapError
from stagemap.ir.graph import About, Graph, Node, Tensor
from stagemap.ir.profile import Timing
from stagemap.ir.run import File, Run
from stagemap.tools.common import limits
from stagemap.tools.common.values import precision_of, with_role
from stagemap.tools.tool import Match, Reading
from stagemap.tools.torch.eager import schedule
from stagemap.tools.torch.eager.details import Step, Steps
from stagemap.tools.torch.eager.steps import GAP
from stagemap.tools.torch.inductor import details, kernels, replay
from stagemap.tools.torch.inductor.artifacts import CODE, Artifacts
from stagemap.tools.torch.inductor.compiled import Compiled, parse
from stagemap.tools.torch.inductor.details import EVENT, Compilation, compilation_of
from stagemap.tools.torch.inductor.fx_text import ITEM


def read(artifacts: Artifacts, file: File, name: str | None = None) -> Reading:
    graphs = [parse(frame, texts) for frame, texts in artifacts.frames.items() if CODE in texts]
    if not any(each.calls for each in graphs):
        raise _nothing_compiled(artifacts, file)
    limits.check_nodes(sum(len(each.calls) + len(each.traced.nodes) for each in graphs), file.name)
    by_frame: dict[str, list[Compiled]] = {}
    for each in graphs:
        by_frame.setdefault(each.frame.partition("/")[0], []).append(each)

    compilation = Compilation(
        provenance=all(each.has_provenance for each in graphs if each.calls),
        frozen=any("_frozen_param" in texts.get(CODE, "") for texts in artifacts.frames.values()),
        graph_breaks=tuple(dict.fromkeys(map(details.parse, artifacts.breaks))),
        recompiled={frame: len(each) for frame, each in by_frame.items() if each[1:]},
        at_limit=len(artifacts.limited),
    )
    plan = [kernels.Invocation(each[-1]) for each in by_frame.values()]
    graph = kernels.build(plan, len(graphs) > 1, file, compilation)
    graph.about = About(f"TorchInductor {artifacts.version or ''}".strip())
    graph.logged = Run(version=artifacts.version)
    graph.handle = graphs  # only a trace tells which of them run, and how often
    return Reading(graph, described=_traced_stage(graphs, file), name=name)


def _as_run(graph: Graph, steps: dict[str, Step]) -> Graph:
    """The stage with a node for each step of the trace. With another build's trace, none has an event."""
    graphs: list[Compiled] | None = graph.handle
    if graphs is None:
        return _rejoined(graph, list(steps.items()))
    plan = replay.plan(graphs, steps)
    if plan is None:
        return _without_events(graph)
    ran = kernels.build(plan, len(graphs) > 1, graph.file, compilation_of(graph))
    return replace(ran, handle=graphs, about=graph.about, logged=graph.logged)


def match(graph: Graph, rows: list[Timing], told: Steps) -> Match:
    python = {row: step for row, step in told.steps.items() if step.usage and step.usage.is_python}
    graph = _as_run(graph, {row: step for row, step in told.steps.items() if row not in python})
    if told.is_recorded and any(EVENT in node.attributes for node in graph.nodes):
        graph = _with_recorded(graph, told, python)
    nodes = {node.attributes[EVENT]: i for i, node in enumerate(graph.nodes) if EVENT in node.attributes}
    timed = {nodes[row.name]: row for row in rows if row.name in nodes}
    # Where no kernel runs between two calls, the gap is only the wrapper's own Python.
    return Match(
        graph, timed, [row for row in rows if row.name not in nodes and not row.name.startswith(GAP)]
    )


def _with_recorded(graph: Graph, told: Steps, python: dict[str, Step]) -> Graph:
    """With all that stagemap's recorder knows of each call, and a node for each place's Python."""
    nodes = []
    for node in graph.nodes:
        if step := told.steps.get(node.attributes.get(EVENT, "")):
            seen = schedule.node_of(node.name, step, {}, told.stacks)
            if node.hints.fallback:
                node = replace(node, stack=seen.stack, module=seen.module, module_class=seen.module_class)
            # The compilation tells a kernel's lines.
            node = replace(node, usage=seen.usage and replace(seen.usage, is_uncertain=False))
        nodes.append(node)
    for row, step in python.items():
        nodes.append(schedule.node_of(row, step, {}, told.stacks))
        nodes[-1].attributes[EVENT] = row
    return replace(graph, nodes=nodes, about=replace(graph.about, sources=told.sources))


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


def _traced_stage(graphs: Sequence[Compiled], file: File) -> Graph | None:
    """The graph that Inductor was given, in place of a .pt2. The weights' names tell its modules."""
    if any(compiled.is_outline for compiled in graphs):
        return None
    stage = Graph("pytorch", file, [], {}, level=0, about=About("TorchDynamo", from_log=True))
    for n, compiled in enumerate(graphs):
        # After a graph break a weight is named from whichever module resumed, and that may be several.
        _add_traced(stage, compiled, f"{compiled.frame}:" if graphs[1:] else "", knows_modules=n == 0)
    stage.inputs, stage.outputs = with_role(stage.tensors, "input"), with_role(stage.tensors, "output")
    return stage


def _add_traced(stage: Graph, compiled: Compiled, prefix: str, knows_modules: bool) -> None:
    writers: dict[str, Node] = {}
    made = []
    for name, value in compiled.traced.nodes.items():
        tensor = Tensor(prefix + name, dtype=value.dtype, shape=value.shape)
        stage.tensors[tensor.name] = tensor
        if value.is_leaf:
            tensor.role = "input" if value.label is None else "weight"
            tensor.label = value.label if knows_modules else None
        elif value.op == ITEM and value.operands and (writer := writers.get(value.operands[0])):
            writer.outputs = (*(x for x in writer.outputs if x != writer.name), tensor.name)
        else:
            inputs = tuple(prefix + operand for operand in value.operands)
            stack = (value.frame,) if value.frame else ()
            writers[name] = Node(tensor.name, value.op, inputs, (tensor.name,), does=value.does, stack=stack)
            made.append(writers[name])
    for node in made:
        node.precision = precision_of(node, stage.tensors)
    for name in compiled.traced.outputs:
        if not compiled.traced.nodes[name].is_leaf:
            stage.tensors[prefix + name].role = "output"
    stage.nodes += made
