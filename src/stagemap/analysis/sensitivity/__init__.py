"""Which quantised operations harm a model's outputs, and what keeping them in float costs.

Each operation's roundings are taken from the quantised model and applied to the float model, alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from importlib import import_module
from statistics import fmean
from typing import TYPE_CHECKING, Any

from stagemap._helpers.dataframes import table
from stagemap._helpers.progress import Progress
from stagemap.analysis.accuracy import feeds, runners
from stagemap.analysis.diff.entry import pair_ends
from stagemap.analysis.sensitivity import placing
from stagemap.analysis.sensitivity.harm import Experiment, Harm, Metric
from stagemap.analysis.sensitivity.placing import Placed
from stagemap.analysis.sensitivity.trials import cores
from stagemap.document.lineage import Lineage
from stagemap.document.stage import module_label
from stagemap.errors import StagemapError, warn
from stagemap.ir import stacks
from stagemap.ir.build import counted
from stagemap.ir.graph import Graph
from stagemap.tools import registry
from stagemap.tools.common.quantised import Operation, Program
from stagemap.tools.common.running import Run
from stagemap.tools.common.values import BLOCKED

if TYPE_CHECKING:
    import pandas as pd


_COLUMNS = {
    "node": "text", "module": "text", "error": "float", "cost_ms": "float", "cause": "text",
    "weights_share": "float", "remedy": "text", "remedy_gain": "float", "op": "text", "location": "text",
    "target": "text", "exclude": "object", "cost_estimated": "bool",
}  # fmt: skip
_RANDOM_SAMPLES = 8
_UNEXPLAINED = 2  # the factor between the operations' joint error and the model's from which to warn
_FLOAT_NOISE = 1e-4
_LIKELY_EXCLUDED = 10  # rows


def sensitivity(lineage: Lineage, a: str, b: str, inputs: Any, metric: Metric | None) -> pd.DataFrame:
    if not (metric is None or callable(metric)):
        raise StagemapError(f"metric is {metric!r}. Give a function of the two models' outputs, or None.")
    (program, own), (quantised, operations) = _read(lineage, a), _read(lineage, b)
    if any(operation.weights for operation in own):
        raise StagemapError(
            f"The stage {a!r} ({program.graph.file.name}) is quantised. Give the float model first, and the "
            "quantised one second."
        )
    if not operations:
        raise StagemapError(
            f"The stage {b!r} ({quantised.graph.file.name}) quantises nothing. Give a model with Q/DQ nodes "
            "or quantised operators. For FP16, use accuracy() and fp16_risks()."
        )
    graphs, relation = (program.graph, quantised.graph), lineage.relation(a, b)
    fed = feeds.samples(inputs, *graphs, [0, 1], made_up=_RANDOM_SAMPLES)
    sources = {each.node: placing.source_of(each, *graphs, relation) for each in operations}
    placed = {
        each.node: found
        for each in operations
        if (source := sources[each.node]) is not None
        and (found := placing.place(each, source, program, quantised.graph, relation))
    }
    _warn_of_unplaced([graphs[1].nodes[node].name for node in sources if node not in placed], len(sources), a)
    timed = placing.timed_builds(lineage, a, b)
    costs = placing.costs(lineage, a, timed, {i for i in sources.values() if i is not None}) if timed else {}
    with ThreadPoolExecutor(cores()) as pool, runners.failures_explained(program.graph):
        total, harms = _measure(program, quantised, placed, fed, metric, pool)

    rows = []
    for operation in operations:
        source, harm = sources[operation.node], harms.get(operation.node, Harm(None))
        node = None if source is None else graphs[0].nodes[source]
        origin = lineage.origins(b)[operation.node] if source is None else lineage.origins(a)[source]
        price = placing.Cost() if source is None else costs.get(source, placing.Cost())
        exclude = _to_exclude(operation, harm, sources, *graphs)
        rows.append((
            node and node.name, module_label(origin.module), harm.error, price.ms, *harm[1:],
            node.op if node else operation.op, stacks.location(origin.stack),
            graphs[1].nodes[operation.node].name, exclude, price.estimated,
        ))  # fmt: skip
    result = table(_COLUMNS, rows).sort_values("error", ascending=False, kind="stable", ignore_index=True)
    result.attrs.update(error=total, samples=len(fed), builds=timed)
    _warn_of_names(result.head(_LIKELY_EXCLUDED), program)
    return result


def _to_exclude(
    operation: Operation, harm: Harm, sources: dict[int, int | None], a: Graph, b: Graph
) -> list[str]:
    """The node, with those that would keep its activations quantised or have its weights quantised again."""
    neighbours = operation.neighbours if harm.cause == "activations" else ()
    nodes = dict.fromkeys([operation.node, *neighbours, *operation.companions])
    names = [a.nodes[source].name for node in nodes if (source := sources.get(node)) is not None]
    if names and operation.renamed and b.nodes[operation.node].name.startswith(names[0] + operation.renamed):
        names.append(names[0] + operation.renamed)
    return names


def models(lineage: Lineage) -> list[str]:
    """The stages that are meant for this: models as an exporter or a quantiser writes them."""
    graphs = lineage.graphs
    return [
        name
        for name in lineage.names
        if graphs[name].level == 1 and registry.named(graphs[name].format).quantised
    ]


def _read(lineage: Lineage, stage: str) -> tuple[Program, list[Operation]]:
    graph = lineage.graphs[stage]
    module = registry.named(graph.format).quantised
    if module is None or any(tensor.layout == BLOCKED for tensor in graph.tensors.values()):
        raise StagemapError(
            "sensitivity takes a float and a quantised ONNX model, as they are before a runtime compiles "
            f"them. The stage {stage!r} ({graph.file.name}) is not one. "
            f"Such stages here: {', '.join(map(repr, models(lineage))) or 'none'}."
        )
    runners.check(stage, graph, trust=False)
    tool = import_module(module)
    with runners.failures_explained(graph, loading=True):
        program = tool.read(graph, runners.content(graph))
        return program, tool.operations(program)


def _measure(
    program: Program,
    quantised: Program,
    placed: dict[int, Placed],
    fed: Sequence[Sequence[Run]],
    metric: Metric | None,
    pool: Executor,
) -> tuple[float, dict[int, Harm]]:
    """The error of the whole quantised model, and the harm of each of its nodes that has a place."""
    ends = pair_ends(program.graph, program.graph.outputs, quantised.graph, quantised.graph.outputs)
    progress = Progress()
    with progress.task(f"Sensitivity on {counted(len(fed), 'sample')}"):
        progress.count(f"0 of {len(placed)} operations")
        experiment = Experiment(program, [sample[0] for sample in fed], list(ends), metric, pool)
        if not experiment.names:
            raise StagemapError(
                f"{program.graph.file.name} and {quantised.graph.file.name} have no output in common. "
                "Give a model and its quantised form."
            )
        if broken := experiment.unmeasurable():
            raise StagemapError(
                f"The float model {program.graph.file.name} itself gives NaN or infinity as its output "
                f"{broken[1]!r} for sample {broken[0] + 1} of {len(fed)}, so no harm can be measured there. "
                "Pass inputs= on which it works. accuracy() shows where the NaN starts."
            )
        with runners.failures_explained(quantised.graph):
            outputs = pool.map(quantised.whole(experiment.bench.threads), (sample[1] for sample in fed))
            runs = [{name: run[ends[name]] for name in experiment.names} for run in outputs]
        total, errors = experiment.score(runs), experiment.errors(runs)
        del runs
        perfect = experiment.score_of_float()
        _check_direction(total, perfect)
        joint = experiment.together(placed.values())
        harms = {}
        for node, harm in experiment.each(placed):
            harms[node] = harm
            progress.count(f"{len(harms)} of {len(placed)} operations")
        progress.end(f"{len(harms)} of {len(placed)} operations")
    if total == perfect:  # as for a share of equal labels, which single operations may still lower
        _check_direction(min(harm.error for harm in harms.values() if harm.error is not None), perfect)
    _warn_if_unexplained(fmean(joint), fmean(errors[: len(joint)]), quantised)
    return total, harms


def _check_direction(score: float, perfect: float) -> None:
    if score < perfect:
        raise StagemapError(
            f"metric= gives {perfect:.4g} for equal outputs and only {score:.4g} for quantised ones, so the "
            "table would be upside down. It must be larger for a worse output: for a similarity, return 1 "
            "minus it."
        )


def _warn_of_unplaced(names: list[str], count: int, a: str) -> None:
    if len(names) == count:
        raise StagemapError(
            f"None of the {count} quantised operations, such as {names[0]!r}, can be run alone in {a!r}. "
            "Give the very model that the quantiser read. Operations in branches, loops and functions "
            "are not measured."
        )
    if names:
        warn(
            f"{len(names)} of {count} quantised operations, such as {names[0]!r}, have NA for their error: "
            f"they have no single counterpart in {a!r}, or lie in a branch, a loop or a function."
        )


def _warn_of_names(rows: pd.DataFrame, program: Program) -> None:
    """The quantiser ignores a name in `nodes_to_exclude` that it does not know, and says nothing."""
    graph = program.graph
    for node in rows.dropna(subset="error")["node"]:
        if not program.is_named(graph.index[node]):
            warn(
                f"{graph.file.name} does not call any node {node!r}: it has no name, or not one of its own. "
                "nodes_to_exclude needs one, so name the nodes and quantise again."
            )
            return


def _warn_if_unexplained(joint: float, actual: float, quantised: Program) -> None:
    low, high = sorted((joint, actual))
    if high > _FLOAT_NOISE and high > _UNEXPLAINED * low:
        warn(
            f"The table does not explain {quantised.graph.file.name}: all its rows together give a relative "
            f"error of {joint:.3g}, and the model itself {actual:.3g}. It may differ from the float model by "
            "more than rounding (other weights, SmoothQuant). accuracy() shows where the two part."
        )
