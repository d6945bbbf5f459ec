"""The CSV file that ONNX Runtime's QNN provider writes with `profiling_level="detailed"`."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from stagemap.errors import StagemapError, warn
from stagemap.formats.profiles import cells
from stagemap.ir.file import File
from stagemap.ir.measurement import latency_facts
from stagemap.ir.profile import Profile, Timing

TITLES = ("message", "time", "unit of measurement", "event identifier")

_DECORATION = re.compile(r"[: ]OpId_\d+| \((?:cycles|us)\)$")
_CYCLES, _MICROSECONDS = "Accelerator (execute) time (cycles)", "Accelerator (execute) time"


@dataclass
class _Run:
    nodes: dict[str, tuple[float, str]] = field(default_factory=dict)  # an amount and its unit
    totals: dict[str, float] = field(default_factory=dict)

    @property
    def ms_per_cycle(self) -> float | None:
        """The accelerator's threads each count cycles, so its clock rate would not give this."""
        cycles, time = self.totals.get(_CYCLES), self.totals.get(_MICROSECONDS)
        return time / cycles / 1000 if cycles and time else None


def read(columns: dict[str, list[Any]], file: File) -> Profile:
    runs = _runs(columns, file.name)
    if not runs:
        raise StagemapError(
            f"{file.name} is a QNN profile without a row for any node. Set profiling_level='detailed'."
        )
    runs = runs[1:] or runs  # the first is the warm-up
    series: dict[str, list[float]] = {}
    for run in runs:
        for name, (amount, unit) in run.nodes.items():
            scale = (run.ms_per_cycle or 1e-6) if unit == "CYCLES" else 1e-3
            series.setdefault(name, []).append(amount * scale)
    rows = [Timing.of_runs(_DECORATION.sub("", name), times) for name, times in series.items()]
    facts: dict[str, Any] = {"tool": "qnn", "device": "QNN"}
    if latencies := [run.totals["EXECUTE"] / 1000 for run in runs if "EXECUTE" in run.totals]:
        facts |= latency_facts(latencies, profiled=True)
    profile = Profile(rows, file, runs=len(runs), facts=facts)
    if any(unit == "CYCLES" and not run.ms_per_cycle for run in runs for _, unit in run.nodes.values()):
        warn(
            f"{file.name} counts cycles and lacks the rows {_MICROSECONDS!r} that give them in time. "
            "A million cycles are shown as 1 ms, so only the shares are right. Pass the whole file.",
        )
    return profile


def _runs(columns: dict[str, list[Any]], name: str) -> list[_Run]:
    kinds, amounts, units, events = (columns[title] for title in TITLES)
    numbers = cells.column([cell if cells.is_number(cell) else None for cell in amounts], "Time", name)
    runs = [_Run()]
    for kind, amount, unit, event in zip(kinds, numbers, units, map(str, events), strict=True):
        if amount is None or unit not in ("CYCLES", "US"):
            continue
        if kind == "NODE":
            if event in runs[-1].nodes:
                runs.append(_Run())
            runs[-1].nodes[event] = amount, unit
        elif kind == "EXECUTE":  # the last row of a run
            runs[-1].totals[kind] = amount
            runs.append(_Run())
        else:
            runs[-1].totals[event] = amount
    return [run for run in runs if run.nodes]
