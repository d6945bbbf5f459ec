"""The slowest layers, where no other rule has anything to say of them."""

from __future__ import annotations

from collections import defaultdict
from statistics import median

from stagemap.ir import ops, work
from stagemap.ir.build import Build, Diagnosis

_HOT = 0.05  # of the total
_NAMED = 3
_LONGEST_NAME = 60
# A layer is slow for its work if, at the rates of the stage's better layers, it would take under a tenth
# of its time. Layers that take little more than a launch cannot reach any rate.
_FAR_BELOW = 10
_LAUNCH_MS = 0.01


def slow_for_its_work(build: Build) -> Diagnosis | None:
    if not build.is_steady:
        return None
    times = {i: ms for i in build.layers if i in build.times and (ms := build.rows[i].ms("median"))}
    suspects = [
        i for i in _unexplained(build) if build.fraction([i]) >= _HOT / 2 and times.get(i, 0) > 2 * _LAUNCH_MS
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
    layers = list(found) if build.fraction(found) >= _HOT else []
    return Diagnosis(
        layers,
        "Slow for its work",
        f"{_described(build, [[i] for i in layers])} At the rates of this stage's better layers, that "
        f"arithmetic and traffic would take {sum(found.values()):.2g} ms.",
        "Few channels, rows or columns leave most of a kernel's lanes idle. Try other sizes, or another form."
        if all(build.category[i] in work.PRODUCTS for i in layers)
        else "Sorting, scattered reads and too little parallel work are the usual causes. Give it a smaller "
        "input, try another form of the operator, or move it out of the model.",
    )


def hot_layer(build: Build) -> Diagnosis:
    """Each layer with a twentieth of the time. Without any, the slowest and the costliest repeated one."""
    left = _unexplained(build)
    groups = [[i] for i in left if build.fraction([i]) >= _HOT]
    if left and not groups:
        alike = defaultdict(list)
        for i in left:
            alike[(build.nodes[i].operators, *(t.shape for t in build.ends(i)))].append(i)
        heaviest = max(alike.values(), key=build.fraction)
        if build.ends(heaviest[0])[1].shape and build.fraction(heaviest) >= _HOT:
            groups.append(heaviest)
        slowest = max(build.layers, key=build.weight)
        unnamed = slowest in left and not any(slowest in group for group in groups)
        if unnamed and build.fraction([slowest]) >= _HOT / 2:
            groups.append([slowest])
    layers = [i for group in groups for i in group]
    rated = any(_amounts(build, i)[1] for i in layers)
    return Diagnosis(
        layers,
        "Slowest layers",
        f"{_described(build, groups)} No rule finds a cause in these files.",
        "Set their rates against the device's peaks. Near a peak, only a narrower type or less work helps."
        if rated
        else "With their shapes and types, more could be said.",
    )


RULES = (slow_for_its_work, hot_layer)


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


def _described(build: Build, groups: list[list[int]]) -> str:
    return "; ".join(_one(build, group) for group in groups[:_NAMED]) + "."


def _one(build: Build, group: list[int]) -> str:
    node, time_ms = build.nodes[group[0]], build.times[group[0]]
    half = _LONGEST_NAME // 2
    said = node.name if len(node.name) <= _LONGEST_NAME else f"{node.name[:half]}…{node.name[-half:]}"
    main = min(node.operators, key=lambda op: ops.CATEGORIES.index(ops.category((op,))))
    if ops.known(main) and main.lower() not in said.lower():
        said += f" ({main})"
    said += f" and {len(group) - 1} like it take" if len(group) > 1 else " takes"
    flops, moved = _amounts(build, group[0]) if build.in_ms else (None, None)
    rates = [f"{_rounded(moved / time_ms * 1e-6)} GB/s"] if moved else []
    if flops and build.category[group[0]] in work.PRODUCTS:
        rates.insert(0, f"{_rounded(flops / time_ms * 1e-9)} TFLOP/s")
    percent = build.percent(time_ms := sum(build.times[i] for i in group))
    amount = f"{time_ms:.3g} ms" if percent is None else f"{percent:.1f}%"
    return f"{said} {amount}" + (f", at {' and '.join(rates)}" if rates else "")


def _rounded(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
