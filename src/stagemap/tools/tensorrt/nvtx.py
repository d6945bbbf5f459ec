"""Which NVTX ranges lie within which. A report names no parents, and gives only sums over instances."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from stagemap.tools.tensorrt.grammar import region_of

REGION = "{ForeignNode["
ENQUEUE = re.compile(r"(?:^|:)enqueue(?:V\d)?$|ExecutionContext::execute")

_DOMAINS = ("TensorRT:", "myelin-exec:")
_TENSORRT_OWN = re.compile(r"ExecutionContext::|(?:^|:)(?:enqueue(?:V\d)?$|myelin[-A-Z])")
_ROUNDING = 1e-4
_MOST = 0.9  # a report rounds its averages to a tenth


@dataclass
class Range:
    instances: float
    level: float = 0  # how deep it lies among the ranges, on average
    children: float = 0  # how many lie just within it, on average
    operations: float | None = None  # on the GPU, in all instances
    kernel_ms: dict[str, float] = field(default_factory=dict)  # in a report that gives no nesting
    ms: float | None = None  # of one instance

    @property
    def total(self) -> float:
        return (self.ms or 0) * self.instances


@dataclass
class _Holders:
    """The ranges of one kind and depth that hold others, and what is left of them."""

    kind: str
    level: float
    names: list[str] = field(default_factory=list)
    places: float = 0  # for instances of other ranges
    ms: float = 0
    operations: float = 0
    is_used: bool = False


def likely_layers(ranges: dict[str, Range]) -> set[str]:
    names = [name for name in ranges if not _is_tensorrts(name)]
    if any(REGION in name for name in names):
        names = [name for name in names if region_of(name) is None]
    if any(name.startswith("TensorRT:") for name in ranges):
        return {name for name in names if name.startswith(_DOMAINS)}
    if any(entry.kernel_ms for entry in ranges.values()):
        own = _by_kernels(ranges, ())
        return {name for name in names if math.isclose(own.get(name, 0), ranges[name].total)}
    depth = min((entry.level for name, entry in ranges.items() if ENQUEUE.search(name)), default=-1)
    names = [name for name in names if ranges[name].level > depth] or names
    return {name for name in names if REGION in name or not ranges[name].children} or set(names)


def foreign_layers(ranges: dict[str, Range], layers: Collection[str]) -> set[str]:
    """The ranges that may be layers of another engine. The rest are the user's own."""
    others = [name for name in ranges if name not in layers and not _is_tensorrts(name)]
    if any(name.startswith("TensorRT:") for name in layers):
        return {name for name in others if name.startswith(_DOMAINS)}
    levels = {ranges[name].level for name in layers}
    return {name for name in others if ranges[name].level in levels and not ranges[name].children}


def own_times(ranges: dict[str, Range], layers: Collection[str], runs: float) -> dict[str, float]:
    """The total of each range that no other counts. A layer keeps all within it but other layers."""
    if any(entry.kernel_ms for entry in ranges.values()):
        return _by_kernels(ranges, layers)

    def kind_of(name: str) -> str:
        if name in layers:
            return "layer"
        return "region" if REGION in name else "tensorrt" if _is_tensorrts(name) else "user"

    pools: dict[tuple[str, float, bool], _Holders] = {}
    has_kernels = any(region_of(name) is not None for name in ranges)

    def hold(name: str, kind: str) -> None:
        entry = ranges[name]
        if entry.children or (REGION in name and has_kernels):
            pool = pools.setdefault((kind, entry.level, REGION in name), _Holders(kind, entry.level))
            pool.names.append(name)
            pool.places += entry.instances * entry.children
            pool.ms += entry.total
            pool.operations += math.nan if entry.operations is None else entry.operations

    own, kinds = {}, {name: kind_of(name) for name in ranges}
    # From the outside in, so that a range's holder is known before the range itself is.
    for name in sorted(ranges, key=lambda n: (region_of(n) is not None, ranges[n].level, kinds[n] != "user")):
        entry, kind = ranges[name], kinds[name]
        # A region's kernels may be in another domain, and then do not count as its children.
        regions = [pool for key, pool in pools.items() if key[2]] if region_of(name) is not None else []
        shares = (
            [(max(regions, key=lambda pool: pool.ms), 1.0)]
            if regions
            else _shares(entry, kind, pools.values())
        )
        if shares and kind != "layer" and all(pool.kind in ("layer", "inner") for pool, _ in shares):
            kind = "inner"
        for pool, share in shares:
            pool.places -= share * entry.instances
            if kind != "inner":
                pool.ms, pool.is_used = pool.ms - share * entry.total, True
                pool.operations -= share * (entry.operations or 0)
        hold(name, kind)
        if kind not in ("inner", "tensorrt"):
            own[name] = entry.total
    for pool in pools.values():
        whole = sum(ranges[name].total for name in pool.names)
        if pool.kind == "layer":
            own.update((name, own[name] * max(pool.ms, 0) / (whole or 1)) for name in pool.names)
        elif pool.is_used:
            for name in pool.names:
                own.pop(name, None)
            if pool.ms > _ROUNDING * whole and _has_work(pool, ranges, runs):
                name = ", ".join(pool.names) if pool.kind == "user" else "(outside the layers)"
                own[name] = own.get(name, 0) + pool.ms
    return own


def _shares(entry: Range, kind: str, pools: Collection[_Holders]) -> list[tuple[_Holders, float]]:
    """What holds a range, with its share of the instances: some may be a warm-up outside the user's range."""

    def rank(pool: _Holders) -> tuple[float, bool, bool, float]:
        fits = pool.places > _MOST * entry.instances and pool.ms >= (1 - _ROUNDING) * entry.total
        is_likely = (pool.kind == "tensorrt") == (kind in ("layer", "region")) and pool.kind != "layer"
        return abs(entry.level - 1 - pool.level), not fits, not is_likely, pool.places

    found, left = [], min(entry.level, 1)
    ranked = sorted(pools, key=rank) if left else []
    for pool in ranked:
        if (share := min(left, pool.places / entry.instances)) > (1 - _MOST) * left > 0:
            share = left if share > _MOST * left else share
            found.append((pool, share))
            left -= share
    return found or [(pool, left) for pool in ranked[:1] if pool.level < entry.level]


def _has_work(pool: _Holders, ranges: dict[str, Range], runs: float) -> bool:
    """A range lasts from its first kernel to its last, so without kernels of its own the rest is idle."""
    if pool.kind == "tensorrt":
        return pool.operations >= 0.5 and any(map(ENQUEUE.search, pool.names))
    if math.isnan(pool.operations):  # the rest of a range around several inferences lies between them
        return any(ranges[name].instances >= runs for name in pool.names)
    return abs(pool.operations) >= 0.5


def _by_kernels(ranges: dict[str, Range], layers: Collection[str]) -> dict[str, float]:
    """A kernel is listed under every range around it, so equal times of a kernel show the same launches."""
    own: dict[str, float] = {}
    counted: dict[str, float] = defaultdict(float)
    seen: set[tuple[str, float]] = set()
    of_layers = {kernel for name in layers for kernel in ranges[name].kernel_ms}
    for name in sorted(ranges, key=lambda name: (name not in layers, ranges[name].total)):
        kernels = ranges[name].kernel_ms
        if name not in layers:
            if _is_tensorrts(name):
                continue
            if len(of_layers & kernels.keys()) >= min(2, len(of_layers) or 2) or any(
                each in seen or math.isclose(each[1], counted[each[0]]) for each in kernels.items()
            ):
                kernels = {kernel: max(ms - counted[kernel], 0) for kernel, ms in kernels.items()}
        seen.update(ranges[name].kernel_ms.items())
        for kernel, ms in kernels.items():
            counted[kernel] += ms
        if name in layers or sum(kernels.values()) > _ROUNDING * ranges[name].total:
            own[name] = sum(kernels.values())
    return own


def _is_tensorrts(name: str) -> bool:
    return _TENSORRT_OWN.search(name) is not None and region_of(name) is None
