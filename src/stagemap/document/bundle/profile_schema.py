"""The saved form of a profile and of a file's identity. As in `schema.py`, the keys are spelt out."""

from __future__ import annotations

from typing import Any, NamedTuple

from stagemap.document.bundle import facts
from stagemap.document.bundle.codecs import (
    INTEGER,
    TEXT,
    TIME,
    VALUE,
    Codec,
    Field,
    Malformed,
    list_of,
    object_of,
    one_of,
    optional,
    record,
    row,
)
from stagemap.ir.file import File
from stagemap.ir.profile import Profile, Timing

# No path is kept: it is the author's own business, and one from a stranger must not be followed.
FILE = record(File, {"name": Field("name", TEXT), "sha256": Field("sha256", optional(TEXT), None)})


class _SavedProfile(NamedTuple):
    """Version 1 gives a row three cells, and keeps its other fields in lists beside the rows.

    Each of those lists is empty, or has an item for every row and then for every unmatched row.
    """

    file: File
    runs: int | None
    facts: dict[str, Any]
    rows: list[Timing]
    unmatched: list[Timing]
    other_shapes: list[Profile]
    spread_ms: list[Any]
    provider: list[Any]
    measures: list[Any]


_ADDED_CELLS = ("spread_ms", "provider", "measures")
_ROW = row(TEXT, TIME, optional(TIME), build=Timing)
_TIMINGS = list_of(Codec(lambda timing: _ROW.write(timing[:3]), _ROW.read), list)


def _to_saved(profile: Profile) -> _SavedProfile:
    added = {}
    for cell in _ADDED_CELLS:
        values = [getattr(timing, cell) for timing in (*profile.rows, *profile.unmatched)]
        added[cell] = values if any(value != Timing._field_defaults[cell] for value in values) else []
    return _SavedProfile(
        profile.file,
        profile.runs,
        facts.of_profile(profile),
        profile.rows,
        profile.unmatched,
        profile.other_shapes,
        **added,
    )


def _from_saved(saved: _SavedProfile) -> Profile:
    timings = [*saved.rows, *saved.unmatched]
    for cell in _ADDED_CELLS:
        if values := getattr(saved, cell):
            if len(values) != len(timings):
                raise Malformed(f"expected one {cell} for each row")
            timings = [t._replace(**{cell: value}) for t, value in zip(timings, values, strict=True)]
    count = len(saved.rows)
    return Profile(
        timings[:count],
        saved.file,
        timings[count:],
        saved.runs,
        other_shapes=saved.other_shapes,
        **facts.for_profile(saved.facts),
    )


def _profile(other: Codec) -> Codec:
    saved = record(
        _SavedProfile,
        {
            "file": Field("file", FILE),
            "runs": Field("runs", optional(INTEGER), None),
            "facts": Field("facts", object_of(VALUE), {}),
            "rows": Field("rows", _TIMINGS, []),
            "unmatched": Field("unmatched", _TIMINGS, []),
            "spread_ms": Field("spreads", list_of(optional(TIME), list), []),
            "provider": Field("providers", list_of(optional(TEXT), list), []),
            "measures": Field("measures", list_of(one_of(("work", "launch", "wait")), list), []),
            "other_shapes": Field("other_shapes", list_of(other, list), []),
        },
    )
    return Codec(lambda found: saved.write(_to_saved(found)), lambda json: _from_saved(saved.read(json)))


def _refuse_nesting(_: Any) -> Any:
    raise Malformed("the runs of other shapes have other shapes of their own")


PROFILE = _profile(other=_profile(other=Codec(_refuse_nesting, _refuse_nesting)))
