"""Two builds as wholes: the sums of their layers, and their latencies.

The two can tell different stories. A layer profiler waits for each layer, which adds to every row and
keeps streams from overlapping, so the layers may sum to several times what an inference takes.
"""

from __future__ import annotations

from typing import NamedTuple

from stagemap.analysis import conditions, noise
from stagemap.analysis.builds import Build
from stagemap.ir.measurement import Measurement, measurement
from stagemap.ir.profile import Stat

_OTHER_STORY = 0.1  # the two ratios of b to a differ by this share


class Totals(NamedTuple):
    """Each is None unless both builds have it."""

    layers: noise.Difference | None
    latency: noise.Difference | None

    @property
    def best(self) -> noise.Difference | None:
        """The one to judge a build by."""
        return self.latency or self.layers


def totals(a: Build, b: Build, stat: Stat = "mean") -> Totals:
    """`stat` is that of the layers. Latencies are medians, so that one stall decides nothing."""
    summed = noise.difference(layers(a), layers(b), stat) if a.is_timed and b.is_timed else None
    run_a, run_b = _run(a), _run(b)
    # A latency that includes the profiler's overhead is no match for one that does not.
    if run_a.latency is None or run_b.latency is None or run_a.latency_profiled != run_b.latency_profiled:
        return Totals(summed, None)
    sums = (noise.Sum.of([(latency, 1.0)]) for latency in (run_a.latency, run_b.latency))
    return Totals(summed, noise.difference(next(sums), next(sums), "median"))


def doubts(a: Build, b: Build, stat: Stat = "mean") -> list[str]:
    """What a reader of the per-layer comparison should know, in sentences."""
    run_a, run_b = _run(a), _run(b)
    name_a, name_b = a.stages[0], b.stages[0]
    # Two tools may have two names for one device.
    found = conditions.unlike(a, b) if run_a.tool == run_b.tool else []
    layers, latency = totals(a, b, stat)
    if layers and latency and not run_a.latency_profiled and {layers.verdict, latency.verdict} != {"same"}:
        by_layers, by_latency = layers.b_ms * latency.a_ms, latency.b_ms * layers.a_ms
        if abs(by_layers - by_latency) > _OTHER_STORY * by_latency:
            found.append(
                f"From {name_a!r} to {name_b!r} the layers' sum goes {_in_words(layers)}, but the latency "
                f"goes {_in_words(latency)}. Profiling adds overhead, so judge the whole by the latency."
            )
    return found


def _in_words(change: noise.Difference) -> str:
    return f"from {change.a_ms:.4g} to {change.b_ms:.4g} ms ({change.percent or 0:+.0f}%)"


def layers(build: Build) -> noise.Sum:
    return noise.Sum.of((row, 1.0) for row in build.rows)


def _run(build: Build) -> Measurement:
    """The latency of one engine is not that of a build of several."""
    run = measurement(build.graph)
    return run if len(build.stages) == 1 else run._replace(latency_ms=None)
