"""Nsight Systems' NVTX reports. TensorRT wraps each layer in a range that bears its name.

A report also lists ranges around the layers, within them and from start-up. Only the graph tells
which are layers, so rows are read as time per instance and `settle` finishes them at the join.
"""

from __future__ import annotations

import re
import statistics
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.file import File
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile, Recording, Timing
from stagemap.ir.run import Run
from stagemap.tools.common import limits
from stagemap.tools.tables import cells
from stagemap.tools.tensorrt.flags import NSYS_STATS
from stagemap.tools.tensorrt.grammar import region_of
from stagemap.tools.tool import Columns, Match


@dataclass
class Range:
    instances: float
    level: float = 0  # how deep it lies among the ranges, on average
    children: float = 0  # how many lie just within it, on average
    kernels: dict[str, float] | None = None  # the launches of each, in a report that gives no nesting


@dataclass(frozen=True)
class Ranges:
    nvtx_ranges: dict[str, Range]  # by the row's name


_Report = tuple[list[Timing], dict[str, Range]]

_REGION = "{ForeignNode["
_RULE = re.compile(r"^ *-{3,}(?: +-{2,}){3,} *$", re.M)  # under the titles of a report laid out for reading
_DOMAIN = re.compile(r"^(?:TensorRT)?:(?!:)")
_TENSORRT_OWN = re.compile(r"ExecutionContext::|(?:^|:)(?:enqueue(?:V\d)?$|myelin[-A-Z])")


def recognise(columns: Columns) -> bool:
    keys = ("range instances", "nvtx inst", "instances")
    is_summary = any(_title(columns, key) for key in keys) and _title(columns, "range", "nvtx range")
    return bool(is_summary or _title(columns, "projected duration"))


def aligned_columns(text: str, name: str) -> Columns | None:
    """The report that `nsys stats` prints by default, in which a rule of dashes shows each column's place."""
    if " PushPop " not in text:
        return None
    for rule in _RULE.finditer(text):
        starts = [dashes.start() for dashes in re.finditer("-+", rule[0])]
        header = text[text.rfind("\n", 0, rule.start() - 1) + 1 : rule.start()]
        spans = {header[span].strip(): span for span in map(slice, starts, [*starts[1:], None])}
        if not _title(spans, "total proj time", "projected duration", "kern inst"):
            continue
        end = text.find("\n\n", rule.end())
        lines = text[rule.end() : end if end >= 0 else None].strip("\n").split("\n")
        given = sum(bisect_left(starts, len(line)) for line in lines)
        limits.check_table(len(lines), len(spans), given, name)
        return {title: [_ungrouped(line[span].strip()) for line in lines] for title, span in spans.items()}
    return None


def _ungrouped(cell: str) -> str:
    return cell.replace(",", "") if re.fullmatch(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?", cell) else cell


def read(columns: Columns, file: File) -> Recording:
    table = _Table(columns, file.name)
    if _title(columns, "total proj time", "proj avg"):
        rows, ranges = _projected_summary(table)
    elif _title(columns, "projected duration"):
        rows, ranges = _projected_trace(table)
    elif _title(columns, "kern inst"):
        rows, ranges = _kernel_summary(table)
    else:
        raise StagemapError(
            f"{file.name} is an NVTX summary of host time: that of launching the work, not of doing it. "
            f"Run: {NSYS_STATS} report.nsys-rep"
        )
    cells.warn_of_gaps([name for name in table.ranges if name.strip(":") and name not in ranges], file.name)
    if not rows:
        raise StagemapError(f"{file.name} lists no NVTX range. Profile with nsys profile --trace=cuda,nvtx.")
    return Recording(file, Run("nsight"), rows, details=Ranges(ranges))


def speller(graph: Graph) -> Callable[[str], list[str]]:
    """A range's name may have its domain and a colon before it, and an aligned report cuts a long one."""
    names = sorted(node.name for node in graph.nodes)

    def beginning_with(start: str) -> list[str]:
        first = bisect_left(names, start)
        # Such names stand together, and two are enough to show that a cut name is ambiguous.
        return [name for name in names[first : first + 2] if name.startswith(start)]

    def spell(name: str) -> list[str]:
        spellings = [name, name.partition(":")[2]]
        if not name.endswith("…"):
            return spellings
        fitting = {whole for each in spellings if each[:-1] for whole in beginning_with(each[:-1])}
        return list(fitting) if len(fitting) == 1 else spellings

    return spell


def remedy(profile: Profile) -> str | None:
    """For a report that times regions as wholes, when the graph may list their kernels instead."""
    if not isinstance(profile.details, Ranges) or not any(_REGION in row.name for row in profile.rows):
        return None
    return (
        "A ForeignNode range times a whole region, and cannot be divided among its kernels. "
        "Leave out the layer file, and the region is mapped as one; or profile with trtexec."
    )


def layer_ranges(profile: Profile, details: Ranges) -> Profile:
    """The ranges that are layers. Most ranges are, so they lie at the commonest depth."""
    ranges = details.nvtx_ranges
    rows = [
        row for row in profile.rows if not _TENSORRT_OWN.search(row.name) and not cells.is_total(row.name)
    ]
    rows = [row for row in rows if row.name.startswith("TensorRT:")] or rows
    levels = Counter(ranges[row.name].level for row in rows)
    deepest_commonest = max(levels, key=lambda level: (levels[level], level), default=None)
    rows = [row for row in rows if ranges[row.name].level == deepest_commonest]
    return replace(profile, rows=[row._replace(name=_DOMAIN.sub("", row.name)) for row in rows])


def settle(details: Ranges, found: Match) -> Match:
    """Times per inference, without the unmatched ranges that would count a layer's time twice."""
    ranges, timed, others = details.nvtx_ranges, found.timed, found.unmatched
    layers = [ranges[row.name] for row in timed.values()]
    if not layers:
        return found
    # Most layers run once per inference; those in a loop run more often.
    runs = min(statistics.multimode(layer.instances for layer in layers))
    inside = min((layer.level for layer in layers if layer.children), default=float("inf"))
    launched: Any = Counter()
    for layer in layers:
        launched.update(layer.kernels or {})

    has_kernels = any(region_of(row.name) is not None for row in timed.values())
    has_regions = any(_REGION in row.name for row in timed.values())

    def repeats(name: str) -> bool:
        entry = ranges[name]
        # A region's range encloses those of its kernels, which are in another domain and so not its children.
        if (_REGION in name and has_kernels) or (region_of(name) is not None and has_regions):
            return True
        if entry.kernels is None:
            return bool(entry.children or entry.level > inside)
        # A kernel is listed under every range around it, so an outer range has all the layers' launches.
        shared = [kernel for kernel, count in entry.kernels.items() if 0 < launched[kernel] <= count]
        return len(shared) >= min(2, len(launched))

    def per_inference(row: Timing) -> Timing:
        times = ranges[row.name].instances / runs
        if round(times) and abs(times - round(times)) <= 0.1:  # a capture may begin or end within a run
            times = round(times)
        return row if times == 1 else row.times(times)

    kept = [
        row
        for row in others
        if not (_TENSORRT_OWN.search(row.name) or cells.is_total(row.name) or repeats(row.name))
    ]
    timed = {i: per_inference(row) for i, row in timed.items()}
    return Match(found.graph, timed, list(map(per_inference, kept)), has_own_ranges=True)


class _Table:
    def __init__(self, columns: Columns, name: str) -> None:
        self.columns, self.name = columns, name
        self.length = max(map(len, columns.values()))
        self.ranges = self.texts("nvtx range", "range", "name")

    def texts(self, *keys: str) -> list[str]:
        title = _title(self.columns, *keys)
        values = self.columns[title] if title else [""] * self.length
        return ["" if cells.is_missing(value) else str(value) for value in values]

    def counts(self, key: str, unit: float = 1.0) -> list[float | None]:
        title = _title(self.columns, key)
        if title is None:
            return [None] * self.length
        return cells.column(self.columns[title], title, self.name, cells.unit_of(title) or unit)

    def times(self, key: str) -> list[float | None]:
        return self.counts(key, cells.MILLISECONDS["ns"])  # older releases state no unit


def _title(columns: Iterable[str], *keys: str) -> str | None:
    """The first of these columns that is there, whatever its unit."""
    bare = {"".join(w for w in cells.words(title) if w not in cells.MILLISECONDS): title for title in columns}
    return next((bare[joined] for key in keys if (joined := key.replace(" ", "")) in bare), None)


def _projected_summary(table: _Table) -> _Report:
    """`nvtx_gpu_proj_sum`: a row for each range."""
    times = map(table.times, ("total proj time", "proj avg", "proj med"))
    counts = map(table.counts, ("range instances", "avg range lvl", "avg num child"))
    lines: Any = zip(table.ranges, *times, *counts, strict=True)
    rows, ranges = [], {}
    for name, total, mean, median, count, level, children in lines:
        if count and (mean is not None or total is not None):
            rows.append(Timing(name, total / count if mean is None else mean, median))
            ranges[name] = Range(count, level or 0, children or 0)
    return rows, ranges


def _projected_trace(table: _Table) -> _Report:
    """`nvtx_gpu_proj_trace`: a row for each instance of each range."""
    columns = table.times("projected duration"), table.counts("lvl"), table.counts("num child")
    series: dict[str, list[float]] = {}
    ranges = {}
    for name, time, level, children in zip(table.ranges, *columns, strict=True):
        if time is not None:
            series.setdefault(name, []).append(time)
            ranges[name] = Range(len(series[name]), level or 0, children or 0)
    return [Timing.of_runs(name, s) for name, s in series.items()], ranges


def _kernel_summary(table: _Table) -> _Report:
    """`nvtx_kern_sum`: a row for each kernel of each range in each thread."""
    texts = map(table.texts, ("pid", "tid", "kernel name"))
    numbers = *map(table.counts, ("nvtx inst", "kern inst")), *map(table.times, ("total time", "med"))
    lines: Any = zip(table.ranges, *texts, *numbers, strict=True)
    totals: dict[str, float] = {}
    medians: dict[str, float | None] = {}
    ranges: dict[str, Range] = {}
    per_thread: dict[tuple[str, str, str], float] = {}
    for name, process, thread, kernel, count, launches, total, median in lines:
        if not name.strip(":") or not count or total is None:
            continue  # kernels outside every range
        medians[name] = median if name not in totals and launches == count else None
        totals[name] = totals.get(name, 0) + total
        per_thread[name, process, thread] = max(count, per_thread.get((name, process, thread), 0))
        kernels = ranges.setdefault(name, Range(0)).kernels or {}
        ranges[name].kernels = kernels
        kernels[kernel] = kernels.get(kernel, 0) + (launches or 0)
    for (name, _, _), count in per_thread.items():
        ranges[name].instances += count
    return [
        Timing(name, total / ranges[name].instances, medians[name]) for name, total in totals.items()
    ], ranges
