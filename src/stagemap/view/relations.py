"""The links between a stage and its parent. The front end follows them from step to step."""

from __future__ import annotations

import math
from typing import Any

from stagemap.document.lineage import Lineage
from stagemap.mapping.links import Row
from stagemap.mapping.relation.differences import differences
from stagemap.view.graphs import Numbering


def relation_data(lineage: Lineage, parent: str, child: str) -> dict[str, Any]:
    source, target = lineage.graphs[parent], lineage.graphs[child]

    def changes(row: Row) -> tuple[str, ...]:
        if row.kind != "changed" or row.source is None or row.target is None:
            return ()
        return tuple(differences(source, source.nodes[row.source], target, target.nodes[row.target]))

    def verdict(row: Row) -> tuple[Any, ...]:
        # Rounded down, so that no doubtful link comes out as a sure one.
        probability = None if row.probability is None else math.floor(row.probability * 1000 + 1e-9) / 1000
        return row.kind, row.evidence, row.confidence, changes(row), probability

    verdicts: Numbering[tuple[Any, ...]] = Numbering()
    rows = [(row.source, row.target, verdicts[verdict(row)]) for row in lineage.relation(parent, child).rows]
    position = lineage.names.index
    return {"source": position(parent), "target": position(child), "verdicts": list(verdicts), "rows": rows}
