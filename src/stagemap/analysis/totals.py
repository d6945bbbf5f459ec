"""Two builds as wholes: the sums of their layers, their latencies, and whether they were timed alike.

The two can tell different stories. A layer profiler waits for each layer, which adds to every row and
keeps streams from overlapping, so the layers may sum to several times what an inference takes.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from stagemap.analysis import builds, noise
from stagemap.analysis.builds import Build
from stagemap.ir.graph import element_count
from stagemap.ir.profile import Stat, Timing
from stagemap.ir.run import Latency

_OTHER_STORY = 0.1  # the two ratios of b to a differ by this share
Sizes = dict[str, str]  # "1x128", by the input's name

_NAMED = re.compile(r"(?:^|, )(.+?): (\d+(?:x\d+)*|scalar)")


class Totals(NamedTuple):
    """Each is None unless both builds have it."""

    layers: noise.Difference | None
    latency: noise.Difference | None


def totals(a: Build, b: Build, stat: Stat | None = None) -> Totals:
    """`stat` is that of the layers. Latencies are medians, so that one stall decides nothing."""
    has_layers = a.has_times(None) and b.has_times(None)
    summed = noise.difference(layers(a), layers(b), builds.stat_for(stat, a, b)) if has_layers else None
    ours, theirs = latency(a), latency(b)
    # A latency that includes the profiler's overhead is no match for one that does not.
    if ours is None or theirs is None or ours.profiled != theirs.profiled:
        return Totals(summed, None)
    rows = (Timing("latency", each.mean_ms, each.median_ms, each.spread_ms) for each in (ours, theirs))
    sum_a, sum_b = (noise.Sum.of([(row, 1.0)]) for row in rows)
    return Totals(summed, noise.difference(sum_a, sum_b, "median"))


def doubts(a: Build, b: Build) -> list[str]:
    """What a reader of the per-layer comparison should know, in sentences."""
    if in_turns(a, b):
        return []
    run_a, run_b = a.graph.run, b.graph.run
    name_a, name_b = a.stages[0], b.stages[0]
    # Two tools may have two names for one device.
    found = unlike(a, b) if run_a.tool == run_b.tool else []
    layers, whole = totals(a, b, "median")  # or one stall would tell another story
    if layers and whole and run_a.benchmark and {layers.verdict, whole.verdict} != {"same"}:
        by_layers, by_latency = layers.b_ms * whole.a_ms, whole.b_ms * layers.a_ms
        if abs(by_layers - by_latency) > _OTHER_STORY * by_latency:
            found.append(
                f"From {name_a!r} to {name_b!r} the layers' sum goes {_in_words(layers)}, but the latency "
                f"goes {_in_words(whole)}. Profiling adds overhead, so judge the whole by the latency."
            )
    for name, run in ((name_a, run_a), (name_b, run_b)):
        if run.stretch and run.stretch > 1 + _OTHER_STORY:
            found.append(
                f"Other programs stretched the times of {name!r} by {run.stretch - 1:.0%}. Time it again."
            )
    return found


def in_turns(a: Build, b: Build) -> tuple[Sequence[float], Sequence[float]] | None:
    """Their runs, if the two were measured in turns."""
    ours, theirs = latency(a), latency(b)
    if ours and theirs and ours.turns and ours.turns == theirs.turns:
        return (ours.runs_ms, theirs.runs_ms) if len(ours.runs_ms) == len(theirs.runs_ms) > 0 else None
    return None


def _in_words(change: noise.Difference) -> str:
    return f"from {change.a_ms:.4g} to {change.b_ms:.4g} ms ({change.percent or 0:+.0f}%)"


def layers(build: Build) -> noise.Sum:
    return noise.Sum.of((row, 1.0) for row in build.rows)


def latency(build: Build) -> Latency | None:
    """The latency of one engine is not that of a build of several."""
    return None if build.stages[1:] else build.graph.run.latency


def unlike(a: Build, b: Build) -> list[str]:
    """A sentence for each way in which they were not."""
    run_a, run_b = a.graph.run, b.graph.run
    found = []
    if run_a.device and run_b.device and run_a.device != run_b.device:
        found.append(("on different devices", run_a.device, run_b.device))
    told = [dict(_NAMED.findall(run.shapes or "")) for run in (run_a, run_b)]
    first = [dict(_NAMED.findall(run.first_read or "")) for run in (run_a, run_b)]
    if run_a.shapes and run_b.shapes and not any(told):
        sizes = [{"": run_a.shapes}, {"": run_b.shapes}]
    elif not all(told) and first[0].keys() == first[1].keys() and first[0] != first[1]:
        sizes = first
    else:
        sizes = [told[0] or _declared(a), told[1] or _declared(b)]
    if _differ(*sizes):
        texts = (", ".join(f"{name}: {size}".removeprefix(": ") for name, size in s.items()) for s in sizes)
        found.append(("with different inputs", next(texts), next(texts)))
    both = f"{a.stages[0]!r} and {b.stages[0]!r}"
    return [f"{both} were timed {what}: {x[:200]} and {y[:200]}." for what, x, y in found]


def _declared(build: Build) -> Sizes:
    """The fixed sizes of the inputs, from the stage nearest to the build that has any."""
    # The inputs of one part of a program are not the program's.
    for stage in build.lineage.ancestors(build.stages[0])[len(build.stages) > 1 :]:
        graph = build.lineage.graphs[stage]
        shapes = {name: graph.tensors[name].shape for name in graph.inputs}
        fixed = {name: shape for name, shape in shapes.items() if shape and element_count(shape)}
        if fixed:
            return {name: "x".join(map(str, shape)) for name, shape in fixed.items()}
    return {}


def _differ(a: Sizes, b: Sizes) -> bool:
    """By name where they share names. Exporters rename inputs, and drop those that nothing reads."""
    if shared := a.keys() & b.keys():
        return any(a[name] != b[name] for name in shared)
    return not (set(a.values()) <= set(b.values()) or set(b.values()) <= set(a.values()))
