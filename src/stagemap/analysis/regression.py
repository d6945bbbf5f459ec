"""What changed between two versions of a build, whose source models may differ a little.

Each is seen from its own source. Modules are joined by path, and lines by their text, because an edit
shifts the numbers of all the lines below it.
"""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from stagemap.analysis import attribution, builds, compare, findings, gate, noise, totals
from stagemap.analysis.builds import Build
from stagemap.document.lineage import Lineage
from stagemap.ir import stacks
from stagemap.ir.graph import UNATTRIBUTED
from stagemap.ir.profile import Stat

if TYPE_CHECKING:
    import pandas as pd

_NOTABLE_DRIFT = 0.05

Line = tuple[str, str, int]  # a file's name, the function and code, and which of the equal lines it is


class Version(NamedTuple):
    stage: str
    source: str  # the stage whose modules and lines these are


class Regression:
    def __init__(self, lineage: Lineage, old: Version, new: Version, stat: Stat | None = None) -> None:
        self.old, self.new, self.stat = old, new, stat
        self._builds = builds.pair(lineage, old.stage, new.stage)
        if old.source != new.source:
            self._builds = _apart(lineage, old, new), _apart(lineage, new, old)
        self._sides = list(zip(self._builds, (old.source, new.source), strict=True))
        self.totals = totals.totals(*self._builds, stat)
        self.doubts = totals.doubts(*self._builds)
        if abs((drift := noise.drift_between(*self._builds)) - 1) > _NOTABLE_DRIFT:
            self.doubts.append(
                f"Most layers moved together, by {drift - 1:+.0%}. That points to the machine, the inputs or "
                "a setting of the runtime, and not to one part of the model."
            )

    @cached_property
    def median_totals(self) -> totals.Totals:
        """Those that a gate goes by."""
        return totals.totals(*self._builds, "median")

    def judged(self, limit: float) -> gate.Judgement:
        return gate.judge(*self._builds, self.median_totals, limit)

    def changes(self, by: str, depth: int | None = None) -> list[compare.Change]:
        attribution.check_grouping(by, depth)
        old, new = (attribution.labeller(build.lineage, on, by, depth) for build, on in self._sides)
        if by == "location" and self.old.source != self.new.source:
            old = self._renumbered(old)
        a, b = self._builds
        return compare.by_labels([(a, self.old.source, old), (b, self.new.source, new)], self.stat)

    def table(self, by: str, depth: int | None = None) -> pd.DataFrame:
        """`changes`, with the columns of `Workspace.compare`."""
        return compare.as_table(self.changes(by, depth), *self._builds, by)

    def code(self) -> dict[str, str]:
        """The text of each line in `changes("location")`."""
        old, new = (_lines(build.lineage, on) for build, on in self._sides)
        return {_gone(place): code for place, code in old.values()} | dict(new.values())

    def new_and_gone(self) -> tuple[list[findings.Finding], list[findings.Finding]]:
        """Those of rules that fire only on the new build, and those of rules that fire only on the old."""
        old, new = map(self._findings, self._builds)
        before, after = ({finding.rule for finding in found} for found in (old, new))
        return [f for f in new if f.rule not in before], [f for f in old if f.rule not in after]

    def _findings(self, build: Build) -> list[findings.Finding]:
        checked = [stage for stage in build.stages if stage in findings.default_stages(build.lineage)]
        return [finding for stage in checked for finding in findings.diagnose(build.lineage, stage)]

    def _renumbered(self, label: compare.Labeller) -> compare.Labeller:
        """Call each of the old source's lines what it is called in the new."""
        old, new = (_lines(build.lineage, on) for build, on in self._sides)
        now = {place: new[line][0] if line in new else _gone(place) for line, (place, _) in old.items()}
        return lambda source, layer: now.get(label(source, layer), UNATTRIBUTED)


def _apart(lineage: Lineage, own: Version, other: Version) -> Build:
    """A build among only the stages of its own version. In one tree it would inherit the other's lines."""

    def belongs(name: str) -> bool:
        sources = (above for above in lineage.ancestors(name) if above in (own.source, other.source))
        return next(sources, None) == own.source

    names = {*filter(belongs, lineage.names), *lineage.ancestors(own.stage)}
    names -= set(lineage.ancestors(own.source)[1:])
    graphs = {name: lineage.graphs[name] for name in lineage.names if name in names}
    parents = {name: None if name == own.source else lineage.parents[name] for name in graphs}
    steps = {name: lineage.step(name) for name, parent in parents.items() if parent}
    return builds.whole(Lineage(graphs, parents, steps), own.stage)


def _lines(lineage: Lineage, stage: str) -> dict[Line, tuple[str, str]]:
    """Each line's `file:line` and code."""
    found = {}
    for origin in lineage.origins(stage):
        if (frame := stacks.best_frame(origin.stack)) and (place := stacks.location(origin.stack)):
            found[place] = frame, stacks.signature(origin.stack)
    lines: dict[Line, tuple[str, str]] = {}
    seen: Counter[tuple[str, str]] = Counter()
    for place, (frame, signature) in sorted(found.items(), key=lambda item: item[1][0][:2]):
        key = PurePosixPath(frame.file.replace("\\", "/")).name, signature
        lines[(*key, seen[key])] = place, frame.code
        seen[key] += 1
    return lines


def _gone(place: str) -> str:
    return f"{place} (old)"
