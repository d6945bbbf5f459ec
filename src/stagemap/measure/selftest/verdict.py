"""Whether what stagemap measured is what the stopwatch and the workload say."""

from __future__ import annotations

from typing import Literal, NamedTuple

from stagemap.analysis.outputs import TOLERANCE
from stagemap.measure.selftest.workload import HEAVY_SHARE, Bench

# A missed wait, a copy too many or a wrong precision moves a time severalfold. A GPU's clocks move it less.
_FACTOR = 1.3
_SHARE_OFF = 0.1


class Figure(NamedTuple):
    what: str
    measured: float
    expected: float  # by the stopwatch
    unit: str = " ms"


class Reading(NamedTuple):
    """What a check found. The first figure is its main one, and None is not judged."""

    figures: list[Figure]
    heavy_share: float | None = None  # of the time, on the workload's module `heavy`
    device: str | None = None  # as stagemap names it
    output_error: float | None = None
    faults: tuple[str, ...] = ()  # any others, in sentences


class Outcome(NamedTuple):
    check: str
    device: str
    verdict: Literal["ok", "FAILED", "skipped"]
    detail: str


def judged(name: str, bench: Bench, reading: Reading) -> Outcome:
    facts, faults = [], list(reading.faults)
    for what, measured, expected, unit in reading.figures:
        facts.append(f"{what} {measured:.3g}{unit} (stopwatch {expected:.3g})")
        if not expected / _FACTOR <= measured <= expected * _FACTOR:
            faults.append(f"The {what} is not within a factor of {_FACTOR} of the stopwatch.")
    if (share := reading.heavy_share) is not None:
        facts.append(f"{share:.0%} on the heavy module")
        if not abs(share - HEAVY_SHARE) <= _SHARE_OFF:
            faults.append(f"The heavy module does {HEAVY_SHARE:.0%} of the work.")
    if bench.gpu and reading.device not in (None, bench.gpu):
        faults.append(f"The device is named {reading.device!r}, and is {bench.gpu!r}.")
    if reading.output_error is not None and not reading.output_error <= TOLERANCE:
        faults.append(f"The outputs are off by {reading.output_error:.1%}.")
    return Outcome(
        name, bench.device, "FAILED" if faults else "ok", " ".join([f"{', '.join(facts)}.", *faults])
    )
