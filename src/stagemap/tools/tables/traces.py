"""A Chrome trace of no known tool, with an event for each layer. Torch-TensorRT writes such."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.profile import Recording, Timing
from stagemap.ir.run import File, Run
from stagemap.tools.common import limits
from stagemap.tools.tables import cells

_DIGITS = 1e-5  # C++ prints six digits of a timestamp


@dataclass
class _Span:
    name: str
    start: float | None
    length: float | None
    within: float = 0.0  # the time of the spans just inside it

    @property
    def end(self) -> float:
        return (self.start or 0) + (self.length or 0)


def read(events: list[dict[str, Any]], file: File) -> Recording:
    """Each event keeps only the time outside the events within it."""
    events = [e for e in events if e.get("ph") == "E" or (e.get("ph") in ("X", "B") and "name" in e)]
    limits.check_rows(len(events), file.name)
    if not events:
        raise StagemapError(f"{file.name} is a trace with no X, B or E event. Profile at least one run.")
    starts = [float(e["ts"]) if cells.is_number(e.get("ts")) else None for e in events]
    lengths = cells.column([event.get("dur") for event in events], "dur", file.name)
    spans: dict[int, _Span] = {}
    threads: dict[str, tuple[list[_Span], list[_Span]]] = {}  # all of its spans, and the open ones
    has_ends = any(event["ph"] == "E" for event in events)
    for i in sorted(range(len(events)), key=lambda i: starts[i] or 0) if has_ends else range(len(events)):
        event, start = events[i], starts[i]
        own, begun = threads.setdefault(f"{event.get('pid')} {event.get('tid')}", ([], []))
        if event["ph"] == "E" and begun and start is not None:
            span = begun.pop()
            span.length = start - (span.start or 0)
            continue
        spans[i] = _Span(str(event.get("name", "")), start, lengths[i] if event["ph"] == "X" else None)
        own.append(spans[i])
        if event["ph"] == "B":
            begun.append(spans[i])
    for span in spans.values():
        if span.length is None:
            raise StagemapError(
                f"{file.name}: the event {span.name[:80]!r} lacks its beginning or its end. Start and stop "
                "the profiler between runs."
            )
    for own, _ in threads.values():
        _nest(own)
    rows = [Timing(span.name, max((span.length or 0) - span.within, 0) / 1000) for span in spans.values()]
    return Recording(file, Run("trace"), rows, scale="uncounted")


def _nest(spans: list[_Span]) -> None:
    starts = [span.start for span in spans if span.start is not None]
    if len(starts) < len(spans) or (len(set(starts)) == 1 and len(spans) > 2):
        return  # the file does not tell when they ran
    steps = zip(itertools.pairwise(spans), starts[1:], strict=True)
    if all(abs(start - last.end) <= _DIGITS * (start - starts[0]) for (last, _), start in steps):
        return  # one follows the other, though rounding may put a short one inside its neighbour
    around: list[_Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        while around and (span.end > around[-1].end + 0.001 or (span.start or 0) >= around[-1].end):
            around.pop()
        if around:
            around[-1].within += span.length or 0
        around.append(span)
