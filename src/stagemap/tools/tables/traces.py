"""A Chrome trace of no known tool, with an event for each layer. Torch-TensorRT writes such."""

from __future__ import annotations

from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.file import File
from stagemap.ir.profile import Recording, Timing
from stagemap.ir.run import Run
from stagemap.tools.common import limits
from stagemap.tools.tables import cells


def read(events: list[dict[str, Any]], file: File) -> Recording:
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
    return Recording(file, Run("trace"), rows, scale="uncounted")
