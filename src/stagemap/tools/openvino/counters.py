"""benchmark_app's summary, and performance counters: its reports, or a request's `profiling_info`.

A table lists the layers of the compiled model in the order that they run. After each come the operations
that were fused into it, with no kernel and no time.
"""

from __future__ import annotations

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from stagemap.errors import StagemapError
from stagemap.ir.graph import About, Graph, Node
from stagemap.ir.profile import Profile, Recording, Timing
from stagemap.ir.run import File, Latency, Run
from stagemap.tools.common import limits
from stagemap.tools.common.scopes import Namer
from stagemap.tools.openvino import layers
from stagemap.tools.openvino.operators import dtype_of
from stagemap.tools.tool import Match

_ENDS = ("Parameter", "Input", "Result", "Output", "Constant", "Const")
_SERIAL_NUMBER = re.compile(r"(?<![^_/])([A-Z][A-Za-z0-9]*_)\d+")
_AGAIN = "Run benchmark_app again with -report_type detailed_counters."
# The keys in the Python tool's report, and in the C++ tool's CSV and JSON.
_MEAN = ("avg latency", "average latency (ms)", "latency_avg")
_MEDIAN = ("latency (ms)", "median latency (ms)", "latency_median")
_RUNS = ("total number of iterations", "iterations_num")
_PROFILING = ("pc", "perf_counts", "pcsort", "perf_counts_sort", "exec_graph_path")


@dataclass(frozen=True)
class Layers:
    layers: list[tuple[str, str, list[str]]]  # for each row: its type, its kernel, and its operations' names
    sorted: bool = False  # by time


class Row(NamedTuple):
    name: str
    kind: str
    kernel: str
    time: Any  # milliseconds, as the file has them


def from_csv(text: str, file: File) -> Recording:
    text = text.lstrip("\ufeff")
    if text.startswith("layerName;"):  # not quoted, so a name may hold the separator
        lines = [line.rstrip().removesuffix(";").rsplit(";", 5) for line in text.split("\n")]
    else:
        try:
            lines = list(csv.reader(io.StringIO(text)))
        except csv.Error as error:
            raise StagemapError(f"{file.name} is damaged ({error}). {_AGAIN}") from error
    tables: list[list[Row]] = []
    for cells in lines:
        if cells[:2] == ["layerName", "execStatus"]:
            tables.append([])
        elif len(cells) >= 6 and cells[1] and tables:  # the row of totals has no status
            tables[-1].append(Row(cells[0], cells[2], cells[3], cells[4]))
        elif any(cells) and not cells[0].startswith("Total"):
            raise StagemapError(f"{file.name} is cut off or damaged at {';'.join(cells)[:80]!r}. {_AGAIN}")
    return _profile(tables, file, is_sorted="proportion" in text.partition("\n")[0])


def from_json(document: dict[str, Any], file: File) -> Recording:
    found: Any = document.get("detailed_performance", document.get("avg_performance"))
    try:
        tables = [
            [
                Row(str(n["name"]), str(n["node_type"]), str(n["exec_type"]), n["real_time"])
                for n in t["nodes"]
            ]
            for t in (found if isinstance(found, list) else [found])
        ]
    except (KeyError, TypeError) as error:
        raise StagemapError(f"{file.name} is a damaged report of counters ({error!r}). {_AGAIN}") from error
    return _profile(tables, file, is_sorted=document.get("report_type") == "sorted")


def from_objects(infos: Iterable[Any], file: File) -> Recording:
    rows = [Row(i.node_name, i.node_type, i.exec_type, i.real_time.total_seconds() * 1000) for i in infos]
    return _profile([rows], file, is_sorted=False)


def _profile(tables: list[list[Row]], file: File, *, is_sorted: bool) -> Recording:
    # The requests of one stream share their counters. Equal tables are one measurement, not several.
    timed = [tuple(row._replace(time=_milliseconds(row, file)) for row in table) for table in tables]
    distinct = [table for table in dict.fromkeys(timed) if any(row.time for row in table)]
    if not distinct:
        raise StagemapError(
            f"{file.name} holds counters, but no time. Compile with PERF_COUNT and run the model first. "
            "The Python benchmark_app's average report in JSON has this fault: ask for detailed_counters."
        )
    first = distinct[0]
    limits.check_nodes(len(first), file.name)
    if any([row.name for row in table] != [row.name for row in first] for table in distinct):
        raise StagemapError(
            f"The tables of {file.name} list different layers, or the last is cut off. {_AGAIN}"
        )
    rows: list[Timing] = []
    described: list[tuple[str, str, list[str]]] = []
    for same in zip(*distinct, strict=True):
        name, kind, kernel, _ = same[0]
        times = [row.time for row in same]
        if any(times) or not (kernel == "undef" or kind in _ENDS):
            rows.append(Timing.of_runs(name, times))
            described.append((kind, kernel, [name]))
        elif kernel == "undef" and described and not is_sorted:
            described[-1][2].append(name)
    return recording(rows, file, Layers(described, is_sorted))


def recording(rows: list[Timing], file: File, details: Layers | None = None) -> Recording:
    """A counter is a mean over all the runs of a request, which it does not count."""
    return Recording(file, Run("openvino"), rows, warm_up="mixed", is_whole=True, details=details)


def _milliseconds(row: Row, file: File) -> float:
    try:
        time = float(row.time)
    except (TypeError, ValueError, OverflowError):
        time = math.nan
    if not 0 <= time < 1e100:
        raise StagemapError(f"{file.name} gives {row.name[:80]!r} the time {str(row.time)[:40]!r}. {_AGAIN}")
    return time


def match(graph: Graph, profile: Profile) -> Match | None:
    """Counters time a runtime graph only. A layer keeps the name of one of the source's nodes, but does more.

    Each compilation gives new serial numbers to generated names, so those are joined in their order.
    """
    if profile.run.tool != "openvino":
        return None
    if graph.format != "openvino":
        return Match(graph, {}, list(profile.rows))
    timed: dict[int, Timing] = {}
    left, namer = [], Namer(row.name for row in profile.rows)
    for row in profile.rows:
        if (i := graph.index.get(namer.unique(row.name))) is None:
            left.append(row)
        else:
            timed[i] = row
    if not left or (isinstance(profile.details, Layers) and profile.details.sorted):
        return Match(graph, timed, left)
    free: dict[str, list[int]] = {}
    for i in _run_each_time(graph):
        if i not in timed:
            free.setdefault(_unnumbered(graph.nodes[i].name), []).append(i)
    counts, unmatched = Counter(_unnumbered(row.name) for row in left), []
    turns = {key: iter(nodes) for key, nodes in free.items() if len(nodes) == counts[key]}
    for row in left:
        if (key := _unnumbered(row.name)) in turns:
            timed[next(turns[key])] = row
        else:
            unmatched.append(row)
    return Match(graph, timed, unmatched)


def _run_each_time(graph: Graph) -> Sequence[int]:
    """The layers that counters list: all but those that only prepare weights."""
    fixed = {name for name, tensor in graph.tensors.items() if tensor.role == "weight"}
    found = []
    for i, node in enumerate(graph.nodes):
        if node.inputs and fixed.issuperset(node.inputs):
            fixed.update(node.outputs)
        else:
            found.append(i)
    return found


def _unnumbered(name: str) -> str:
    return _SERIAL_NUMBER.sub(r"\1", name)


def schedule(profile: Profile) -> Graph | None:
    """The layers in their order, without tensors."""
    if not isinstance(profile.details, Layers):
        return None
    nodes, namer = [], Namer(row.name for row in profile.rows)
    for row, (kind, kernel, originals) in zip(profile.rows, profile.details.layers, strict=True):
        attributes = {
            layers.ORIGINALS: "" if kind == "Reorder" else ",".join(originals),
            "primitiveType": kernel,
        }
        node = Node(namer.unique(row.name), kind, attributes=attributes)
        node.precision = (
            dtype_of(found[1]) if (found := re.search(r"_((?:b?f|fp|i|u)\d+)$", kernel, re.I)) else None
        )
        layers.describe(node, layers.originals_of(node))
        nodes.append(node)
    layers.name_served_by_reorders(nodes)
    about = About(sorted_by="time" if profile.details.sorted else None)
    return Graph("openvino", profile.file, nodes, {}, level=3, about=about)


def summary_from_csv(text: str, file: File) -> Recording:
    return _benchmark(dict(line.split(";")[:2] for line in text.split("\n") if ";" in line), file)


def summary_from_json(document: dict[str, Any], file: File) -> Recording:
    sections = (section for section in document.values() if isinstance(section, dict))
    return _benchmark({key: value for section in sections for key, value in section.items()}, file)


def _benchmark(listed: Mapping[Any, Any], file: File) -> Recording:
    values = {str(key).lstrip("-").lower(): str(value) for key, value in listed.items()}

    def number(keys: tuple[str, ...]) -> float | None:
        texts = (values[key] for key in keys if key in values)
        return next((float(text) for text in texts if text.replace(".", "", 1).isdecimal()), None)

    if (mean := number(_MEAN)) is None:
        raise StagemapError(
            f"{file.name} is benchmark_app's summary, but has no latency: the run failed, or used several "
            "devices. For times by layer, pass the runtime graph or the counters' report."
        )
    counts = values.get("report_type", "").endswith(("average_counters", "detailed_counters"))
    profiled = counts or not values.keys().isdisjoint(_PROFILING)
    latency = Latency(mean, number(_MEDIAN), runs=int(number(_RUNS) or 0) or None, profiled=profiled)
    device = values.get("target device") or values.get("target_device")
    return Recording(file, Run("openvino", device=device, latency=latency))
