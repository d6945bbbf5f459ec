"""What a build's profile leaves out, so that the sum of its layers is not taken for its whole time."""

from __future__ import annotations

from stagemap.analysis.builds import Build
from stagemap.ir import ops
from stagemap.ir.profile import Timing


def gap(build: Build) -> str | None:
    """A sentence on why the sum of its layers is not its time, as far as its own files show."""
    name = repr(build.stages[0])
    heavy = [i for i in build.layers if ops.node_category(build.nodes[i]) in ops.HEAVY]
    # A row that names no layer may time one of these, and a branch may never have been taken.
    lacking = sum(i not in build.timings for i in heavy) - len(build.unmatched)
    if lacking > len(heavy) / 10:
        return f"The profile of {name} leaves out {lacking} of its {len(heavy)} convolutions and products."
    if any(row.measures == "launch" for row in build.timings.values()):
        return f"The profile of {name} times the launches of layers, and not their work."
    return None


def missing_rows(old: Build, new: Build) -> list[Timing]:
    """Rows of `old` for work that `new` may still do without a row for it, as when a file is cut off."""
    before, after = ({row.name for row in build.rows} for build in (old, new))
    if after < before:  # a compiler that fuses layers gives them new names
        return [row for row in old.rows if row.name not in after]
    untimed = {new.nodes[i].name for i in new.layers} - after
    lost = _untimed_sources(new)
    source, parts = old.lineage.graphs[_source(old)], old.parts(_source(old))

    def is_lost(layer: int) -> bool:
        return any(
            part.source is not None and source.nodes[part.source].name in lost for part in parts[layer]
        )

    return [row for layer, row in old.timings.items() if row.name in untimed or is_lost(layer)]


def _source(build: Build) -> str:
    return build.lineage.ancestors(build.stages[0])[:2][-1]


def _untimed_sources(build: Build) -> set[str]:
    """The convolutions and products of its model that no timed layer stands for, as of a lost engine."""
    source, parts = build.lineage.graphs[_source(build)], build.parts(_source(build))
    timed = {part.source for layer in build.timings for part in parts[layer]}
    if None in timed or build.unmatched or source.profile:  # some time is unplaced, or that is another build
        return set()
    heavy = ((i, node) for i, node in enumerate(source.nodes) if ops.node_category(node) in ops.HEAVY)
    return {node.name for i, node in heavy if i not in timed}
