"""What is known of a stage's run as a whole: its latency, and what it was built with and measured on.

Readers write these as plain `facts`, which bundles keep as they are. They stand in the profile's facts,
or in the graph's where a stage has a latency or a build log but no per-layer times.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from stagemap.ir.graph import Graph
from stagemap.ir.profile import Timing

# Facts of the stages of a capture.
OUTPUT_ERROR = "output_error"  # how far the build's outputs are from the model's, as a share
FAILED_BUILDS = "failed_builds"  # the names of those that were asked for, and have no stage


class Measurement(NamedTuple):
    """Each field is also the key under which a reader records it. None or empty is unknown."""

    tool: str | None = None  # what measured the times
    version: str | None = None  # of the runtime, such as "10.16.1"
    device: str | None = None
    flags: tuple[str, ...] = ()  # the settings of the build, as the tool spells them: "--fp16"
    shapes: str | None = None  # of the inputs in the timed runs: "ids: 1x128, mask: 1x128"
    # Where a profile lists no inputs: the first node that read one, and its size, as in `shapes`.
    first_read: str | None = None
    latency_ms: float | None = None  # the mean time of one inference, end to end
    latency_median_ms: float | None = None
    latency_spread_ms: float | None = None  # as `Timing.spread_ms`
    latency_trimmed_ms: float | None = None  # the mean without the slowest tenth of the runs
    latency_runs: int | None = None
    latency_profiled: bool = False  # the layer profiler was on, so the latency includes its overhead
    failed: bool = False  # the tool said at its end that it had failed

    @property
    def latency(self) -> Timing | None:
        if self.latency_ms is None:
            return None
        return Timing("latency", self.latency_ms, self.latency_median_ms, self.latency_spread_ms)

    @property
    def typical_ms(self) -> float | None:
        """The latency to show: the median, which no stall moves, or the mean where a file has only that."""
        return self.latency.ms("median") if self.latency else None


def measurement(graph: Graph) -> Measurement:
    """The stage's facts, typed. A bundle may hold anything, so a fact of the wrong type is unknown."""
    own = graph.profile.facts if graph.profile else {}
    facts = {**graph.facts, **own}
    # The figures of two benchmarks do not mix, and one without the profiler's overhead is the better.
    is_better = "latency_ms" in graph.facts and ("latency_ms" not in own or own.get("latency_profiled"))
    timed = graph.facts if is_better else own
    flags, runs = facts.get("flags"), timed.get("latency_runs")
    return Measurement(
        tool=_text(facts, "tool"),
        version=_text(facts, "version"),
        device=_text(facts, "device"),
        flags=tuple(map(str, flags)) if isinstance(flags, list) else (),
        shapes=_text(facts, "shapes"),
        first_read=_text(facts, "first_read"),
        latency_ms=_time(timed, "latency_ms"),
        latency_median_ms=_time(timed, "latency_median_ms"),
        latency_spread_ms=_time(timed, "latency_spread_ms"),
        latency_trimmed_ms=_time(timed, "latency_trimmed_ms"),
        latency_runs=runs if type(runs) is int and runs > 0 else None,
        latency_profiled=timed.get("latency_profiled") is True,
        failed=facts.get("failed") is True,
    )


def latency_facts(times_ms: Sequence[float], *, profiled: bool = False) -> dict[str, Any]:
    """The facts that record these end-to-end times, one for each run after the warm-up."""
    timing = Timing.of_runs("latency", times_ms)
    kept = sorted(times_ms)[: -math.ceil(len(times_ms) / 10)]
    facts = {
        "latency_ms": timing.time_ms,
        "latency_median_ms": timing.median_ms,
        "latency_spread_ms": timing.spread_ms,
        "latency_trimmed_ms": statistics.fmean(kept) if kept else None,
        "latency_runs": len(times_ms),
        "latency_profiled": profiled or None,
    }
    return {key: value for key, value in facts.items() if value is not None}


def _text(facts: Mapping[str, Any], key: str) -> str | None:
    value = facts.get(key)
    return value if isinstance(value, str) and value else None


def _time(facts: Mapping[str, Any], key: str) -> float | None:
    value = facts.get(key)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value < 1e100 else None
