"""When a row of a comparison may be called slower, faster or the same: only on what was measured."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from stagemap.analysis import noise
from stagemap.analysis.builds import Build
from stagemap.ir.profile import Stat

Shares = dict[int, float]  # layer -> how much of it is in a row
Row = Sequence[Shares]  # of each build

# With this share of a layer, a row holds what the layer is there for, as a convolution does beside its ReLU.
_NEARLY_WHOLE = 0.9


class Judge:
    """`rows` are all those of the table, if any of them share a layer."""

    def __init__(self, a: Build, b: Build, stat: Stat, rows: Sequence[Row] = ()) -> None:
        self.builds, self.stat, self._rows = (a, b), stat, rows
        self.reasons = [reason for build in (a, b) if (reason := build.why_no_verdict)]
        self._drift = noise.drift_between(a, b)

    def sum(self, side: int, shares: Shares) -> noise.Sum:
        timings = self.builds[side].timings
        return noise.Sum.of((timings[i], share) for i, share in shares.items() if i in timings)

    def time(self, side: int, shares: Shares) -> float:
        if not shares:
            return 0.0
        timings = self.builds[side].timings
        return sum((timings[i].ms(self.stat) * share for i, share in shares.items() if i in timings), 0.0)

    def difference(self, a: noise.Sum, b: noise.Sum, row: Row = ({}, {})) -> noise.Difference | None:
        """That of a row's two times, or None if its verdict would come from one run or from an estimate."""
        if self.reasons:
            return None
        found = noise.difference(a, b, self.stat, self._drift)
        if all(share == 1 for shares in row for share in shares.values()):
            return found
        guessed = [
            self.time(side, {i: share for i, share in shares.items() if share < _NEARLY_WHOLE})
            for side, shares in enumerate(row)
        ]
        if any(ms > whole.ms(self.stat) / 2 for ms, whole in zip(guessed, (a, b), strict=True)):
            return None
        leeway = found.noise_ms if found.verdict == "same" else abs(found.delta_ms) - found.noise_ms
        return found if sum(guessed) <= leeway and self._holds_for_whole_layers(row, found) else None

    def _holds_for_whole_layers(self, row: Row, found: noise.Difference) -> bool:
        """Where only one build merges the row with others, the verdict must be theirs together too."""
        merged = [
            {other for i, share in shares.items() if share < 1 for other in self._sharers[side, i]}
            for side, shares in enumerate(row)
        ]
        others = [self._rows[n] for n in sorted(merged[0] ^ merged[1]) if self._rows[n] is not row]
        if not others:
            return True
        together: list[Shares] = [defaultdict(float), defaultdict(float)]
        for member in (row, *others):
            for side, shares in enumerate(member):
                for i, share in shares.items():
                    together[side][i] += share
        a, b = (self.sum(side, shares) for side, shares in enumerate(together))
        return noise.difference(a, b, self.stat, self._drift).verdict == found.verdict

    @cached_property
    def _sharers(self) -> dict[tuple[int, int], list[int]]:
        """The rows that have a part in each layer of each build."""
        found = defaultdict(list)
        for n, row in enumerate(self._rows):
            for side, shares in enumerate(row):
                for i in shares:
                    found[side, i].append(n)
        return found
