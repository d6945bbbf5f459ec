"""Nsight Systems' NVTX reports. TensorRT wraps each layer in a range that bears its name.

A report also lists ranges around the layers, within them and from start-up. Only the graph tells
which are layers, so rows are read as time per instance and `settle` finishes them at the join.
"""

from __future__ import annotations

import re
import statistics
from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir import coverage
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile, Recording, Timing
from stagemap.ir.run import File, Run
from stagemap.tools.common import limits
from stagemap.tools.tables import cells
from stagemap.tools.tensorrt import nvtx
from stagemap.tools.tensorrt.flags import EXPORT_PROFILE, NSYS_STATS
from stagemap.tools.tensorrt.grammar import region_of
from stagemap.tools.tensorrt.nvtx import REGION, Range
from stagemap.tools.tool import Columns, Match


@dataclass(frozen=True)
class Ranges:
    nvtx_ranges: dict[str, Range]  # by the row's name


_Report = tuple[list[Timing], dict[str, Range]]

_RULE = re.compile(r"^ *-{3,}(?: +-{2,}){3,} *$", re.M)  # under the titles of a report laid out for reading
_DOMAIN = re.compile(r"^(?:TensorRT)?:(?!:)")
_OTHERS = "(other ranges)"
_CUT = 0.1  # of the runs: a capture may begin or end within one


def recognise(columns: Columns) -> bool:
    keys = ("range instances", "nvtx inst", "instances")
    is_summary = any(_title(columns, key) for key in keys) and _title(columns, "range", "nvtx range")
    return bool(is_summary or _title(columns, "projected duration", "total proj time", "kern inst"))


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
    rows = [row for row in rows if not cells.is_total(row.name)]
    if not rows:
        raise StagemapError(f"{file.name} lists no NVTX range. Profile with nsys profile --trace=cuda,nvtx.")
    if untimed := [
        name for name in table.ranges if name not in ranges and not cells.is_total(name.strip(":"))
    ]:
        raise StagemapError(
            f"{file.name} has no time or count for the range {untimed[0][:80]!r}. Remove the row, or run: "
            f"{NSYS_STATS} report.nsys-rep"
        )
    details = Ranges({row.name: replace(ranges[row.name], ms=row.time_ms) for row in rows})
    return Recording(file, Run("nsight"), rows, details=details)


def speller(graph: Graph) -> Callable[[str], list[str]]:
    """A range's name may have its domain and a colon before it, and an aligned report cuts a long one."""
    names = sorted(node.name for node in graph.nodes)

    def spell(name: str) -> list[str]:
        spellings = [name, name.partition(":")[2]]
        if not name.endswith("…"):
            return spellings
        fitting = {whole for each in spellings for whole in _beginning_with(names, each[:-1])}
        return list(fitting) if len(fitting) == 1 else spellings

    return spell


def _beginning_with(names: list[str], start: str) -> list[str]:
    """Such names stand together in a sorted list, and two are enough to show that a cut name is ambiguous."""
    first = bisect_left(names, start)
    return [name for name in names[first : first + 2] if start and name.startswith(start)]


def remedy(profile: Profile) -> str | None:
    """For a report that times regions as wholes, when the graph may list their kernels instead."""
    if not isinstance(profile.details, Ranges) or not any(REGION in row.name for row in profile.rows):
        return None
    return (
        "A ForeignNode range times a whole region, and cannot be divided among its kernels. "
        "Leave out the layer file, and the region is mapped as one; or profile with trtexec."
    )


def layer_ranges(profile: Profile, details: Ranges) -> Profile:
    """The ranges that are layers, where no graph tells."""
    layers = nvtx.likely_layers(details.nvtx_ranges)
    layers |= {_DOMAIN.sub("", name) for name in layers}  # as a schedule's rows have them
    rows = [row._replace(name=_DOMAIN.sub("", row.name)) for row in profile.rows if row.name in layers]
    return replace(profile, rows=rows)


def settle(details: Ranges, found: Match) -> Match:
    """Times per inference, in which each range has only what no other row counts."""
    ranges, graph = details.nvtx_ranges, found.graph
    rows = (*found.timed.values(), *found.unmatched)
    if not found.timed or any(row.name not in ranges or ranges[row.name].ms != row.time_ms for row in rows):
        return found._replace(has_own_ranges=True)  # the rows of a schedule are settled already
    layers = {row.name for row in found.timed.values()}
    runs = _runs(ranges, layers)
    own = nvtx.own_times(ranges, layers, runs)

    def per_inference(row: Timing) -> Timing:
        entry = ranges[row.name]
        times = entry.instances / runs
        if round(times) and abs(times - round(times)) <= _CUT:
            times = round(times)
        return row.times(times * own[row.name] / entry.total) if entry.total else row

    timed = {i: per_inference(row) for i, row in found.timed.items()}
    others = [per_inference(row) for row in found.unmatched if row.name in own]
    others += [Timing(name, ms / runs) for name, ms in own.items() if name not in ranges]
    foreign = nvtx.foreign_layers(ranges, layers)
    untimed = [graph.nodes[i].name for i in coverage.untimed_layers(graph, timed)]
    is_opened = any(region_of(name) is not None for name in untimed)
    # Neither a region that the graph shows as kernels, nor a cut name that fits several layers, is foreign.
    starts = sorted(untimed)
    foreign = {
        name
        for name in foreign
        if not (is_opened and REGION in name)
        and not (
            name.endswith("…")
            and any(_beginning_with(starts, s) for s in (name[:-1], name[:-1].partition(":")[2]))
        )
    }
    users = [row for row in others if row.name not in foreign]
    # Names that are no layer's speak of another build if they are many, or if layers are left without a time.
    if users and (untimed or len(others) > len(timed) or any(" + " in row.name for row in users)):
        rest = Timing(_OTHERS, sum(row.time_ms for row in users))
        others = [*(row for row in others if row.name in foreign), rest]
    is_sure = any(row.name.startswith("TensorRT:") or row.name.endswith("…") for row in others)
    return Match(graph, timed, others, has_own_ranges=not is_sure)


def _runs(ranges: dict[str, Range], layers: set[str]) -> float:
    """A layer in a loop runs more often than the engine, and one in a branch less often."""
    counts = [ranges[name].instances for name in layers]
    least, usual = min(counts), min(statistics.multimode(counts))
    calls = max((entry.instances for name, entry in ranges.items() if nvtx.ENQUEUE.search(name)), default=0)
    if abs(usual - calls) <= _CUT * calls:
        return usual
    if calls and least >= (1 - _CUT) * calls:
        return calls
    if least >= (1 - _CUT) * usual or least == usual - 1 > 1:
        return usual
    raise StagemapError(
        f"In Nsight Systems' report, most layers ran {usual:g} times and some {least:g} times, and no range "
        f"of TensorRT's enqueue counts the inferences. Keep that row in the report, or use {EXPORT_PROFILE}."
    )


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
    counts = map(table.counts, ("range instances", "avg range lvl", "avg num child", "total gpu ops"))
    lines: Any = zip(table.ranges, *times, *counts, strict=True)
    rows: dict[str, Timing] = {}
    ranges: dict[str, Range] = {}
    for name, total, mean, median, count, level, children, operations in lines:
        if not count or (mean is None and total is None):
            continue
        row = Timing(name, total / count if mean is None else mean, median)
        if name in rows:  # names that were cut short may be equal
            before = ranges[name]
            time = (rows[name].time_ms * before.instances + row.time_ms * count) / (before.instances + count)
            row, count = Timing(name, time), count + before.instances
            operations = operations and operations + (before.operations or 0)
        rows[name], ranges[name] = row, Range(count, level or 0, children or 0, operations=operations)
    return list(rows.values()), ranges


def _projected_trace(table: _Table) -> _Report:
    """`nvtx_gpu_proj_trace`: a row for each instance of each range."""
    counts = map(table.counts, ("lvl", "num child", "num gpu ops"))
    lines: Any = zip(table.ranges, table.times("projected duration"), *counts, strict=True)
    series: dict[str, list[Any]] = {}
    for name, time, level, children, operations in lines:
        if time is not None:
            series.setdefault(name, []).append((time, level or 0, children or 0, operations or 0))
    rows, ranges = [], {}
    for name, instances in series.items():
        times, levels, children, operations = zip(*instances, strict=True)
        rows.append(Timing.of_runs(name, times))
        level, children = statistics.fmean(levels), statistics.fmean(children)
        ranges[name] = Range(len(times), level, children, operations=sum(operations) or None)
    return rows, ranges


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
        kernels = ranges.setdefault(name, Range(0)).kernel_ms
        kernels[kernel] = kernels.get(kernel, 0) + total
    for (name, _, _), count in per_thread.items():
        ranges[name].instances += count
    return [
        Timing(name, total / ranges[name].instances, medians[name]) for name, total in totals.items()
    ], ranges
