"""The measured times of a graph's nodes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stagemap.ir.file import File


class Timing(NamedTuple):
    name: str
    time_ms: float  # mean per inference
    median_ms: float | None = None


@dataclass(slots=True)
class Profile:
    """Timings as read, or joined to a graph. Once joined, `rows` go by the graph's node names."""

    rows: list[Timing]
    file: File
    unmatched: list[Timing] = field(default_factory=list)  # rows that name no node
    runs: int | None = None
    facts: dict[str, Any] = field(default_factory=dict)  # JSON values only

    @property
    def total_ms(self) -> float:
        return sum(row.time_ms for row in (*self.rows, *self.unmatched))
