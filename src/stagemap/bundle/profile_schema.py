"""The saved form of a profile and of a file's identity. As in `schema.py`, the keys are spelt out."""

from __future__ import annotations

from stagemap.bundle.codecs import (
    INTEGER,
    TEXT,
    TIME,
    VALUE,
    Field,
    list_of,
    object_of,
    optional,
    record,
    row,
)
from stagemap.ir.file import File
from stagemap.ir.profile import Profile, Timing

# No path is kept: it is the author's own business, and one from a stranger must not be followed.
FILE = record(File, {"name": Field("name", TEXT), "sha256": Field("sha256", optional(TEXT), None)})

_TIMINGS = list_of(row(TEXT, TIME, optional(TIME), build=Timing), list)
PROFILE = record(
    Profile,
    {
        "file": Field("file", FILE),
        "runs": Field("runs", optional(INTEGER), None),
        "facts": Field("facts", object_of(VALUE), {}),
        "rows": Field("rows", _TIMINGS, []),
        "unmatched": Field("unmatched", _TIMINGS, []),
    },
)
