"""What to do about a profile that misses the time."""

from __future__ import annotations

from stagemap.ir.build import Build, Diagnosis
from stagemap.ir.profile import NOT_TIMED

_SLIGHT = 0.03  # of the total


def launch_times(build: Build) -> Diagnosis | None:
    if not build.launches or (build.is_timed and len(build.launches) < _SLIGHT * len(build.rows)):
        return None
    return Diagnosis(
        [],
        "Launch times only",
        f"For {len(build.launches)} of {len(build.rows)} layers, the profile times only the launch of work "
        "on a device. It cannot tell which of them is slow, so no finding counts their time.",
        "Use a profiler that times the kernels on the device.",
        always=True,
    )


def untimed_part(build: Build) -> Diagnosis | None:
    if not build.gap or build.launches:
        return None
    rest_ms = (build.gap.whole_ms or 0) - sum(build.times.values()) - _unmatched_ms(build)
    return Diagnosis(
        [],
        "Not all is timed",
        f"{build.gap.reason} What is slow may lie in the rest.",
        "Give the whole profile of the same build and inputs. If this is it, look outside the layers: at "
        "copies of inputs and outputs, at launches, and at the code around the call.",
        max(rest_ms, 0.0),
        always=True,
    )


RULES = (launch_times, untimed_part)


def _unmatched_ms(build: Build) -> float:
    rows = build.graph.profile.unmatched if build.graph.profile else []
    return sum(row.ms(build.stat) for row in rows if row.name != NOT_TIMED)
