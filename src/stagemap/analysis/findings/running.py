"""How the build runs as a whole, and how far its files can be believed."""

from __future__ import annotations

from collections import defaultdict
from statistics import median

from stagemap.analysis import attribution
from stagemap.ir import work
from stagemap.ir.advice import Diagnosis
from stagemap.ir.build import Build, tally
from stagemap.ir.graph import Graph, Node

_TINY_MS = 0.01
_HOT = 0.03  # of the total
_FEW_RUNS = 10


def fallback(build: Build) -> Diagnosis:
    layers = [i for i, node in enumerate(build.nodes) if node.hints.fallback]
    return Diagnosis(
        list(build.handed_back),
        "Handed back to the framework",
        f"The compiler did not take {tally(build.nodes[i].op for i in layers)}. Nothing fuses across them.",
        "Rewrite them with supported operators, or supply a converter or plugin.",
    )


def opaque_region(build: Build) -> Diagnosis:
    opaque = [i for i in build.layers if build.nodes[i].hints.spans or build.traits[i].opaque]
    return Diagnosis(
        opaque,
        "Opaque regions",
        "Each is many kernels reported as one layer, so any split of its time among its sources is an "
        "estimate.",
        "Look inside it with the profiler of the compiler that made it.",
    )


def tiny_kernels(build: Build) -> Diagnosis:
    times, facts = build.graph.times, build.graph.profile.facts if build.graph.profile else {}
    tiny = [i for i in build.layers if times.get(i, _TINY_MS) < _TINY_MS]
    evidence = (
        f"{len(tiny)} of {len(build.layers)} layers take under {_TINY_MS} ms, near the cost of a launch."
    )
    enqueue, compute = facts.get("enqueue_ms"), facts.get("compute_ms")
    if starved := bool(enqueue and compute and enqueue > 0.8 * compute):
        evidence += f" Enqueueing takes {enqueue:.3g} ms, against {compute:.3g} ms on the GPU."
    many = len(tiny) >= 20 and (starved or build.fraction(tiny) >= 0.2)
    return Diagnosis(
        tiny if many else [],
        "Many tiny kernels",
        evidence,
        "Try a larger batch. Profiling inflates short layers most, so judge by the end-to-end time.",
    )


def slow_axis(build: Build) -> Diagnosis:
    hot = (i for i in build.layers if build.graph.profile and build.fraction([i]) >= _HOT)
    found = {}
    for i in hot:
        graph = build.source if build.source and build.sources[i] else build.graph
        main = (build.source_nodes(i) or [build.nodes[i]])[0]
        if axis := _awkward_axis(graph, main):
            found[i] = f"{main.op} along {axis}"
    return Diagnosis(
        list(found),
        "Gather or Reduce along a slow axis",
        f"Memory is read with a stride: {tally(found.values())}.",
        "Gather is fastest along axis 0, and a reduction over the last axes. "
        "Reorder the tensor where it is made.",
    )


def slow_outlier(build: Build) -> Diagnosis:
    graph, alike = build.graph, defaultdict(list)
    # By medians, and on the main stream only, so that a disturbed or overlapped layer is not blamed.
    rows = graph.profile.rows if graph.profile else []
    times = {graph.index[row.name]: row.median_ms or row.time_ms for row in rows}
    for i in build.products:
        node = build.nodes[i]
        if i in times and not build.traits[i].concurrent and (flops := work.flops(graph, node)):
            tensors = tuple((t.shape, t.dtype) for t in (*graph.inputs_of(node), *graph.outputs_of(node)))
            alike[node.operators, tensors, flops].append(i)
    found: dict[int, float] = {}
    for group in alike.values():
        usual = median(times[i] for i in group)
        if len(group) >= 3 and usual:
            found |= {i: times[i] / usual for i in group if times[i] > max(1.5 * usual, usual + _TINY_MS)}
    return Diagnosis(
        list(found),
        "Slower than its twins",
        f"Up to {max(found.values(), default=0):.1f} times the median of layers with the same operators, "
        "shapes and types.",
        "Profile again, to rule out noise. If it stays, compare their kernels and their inputs' values.",
    )


def untrustworthy_profile(build: Build) -> Diagnosis | None:
    graph, profile = build.graph, build.graph.profile
    if profile is None or not profile.total_ms:
        return None
    doubts, layers, total = [], [], profile.total_ms
    if unmatched := attribution.unmatched_ms(graph):
        doubts.append(f"Rows with {unmatched / total:.1%} of the time name no layer of this stage.")
    gaps = {graph.index[r.name]: abs(r.time_ms - r.median_ms) for r in profile.rows if r.median_ms}
    noisy = [i for i, gap in gaps.items() if gap > 0.25 * graph.times[i]]
    if sum(gaps[i] for i in noisy) > 0.02 * total:
        doubts.append(f"The mean is over 25% from the median in {len(noisy)} of the layers.")
        layers = noisy
    whole = _doubts_about_the_whole(build, total)
    if not doubts and not whole:
        return None
    return Diagnosis(
        sorted(graph.times if whole else layers),
        "Doubtful profile",
        " ".join(doubts + whole),
        "Take the layers and the profile from the same build, time many iterations on an idle machine, "
        "and judge a change by the end-to-end time.",
        unmatched,
        always=True,
    )


RULES = (fallback, opaque_region, tiny_kernels, slow_axis, slow_outlier)
# About the files rather than the build, and worth saying however little time is at stake.
CAVEATS = (untrustworthy_profile,)


def _doubts_about_the_whole(build: Build, total: float) -> list[str]:
    profile, doubts = build.graph.profile, []
    if profile and profile.runs is not None and profile.runs < _FEW_RUNS:
        doubts.append(f"It rests on only {profile.runs} run{'s' * (profile.runs != 1)}.")
    compute = profile.facts.get("compute_ms") if profile else None
    if compute and total > 1.05 * compute:
        doubts.append(f"The layers add up to {total:.3g} ms, but a whole inference took {compute:.3g} ms.")
    side = [i for i in build.layers if build.traits[i].concurrent]
    if build.fraction(side) >= _HOT:
        doubts.append(
            f"{build.fraction(side):.0%} of the time is on side streams, which overlap the main one."
        )
    return doubts


def _awkward_axis(graph: Graph, node: Node) -> str | None:
    inputs = graph.inputs_of(node)
    shape = inputs[0].shape if inputs else None
    if not shape:
        return None
    if node.op == "Gather":
        axis = node.attributes.get("axis", 0)
        return f"axis {axis}" if isinstance(axis, int) and axis % len(shape) else None
    if not node.op.startswith("Reduce"):
        return None
    given = node.attributes.get("axes") or (inputs[1].value if len(inputs) > 1 else None)
    if not isinstance(given, list | tuple) or not given:
        return None
    axes = sorted(int(axis) % len(shape) for axis in given)
    kept_after = [
        size for axis, size in enumerate(shape) if axis > axes[0] and axis not in axes and size != 1
    ]
    return f"axes {axes}" if kept_after else None
