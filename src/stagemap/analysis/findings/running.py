"""How the build runs as a whole, and which of its layers are slower than they should be."""

from __future__ import annotations

from collections import defaultdict
from statistics import median

from stagemap.analysis.findings.finding import short_name
from stagemap.ir import ops, stacks, work
from stagemap.ir.build import Build, Diagnosis, counted, tally
from stagemap.ir.graph import Graph, Node
from stagemap.ir.roles import Dependence, dependences

_TINY_MS = 0.01
_HOT = 0.03  # of the total
_BEYOND_NOISE = 3  # spreads
_NOTABLE = ("attention", "conv", "matmul", "reduce", "norm", "resize", "pool", "index")
_REWRITE = "Rewrite these operators with supported ones, or supply a converter or plugin."
_LARGE = 0.05  # of the total
_NAMED = 3
# A layer is slow for its work if, at the rates of the stage's better layers, it would take under a tenth
# of its time. Layers that take little more than a launch cannot reach any rate.
_FAR_BELOW = 10
_LAUNCH_MS = 0.01


def fallback(build: Build) -> Diagnosis:
    fallen = sorted(
        (i for i in build.handed_back if build.nodes[i].hints.fallback), key=lambda i: -build.weight(i)
    )
    if not fallen and (left := _left_work(build)):
        return _left_behind(left)
    where = " and ".join(sorted({provider for i in fallen if (provider := build.nodes[i].provider)}))
    evidence = tally(f"{build.nodes[i].name} ({build.nodes[i].op})" for i in fallen)
    evidence += f" ran on {where}." if where else " ran in the framework."
    if copies := len(build.handed_back) - len(fallen):
        evidence += f" It takes {counted(copies, 'more layer')} to hand the data over and back."
    if any(row.measures == "wait" for i, row in build.rows.items() if i in build.handed_back):
        evidence += " A copy to the host also waits for the device to finish, and its time includes that."
    return Diagnosis(
        list(build.handed_back),
        "Fell back to another provider" if where else "Handed back to the framework",
        f"{evidence} Nothing fuses across them.",
        _REWRITE,
        always=bool(fallen),
    )


def _left_work(build: Build) -> list[Node]:
    """An engine also drops views, constants and checks without a trace, so these prove nothing."""
    if not build.source:
        return []
    depends, nodes = dependences(build.source), build.source.nodes
    computing = (nodes[i] for i in build.left_behind if depends[i] == Dependence.DATA)
    return [node for node in computing if ops.node_category(node) not in ("view", "cast")]


def _left_behind(nodes: list[Node]) -> Diagnosis:
    places = [stacks.location(node.stack) for node in nodes]
    named = (f"{node.op} at {place}" if place else node.op for node, place in zip(nodes, places, strict=True))
    return Diagnosis(
        [],
        "Left in the framework",
        f"No engine runs {tally(named)}. The framework does, so no profile here holds their time, "
        "and nothing fuses across them.",
        _REWRITE,
        always=True,
        module=next((node.module for node in nodes if node.module), None),
        location=next(filter(None, places), None),
    )


def opaque_region(build: Build) -> Diagnosis:
    opaque = [i for i in build.layers if build.nodes[i].hints.spans or build.traits[i].opaque]
    inside = [node for i in opaque for node in build.source_nodes(i) if ops.node_category(node) in _NOTABLE]
    inside.sort(key=lambda node: _NOTABLE.index(ops.node_category(node)))
    kinds = list(dict.fromkeys(node.op for node in inside))
    return Diagnosis(
        opaque,
        "Opaque regions",
        "Each is a compiled subgraph that is reported as one layer, so any split of its time among its "
        "sources is an estimate." + (f" Inside are {tally(kinds, most=6)}." if kinds else ""),
        "Look inside these regions with the profiler of the compiler that made them.",
    )


def tiny_kernels(build: Build) -> Diagnosis:
    times = build.times if build.in_ms else {}
    tiny = [i for i in build.layers if times.get(i, _TINY_MS) < _TINY_MS]
    evidence = f"{len(tiny)} of {len(build.layers)} layers take under {_TINY_MS} ms each."
    enqueue, compute = build.graph.run.enqueue_ms, build.graph.run.compute_ms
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
    hot = (i for i in build.layers if build.is_timed and build.fraction([i]) >= _HOT)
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
        "Reorder the tensor where it is made, so as to gather along axis 0 or reduce over the last axes.",
    )


def slow_outlier(build: Build) -> Diagnosis:
    graph, alike = build.graph, defaultdict(list)
    # By medians, and on the main stream only, so that a disturbed or overlapped layer is not blamed.
    times = {i: build.rows[i].ms("median") for i in build.times if build.is_steady}
    for i in build.products:
        node = build.nodes[i]
        if i in times and not build.traits[i].concurrent and (flops := work.flops(graph, node)):
            tensors = tuple((t.shape, t.dtype) for t in (*graph.inputs_of(node), *graph.outputs_of(node)))
            alike[node.operators, tensors, flops].append(i)
    found: dict[int, float] = {}
    for group in alike.values():
        usual = median(times[i] for i in group)
        if len(group) >= 3 and usual:
            for i in group:
                noise = _BEYOND_NOISE * (build.rows[i].spread_ms or 0)
                if times[i] - usual > max(0.5 * usual, _TINY_MS, noise):
                    found[i] = times[i] / usual
    return Diagnosis(
        list(found),
        "Slower than its twins",
        f"Up to {max(found.values(), default=0):.1f} times the median of layers with the same operators, "
        "shapes and types.",
        "Profile again, to rule out noise. If it stays, compare their kernels and their inputs' values.",
    )


RULES = (fallback, opaque_region, tiny_kernels, slow_axis, slow_outlier)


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


# The slowest layers, where no other rule has anything to say of them.


def slow_for_its_work(build: Build) -> Diagnosis | None:
    if not build.is_steady:
        return None
    times = {i: ms for i in build.layers if i in build.times and (ms := build.rows[i].ms("median"))}
    suspects = [
        i
        for i in _unexplained(build)
        if build.fraction([i]) >= _LARGE / 2 and times.get(i, 0) > 2 * _LAUNCH_MS
    ]
    amounts = {i: _amounts(build, i) for i in times} if suspects else {}
    flops_per_ms = _good([flops / times[i] for i, (flops, _) in amounts.items() if flops])
    bytes_per_ms = _good([moved / times[i] for i, (_, moved) in amounts.items() if moved])
    found = {}
    for i in suspects:
        flops, moved = amounts[i]
        if flops is not None and moved and flops_per_ms and bytes_per_ms:
            needed = max(flops / flops_per_ms, moved / bytes_per_ms)
            if times[i] > _FAR_BELOW * needed:
                found[i] = needed
    layers = list(found) if build.fraction(found) >= _LARGE else []
    return Diagnosis(
        layers,
        "Slow for its work",
        f"{'; '.join(_described(build, i) for i in layers[:_NAMED])}. At the rates of this stage's better "
        f"layers, that arithmetic and traffic would take {sum(found.values()):.2g} ms.",
        "Try other sizes, or another form of the operator. Few channels, rows or columns leave most of a "
        "kernel's lanes idle."
        if all(build.category[i] in work.PRODUCTS for i in layers)
        else "Give the operator a smaller input, try another form of it, or move it out of the model. "
        "Sorting, scattered reads and too little parallel work are the usual causes.",
    )


LAST_RESORTS = (slow_for_its_work,)


def _unexplained(build: Build) -> list[int]:
    """Slowest first."""
    left = [i for i in build.layers if build.is_timed and i in build.times and i not in build.explained]
    return sorted(left, key=lambda i: -build.times[i])


def _amounts(build: Build, layer: int) -> tuple[float | None, float | None]:
    node = build.nodes[layer]
    return work.flops(build.graph, node), work.bytes_moved(build.graph, node)


def _good(rates: list[float]) -> float | None:
    """The middle of the three best, since the best may be a layer whose amount is overstated."""
    return median(sorted(rates)[-3:]) if rates else None


def _described(build: Build, layer: int) -> str:
    node, time_ms = build.nodes[layer], build.times[layer]
    said = short_name(node)
    main = min(node.operators, key=lambda op: ops.CATEGORIES.index(ops.category((op,))))
    if ops.known(main) and main.lower() not in said.lower():
        said += f" ({main})"
    flops, moved = _amounts(build, layer)
    rates = [f"{_rounded(moved / time_ms * 1e-6)} GB/s"] if moved else []
    if flops and build.category[layer] in work.PRODUCTS:
        rates.insert(0, f"{_rounded(flops / time_ms * 1e-9)} TFLOP/s")
    percent = build.percent(time_ms)
    amount = f"{time_ms:.3g} ms" if percent is None else f"{percent:.1f}%"
    return f"{said} takes {amount}" + (f", at {' and '.join(rates)}" if rates else "")


def _rounded(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
