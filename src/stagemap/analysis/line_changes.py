"""The diff of two versions' code, with each line's time before and after."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from stagemap._helpers.dataframes import table
from stagemap.analysis.compare import Change
from stagemap.analysis.ratios import Verdict
from stagemap.analysis.regression import Regression, key_of
from stagemap.ir.graph import UNATTRIBUTED
from stagemap.mapping.versions.lines import Line, Pair

if TYPE_CHECKING:
    import pandas as pd

# A line is the same if its change, noise included, is below one of these: of its own time, or of the whole.
_SAME_OF_LINE, _SAME_OF_WHOLE = 0.25, 0.02
_OF_LARGEST, _BORNE_OUT, _NEGLIGIBLE = 0.1, 0.5, 1e-5


class Row(NamedTuple):
    a: Line | None
    b: Line | None
    time_ms_a: float | None = None
    time_ms_b: float | None = None
    verdict: Verdict | None = None  # None unless it has both times
    change: Change | None = None  # None for a line without a time of its own

    @property
    def is_edited(self) -> bool:
        return not (self.a and self.b) or self.a.code.strip() != self.b.code.strip()

    @property
    def weight(self) -> float:
        """Its part of the whole difference."""
        return (self.time_ms_b or 0.0) - (self.time_ms_a or 0.0)


class Listing(NamedTuple):
    """One function, by its `file:name` in each version."""

    a: str | None
    b: str | None
    rows: list[Row]


class LineChanges(NamedTuple):
    listings: list[Listing]
    unplaced: Row | None  # the time on no known line

    @property
    def rows(self) -> list[Row]:
        return [row for listing in self.listings for row in listing.rows]


def line_changes(regression: Regression) -> LineChanges:
    changes = {change.key: change for change in regression.changes("location")}
    whole_ms = max(
        sum(getattr(row, side) or 0 for row in changes.values()) for side in ("time_ms_a", "time_ms_b")
    )
    largest_ms = max((abs((c.time_ms_b or 0) - (c.time_ms_a or 0)) for c in changes.values()), default=0)
    before, after = regression.total_ms(0), regression.total_ms(1)

    def with_calls(pair: Pair) -> float:
        return (after.get(pair.b.location, 0.0) if pair.b else 0) - (
            before.get(pair.a.location, 0.0) if pair.a else 0
        )

    hunks: dict[int | None, float] = defaultdict(float)
    for pair in (pair for section in regression.sections for pair in section.pairs):
        hunks[pair.hunk] += with_calls(pair)

    def row(a: Line | None, b: Line | None, change: Change | None, around_ms: float | None) -> Row:
        if change is None:
            return Row(a, b)
        found = Row(a, b, change.time_ms_a, change.time_ms_b, _verdict(change, around_ms, whole_ms), change)
        if (found.is_edited and (a or b)) or found.verdict not in ("slower", "faster"):
            return found
        # A line that nobody edited moves with the caches, unless it is part of why the whole did.
        is_a_cause = found.verdict == regression.verdict and abs(found.weight) > _OF_LARGEST * largest_ms
        if not is_a_cause and abs(found.weight) < _SAME_OF_WHOLE * whole_ms:
            return found._replace(verdict="same")
        return found._replace(verdict="unknown") if regression.verdict == "same" else found

    listings = [
        Listing(
            section.a,
            section.b,
            [
                row(p.a, p.b, changes.get(key_of(p)), with_calls(p) if p.hunk is None else hunks[p.hunk])
                for p in section.pairs
            ],
        )
        for section in regression.sections
    ]
    unplaced = changes.get(UNATTRIBUTED)
    if unplaced and max(unplaced.time_ms_a or 0, unplaced.time_ms_b or 0) < _NEGLIGIBLE * whole_ms:
        unplaced = None
    return LineChanges(listings, unplaced and row(None, None, unplaced, None))


def _verdict(change: Change, around_ms: float | None, whole_ms: float) -> Verdict | None:
    """`around_ms` is the change of all that was edited with the line, and of the code that this calls."""
    if change.delta_ms is None:
        return None
    if change.verdict is None or change.noise_ms is None:
        return "unknown"
    if change.verdict == "same":
        allowed = max(_SAME_OF_LINE * (change.time_ms_a or 0), _SAME_OF_WHOLE * whole_ms)
        return "same" if abs(change.delta_ms) + change.noise_ms <= allowed else "unknown"
    # Work that has only gone to the next line, or into a helper, is no gain.
    is_borne_out = around_ms is None or around_ms / change.delta_ms > _BORNE_OUT
    return change.verdict if is_borne_out else "unknown"


def as_table(found: LineChanges) -> pd.DataFrame:
    """The lines that have a time, with the largest difference first."""
    columns = dict.fromkeys(("location_a", "location_b", "code_a", "code_b"), "text")
    columns |= dict.fromkeys(("time_ms_a", "time_ms_b", "delta_ms"), "float") | {"verdict": "text"}
    rows = sorted(
        (row for row in (*found.rows, found.unplaced) if row and row.change), key=lambda row: -abs(row.weight)
    )
    return table(columns, map(_cells, rows))


def _cells(row: Row) -> list[object]:
    assert row.change is not None
    sides: Iterable[Line | None] = row.a, row.b
    places = [line and line.location for line in sides] if any(sides) else [UNATTRIBUTED] * 2
    code = [(line and line.code.strip()) or None for line in sides]
    return [*places, *code, row.time_ms_a, row.time_ms_b, row.change.delta_ms, row.verdict]
