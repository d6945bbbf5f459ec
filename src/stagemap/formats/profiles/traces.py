"""A Chrome trace of no known tool, with an event for each layer. Torch-TensorRT writes such."""

from __future__ import annotations

from typing import Any

from stagemap.errors import StagemapError, warn
from stagemap.formats import limits
from stagemap.formats.profiles import cells
from stagemap.ir.file import File
from stagemap.ir.profile import Profile, Timing


def read(events: list[dict[str, Any]], file: File) -> Profile:
    spans = [event for event in events if event.get("ph") == "X" and "name" in event]
    durations = cells.column([event.get("dur") for event in spans], "dur", file.name)
    limits.check_rows(len(spans), file.name)
    rows = [
        Timing(str(event["name"]), microseconds / 1000)
        for event, microseconds in zip(spans, durations, strict=True)
        if microseconds is not None
    ]
    if not rows:
        raise StagemapError(
            f"{file.name} is a trace with no complete (ph: X) event. Profile at least one run."
        )
    profile = Profile(rows, file, facts={"tool": "trace"})
    if len({row.name for row in rows}) > len(rows) / 2:
        warn(
            f"{file.name} is a trace that does not say how many runs it adds up, so it is read as one. "
            "Shares are right either way; for milliseconds per inference, trace a single run.",
        )
    return profile
