"""Where two stages' numbers part: both run on the same inputs, and the mapping pairs their tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from stagemap._helpers.dataframes import table
from stagemap.analysis.accuracy import feeds, runners, saved
from stagemap.analysis.accuracy.measure import tolerance
from stagemap.analysis.accuracy.pairs import compare_tensors
from stagemap.analysis.accuracy.values import Values
from stagemap.errors import StagemapError, warn
from stagemap.ir.graph import ROOT, Graph
from stagemap.workspace.lineage import Lineage

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = {
    "source": "text", "target": "text", "tensor": "text", "module": "text",
    "max_abs": "float", "max_rel": "float", "cosine": "float", "ok": "bool", "source_tensor": "text",
}  # fmt: skip


def accuracy(lineage: Lineage, a: str, b: str, *, inputs: Any, outputs: Any, trust: bool) -> pd.DataFrame:
    stages = (a, b)
    named = [_names_tensors_for(lineage, stage) for stage in stages]
    given = saved.for_stages(outputs, stages, _graphs(lineage, stages), _graphs(lineage, named))
    for side, run in enumerate(given):
        if run is not None:
            named[side] = _names_in(run, lineage, stages[side], named[side])
    graphs = _graphs(lineage, named)
    to_run = [side for side in (0, 1) if given[side] is None]
    for side in to_run:
        runners.check(stages[side], lineage.graphs[stages[side]], trust)
    if len(to_run) == 1 and inputs is None:
        raise StagemapError(
            f"outputs= holds one run, so {stages[to_run[0]]!r} must be run on the same inputs. "
            "Pass them as inputs= (the file from polygraphy --save-inputs), or give both runs."
        )
    fed = feeds.for_graphs(inputs, graphs[0], graphs[1], to_run)
    values = [
        runners.run(graphs[side], fed[side]) if found is None else Values(found)
        for side, found in enumerate(given)
    ]

    limit = tolerance(lineage.graphs[a], lineage.graphs[b])
    pairs = compare_tensors(graphs[0], values[0], graphs[1], values[1], lineage.relation(*named), limit)
    rows = []
    for pair in pairs:
        source = _own_node(lineage, a, named[0], pair.source, pair.source_tensor)
        target = _own_node(lineage, b, named[1], pair.target, pair.tensor)
        module = lineage.origins(named[0])[pair.source].module
        module = lineage.origins(named[1])[pair.target].module if module is None else module
        rows.append(
            (source, target, pair.tensor, ROOT if module == "" else module, *pair.error, pair.source_tensor)
        )
    if not rows:
        warn(
            f"No tensor of {a!r} could be compared with one of {b!r}. Check ws.mapping({a!r}, {b!r}), "
            "and that saved outputs hold the same tensors (polygraphy's `mark all`)."
        )
    return table(_COLUMNS, rows)


def _graphs(lineage: Lineage, stages: Sequence[str]) -> list[Graph]:
    return [lineage.graphs[stage] for stage in stages]


def _names_in(run: saved.Run, lineage: Lineage, stage: str, expected: str) -> str:
    """The stage whose tensors a saved run holds.

    An export's run may stand in for its program's. The two share names that mean different tensors,
    so the run must be read with the export's.
    """
    graphs, candidates = lineage.graphs, [expected]
    if graphs[stage].format == "pytorch":
        candidates += [name for name in lineage.names if graphs[name].format == "onnx"]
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
    return next((name for name in lineage.ancestors(stage) if lineage.graphs[name].format == "onnx"), stage)


def _own_node(lineage: Lineage, stage: str, named_by: str, node: int, tensor: str | None) -> str | None:
    """The node of `stage` that computes this result of a node of the stage `named_by`."""
    graph = lineage.graphs[stage]
    if stage == named_by:
        return graph.nodes[node].name
    rows = lineage.relation(named_by, stage).by_source[node]
    linked = [row.target for row in rows if row.target is not None]
    # An engine keeps its model's tensor names. A program's may be another tensor's.
    writers = graph.writers.get(tensor or "", []) if graph.level == 3 else []
    found = [i for i in linked if i in writers] or linked or writers
    return graph.nodes[max(found)].name if found else None
