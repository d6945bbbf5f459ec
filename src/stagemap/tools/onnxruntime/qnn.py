"""The CSV file that ONNX Runtime's QNN provider writes with `profiling_level="detailed"`."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.profile import Inference, Recording
from stagemap.ir.run import File, Run
from stagemap.tools.common.scopes import Namer
from stagemap.tools.tables import cells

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


def read(columns: dict[str, list[Any]], file: File) -> Recording:
    runs = _runs(columns, file.name)
    if not runs:
        raise StagemapError(
            f"{file.name} is a QNN profile without a row for any node. Set profiling_level='detailed'."
        )
    in_time = all(
        run.ms_per_cycle or unit == "US" for run in runs[1:] or runs for _, unit in run.nodes.values()
    )
    namer = Namer()
    names = {
        event: namer.unique(_DECORATION.sub("", event))
        for event in dict.fromkeys(e for run in runs for e in run.nodes)
    }
    inferences = []
    for run in runs:
        scales = {"US": 1e-3, "CYCLES": (in_time and run.ms_per_cycle) or 1.0}
        times = {names[event]: amount * scales[unit] for event, (amount, unit) in run.nodes.items()}
        inferences.append(Inference(times, run.totals["EXECUTE"] / 1000 if "EXECUTE" in run.totals else None))
    return Recording(
        file,
        Run("qnn", device="QNN"),
        scale="run" if in_time else "cycles",
        inferences=inferences,
        warm_up="first",
    )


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
