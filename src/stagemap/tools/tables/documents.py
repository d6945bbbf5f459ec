"""Timings in JSON or plain objects: rows, Chrome traces, names with times, latencies, and wrappers."""

from __future__ import annotations

import re
import statistics
from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.profile import Recording
from stagemap.ir.run import File, Latency, Run
from stagemap.tools.common import limits
from stagemap.tools.tables import cells, tables, traces
from stagemap.tools.tool import Columns

_RUN_COUNTS = ("count", "iterations", "runs")
_PRINTED = re.compile(r"^(.+): (\d+(?:\.\d+)?(?:e[-+]\d\d)?) ?ms[ \t]*$", re.M)


def read(document: Any, file: File, *, beside_layers: bool) -> Recording | None:
    """The timings in a document, or None. Beside an engine's layers, only rows with names and times count."""
    if isinstance(document, dict) and "latencies_ms" in document and not beside_layers:
        return _benchmark(document, file)
    if isinstance(document, dict) and tables.has_names_and_times(list(document)) and not beside_layers:
        if columns := _columns(document, file.name):
            return tables.read_columns(columns, file)
        document = [document]
    if _are_pairs(document):
        return _without_unit(document, file)
    level: list[tuple[Any, Any]] = [(document, {})]
    while level:
        found = [p for item, holder in level if (p := _from_list(item, holder, file, beside_layers))]
        if len(found) > 1 and not beside_layers:
            raise StagemapError(
                f"{file.name} holds {len(found)} lists of timings. Pass the one to use on its own."
            )
        if found:
            return max(found, key=lambda profile: len(profile.rows))  # a report may add a list of the slowest
        level = [
            (value, item)
            for item, _ in level
            if isinstance(item, dict)
            for value in item.values()
            if isinstance(value, (dict, list))
        ]
    return None if beside_layers else _by_name(document, file)


def read_printed(content: str, file: File) -> Recording | None:
    """The lines `name: 0.12ms` that a profiler prints for every layer in every run."""
    pairs = _PRINTED.findall(content)
    return _of_pairs(pairs, "time_ms", file) if len(pairs) > 1 else None


def _benchmark(document: dict[str, Any], file: File) -> Recording:
    """`{"latencies_ms": [...]}`: whole inferences, timed by the user's own loop around any runtime."""
    times = cells.column(_as_list(document["latencies_ms"]), "latencies_ms", file.name)
    known = [time for time in times if time is not None]
    if not known:
        raise StagemapError(f"{file.name} has no time in 'latencies_ms'. Time at least one run.")
    version, device, shapes = (
        str(document.get(key) or "") or None for key in ("version", "device", "shapes")
    )
    flags = tuple(map(str, _as_list(document.get("flags") or [])))
    return Recording(file, Run(None, version, device, flags, shapes=shapes, latency=Latency.of(known)))


def _columns(document: dict[Any, Any], name: str) -> Columns | None:
    """A table by columns: lists, or objects by row label as `DataFrame.to_json` writes them."""
    if all(isinstance(values, list) for values in document.values()):
        return {str(title): values for title, values in document.items()}
    if all(isinstance(values, dict) for values in document.values()):
        labels = list(next(iter(document.values())))
        limits.check_table(len(labels), len(document), sum(map(len, document.values())), name)
        return {str(title): [values.get(label) for label in labels] for title, values in document.items()}
    return None


def _are_pairs(items: Any) -> bool:
    return bool(isinstance(items, list) and items) and all(
        isinstance(item, list | tuple)
        and len(item) == 2
        and isinstance(item[0], str)
        and cells.is_number(item[1])
        for item in items
    )


def _from_list(items: Any, holder: dict[str, Any], file: File, beside_layers: bool) -> Recording | None:
    if not isinstance(items, list):
        return None
    if not beside_layers and sum(isinstance(item, list) and _has_rows(item) for item in items) > 1:
        raise StagemapError(f"{file.name} holds several lists of timings. Pass the one to use on its own.")
    records = [item for item in items if isinstance(item, dict) and item]
    titles = list(dict.fromkeys(key for record in records for key in record))
    if "Outputs" in titles:
        return None  # the layers themselves
    if "ph" in titles:
        return traces.read(records, file)
    if not tables.has_names_and_times(titles):
        return None
    heads = [record for record in records if record.keys() == {"count"}]
    rows = [record for record in records if record.keys() != {"count"}]
    titles = list(dict.fromkeys(key for row in rows for key in row))
    limits.check_table(len(rows), len(titles), sum(map(len, rows)), file.name)
    return tables.read_columns(
        {str(title): [row.get(title) for row in rows] for title in titles}, file, _runs_in(*heads, holder)
    )


def _runs_in(*holders: dict[str, Any]) -> int | None:
    counts = (str(holder.get(key)).removesuffix(".0") for holder in holders for key in _RUN_COUNTS)
    return next((int(count) for count in counts if count.isdecimal() and int(count)), None)


def _has_rows(items: list[Any]) -> bool:
    return bool(items) and isinstance(items[-1], dict) and tables.has_names_and_times(list(items[-1]))


def _by_name(document: Any, file: File) -> Recording | None:
    """What a script's own profiler usually collects, bare or under a title such as `time_us`."""
    if not isinstance(document, dict):
        return None
    titled = {
        str(title): pairs
        for title, value in document.items()
        if tables.has_names_and_times([title, "name"]) and (pairs := _pairs(value))
    }
    if len(titled) > 1:
        raise StagemapError(f"{file.name} holds several lists of timings. Pass the one to use on its own.")
    for title, pairs in titled.items():
        return _of_pairs(pairs, title, file, _runs_in(document))
    return _without_unit(pairs, file) if (pairs := _pairs(document)) else None


def _pairs(times: Any) -> list[Any]:
    """The names and times in `{name: time}`, `{name: [time, ...]}` or `[(name, time), ...]`."""
    if not isinstance(times, dict):
        return times if _are_pairs(times) else []
    pairs = [
        (str(name), _without_timestamp(time))
        for name, own in times.items()
        for time in _as_list(own) or [None]
    ]
    others = [time for _, time in pairs if not cells.is_number(time)]
    return pairs if len(others) < len(pairs) and all(map(cells.is_missing, others)) else []


def _of_pairs(pairs: list[Any], title: str, file: File, runs: int | None = None) -> Recording:
    limits.check_rows(len(pairs), file.name)
    return tables.read_plain(
        {"name": [pair[0] for pair in pairs], title: [pair[1] for pair in pairs]}, file, runs
    )


def _without_unit(pairs: list[Any], file: File) -> Recording:
    """These forms are in milliseconds, as TensorRT hands them to a profiler."""
    recording = _of_pairs(pairs, "time_ms", file)
    if all(cells.has_unit(time) for _, time in pairs):
        return recording
    times = [row.time_ms for row in recording.rows if row.time_ms]
    typical = statistics.median(times or [1])
    is_file = file.name not in ("<dict>", "<list>")
    if typical < 0.001 or (is_file and typical >= 100 and all(time.is_integer() for time in times)):
        raise StagemapError(
            f"{file.name} names no unit, and a typical time of {typical:g} is hardly in milliseconds. "
            'Wrap the times in their unit, as in {"time_us": {...}}, or time_s, time_ms or time_ns.'
        )
    recording.assumes_ms = True
    return recording


def _without_timestamp(sample: Any) -> Any:
    """The time in `[ms, when]`, where `when` is a date or the seconds since 1970."""
    if not isinstance(sample, list | tuple) or len(sample) != 2:
        return sample
    time, when = sample
    is_date = when > 1e9 if isinstance(when, int | float) else not cells.is_number(when)
    return time if is_date else sample


def _as_list(value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's arrays
    return list(value) if isinstance(value, (list, tuple)) else [value]
