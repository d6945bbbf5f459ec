"""Where two stages' numbers part: both run on the same inputs, and the mapping pairs their tensors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from stagemap._helpers.dataframes import table
from stagemap.analysis.accuracy import feeds, measure, runners, saved
from stagemap.analysis.accuracy.half import Risks
from stagemap.analysis.accuracy.pairs import Limits, Pair, compare_tensors
from stagemap.document.lineage import Lineage
from stagemap.document.stage import module_label
from stagemap.errors import StagemapError, warn
from stagemap.ir import stacks
from stagemap.ir.graph import Graph
from stagemap.tools.common.running import Run, Values, running

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = {
    "source": "text", "target": "text", "tensor": "text", "module": "text",
    "max_abs": "float", "max_rel": "float", "cosine": "float", "ok": "bool", "source_tensor": "text",
    "snr_db": "float", "location": "text", "fp16": "text",
}  # fmt: skip


def accuracy(lineage: Lineage, a: str, b: str, *, inputs: Any, outputs: Any, trust: bool) -> pd.DataFrame:
    stages = (a, b)
    named = [_names_tensors_for(lineage, stage) for stage in stages]
    given = saved.for_stages(outputs, stages, _graphs(lineage, stages), _graphs(lineage, named))
    for side, runs in enumerate(given):
        if runs is not None:
            named[side] = _names_in(runs[0], lineage, stages[side], named[side])
    graphs = _graphs(lineage, named)
    relation, limits = lineage.relation(*named), _limits(_graphs(lineage, stages), graphs)
    pairs: dict[str, Pair] = {}
    risks = Risks(graphs[0])
    for x, y in _values(lineage, stages, graphs, given, inputs, trust):
        risks.add(x)
        for pair in compare_tensors(graphs[0], x, graphs[1], y, relation, limits):
            pairs[pair.tensor] = _worse(pairs.get(pair.tensor, pair), pair)
        del x, y  # or two samples' tensors would be in memory at once

    rows = []
    for pair in sorted(pairs.values(), key=lambda pair: pair.target):
        source = _own_node(lineage, a, named[0], pair.source, pair.source_tensor)
        target = _own_node(lineage, b, named[1], pair.target, pair.tensor)
        first, second = lineage.origins(named[0])[pair.source], lineage.origins(named[1])[pair.target]
        module = module_label(second.module if first.module is None else first.module)
        risk = risks.by_tensor.get(pair.source_tensor or "")
        location = stacks.location(first.stack or second.stack)
        measures = (*pair.error[:4], pair.source_tensor, pair.error.snr_db)
        rows.append((source, target, pair.tensor, module, *measures, location, risk and risk.kind))
    if not rows:
        warn(
            f"No tensor of {a!r} could be compared with one of {b!r}. Check ws.mapping({a!r}, {b!r}), "
            "and that saved outputs hold the same tensors (polygraphy's `mark all`)."
        )
    return table(_COLUMNS, rows)


def _values(
    lineage: Lineage,
    stages: Sequence[str],
    graphs: Sequence[Graph],
    given: Sequence[list[Run] | None],
    inputs: Any,
    trust: bool,
) -> Iterator[tuple[Values, Values]]:
    """Both stages' tensors, saved or computed, one sample at a time."""
    to_run = [side for side in (0, 1) if given[side] is None]
    for side in to_run:
        stage = stages[side]
        runners.check(stage, lineage.graphs[stage], trust, or_else=" Or pass its values as outputs=.")
    if len(to_run) == 1 and inputs is None:
        raise StagemapError(
            f"outputs= holds one run, so {stages[to_run[0]]!r} must be run on the same inputs. "
            "Pass them as inputs= (the file from polygraphy --save-inputs), or give both runs."
        )
    fed = feeds.samples(inputs, graphs[0], graphs[1], to_run) if to_run else []
    counts = [len(fed if runs is None else runs) for runs in given]
    if counts[0] != counts[1]:
        raise StagemapError(
            f"The samples number {counts[0]} for {stages[0]!r} and {counts[1]} for {stages[1]!r}. "
            "Give inputs= and outputs= of the same run."
        )
    run = {side: runners.load(graphs[side]) for side in to_run}

    def values(side: int, sample: int) -> Values:
        runs = given[side]
        return run[side](fed[sample][side]) if runs is None else Values(runs[sample])

    return ((values(0, sample), values(1, sample)) for sample in range(counts[0]))


def _limits(own: Sequence[Graph], named: Sequence[Graph]) -> Limits:
    relative = measure.tolerance(*own)
    noisy = [measure.after_quantisers(graph) for graph in named]
    # An engine may quantise a float model by itself. Where it does so is not known by that model's names.
    throughout = any(
        graph is not naming and not tensors and measure.is_quantised(graph)
        for graph, naming, tensors in zip(own, named, noisy, strict=True)
    )
    return lambda x, y: measure.Limit(relative, throughout or x in noisy[0] or y in noisy[1])


def _worse(one: Pair, other: Pair) -> Pair:
    """One tensor's pairs in two samples as one."""
    pair = max(one, other, key=lambda pair: (not pair.error.ok, pair.error.max_rel or 0.0))
    return pair._replace(error=measure.worst(one.error, other.error))


def _graphs(lineage: Lineage, stages: Sequence[str]) -> list[Graph]:
    return [lineage.graphs[stage] for stage in stages]


def _names_in(run: Run, lineage: Lineage, stage: str, expected: str) -> str:
    """The stage whose tensors a saved run holds.

    A run of the exported model may stand in for a run of the framework's program. The same name can mean
    different tensors in the two, so the run must then be read with the exported model's names.
    """
    graphs, candidates = lineage.graphs, [expected]
    if graphs[stage].level == 0:
        candidates += [name for name in lineage.names if _is_export(graphs[name])]
    best = max(candidates, key=lambda name: saved.overlap(run, graphs[name]))
    if not saved.overlap(run, graphs[best]):
        some = ", ".join(map(repr, list(run)[:3])) or "there are none"
        raise StagemapError(
            f"None of the tensors saved for {stage!r} ({some}) is computed in {graphs[best].file.name}. "
            "Give the outputs of a run of that model, or add the ONNX file that was run to the workspace."
        )
    return best


def _names_tensors_for(lineage: Lineage, stage: str) -> str:
    """An engine's values are saved under the names of the model that it was built from."""
    if lineage.graphs[stage].level < 3:
        return stage
    return next((name for name in lineage.ancestors(stage) if _is_export(lineage.graphs[name])), stage)


def _is_export(graph: Graph) -> bool:
    """Whether it is a model that a runtime loads, between the framework's program and a compiler's output."""
    return 0 < graph.level < 3 and running(graph.format).load is not None


def _own_node(lineage: Lineage, stage: str, named_by: str, node: int, tensor: str | None) -> str | None:
    """The node of `stage` that computes this result of a node of the stage `named_by`."""
    graph = lineage.graphs[stage]
    if stage == named_by:
        return graph.nodes[node].name
    rows = lineage.relation(named_by, stage).by_source[node]
    linked = [row.target for row in rows if row.target is not None]
    # An engine keeps its model's tensor names. In a program, the same name may mean another tensor.
    writers = graph.writers.get(tensor or "", []) if graph.level == 3 else []
    found = [i for i in linked if i in writers] or linked or writers
    return graph.nodes[max(found)].name if found else None
