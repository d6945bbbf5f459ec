"""Timings in JSON or plain objects: rows, Chrome traces, names with times, latencies, and wrappers."""

from __future__ import annotations

import re
from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.file import File
from stagemap.ir.profile import Recording, Timing
from stagemap.ir.run import Latency, Run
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
    if isinstance(document, list) and document and all(map(_is_pair, document)):
        names, times = zip(*document, strict=True)
        return tables.read_columns({"name": list(names), "time_ms": list(times)}, file)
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
    pairs = [list(pair) for pair in _PRINTED.findall(content)]
    return read(pairs, file, beside_layers=False) if len(pairs) > 1 else None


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


def _is_pair(item: Any) -> bool:
    is_two = isinstance(item, (list, tuple)) and len(item) == 2
    return is_two and isinstance(item[0], str) and cells.is_number(item[1])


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
    counts = [str(source.get(key)).removesuffix(".0") for source in (*heads, holder) for key in _RUN_COUNTS]
    runs = next((int(count) for count in counts if count.isdecimal() and int(count)), None)
    rows = [record for record in records if record.keys() != {"count"}]
    titles = list(dict.fromkeys(key for row in rows for key in row))
    limits.check_table(len(rows), len(titles), sum(map(len, rows)), file.name)
    return tables.read_columns({str(title): [row.get(title) for row in rows] for title in titles}, file, runs)


def _has_rows(items: list[Any]) -> bool:
    return bool(items) and isinstance(items[-1], dict) and tables.has_names_and_times(list(items[-1]))


def _by_name(document: Any, file: File) -> Recording | None:
    """`{name: [ms, ms, ...]}` or `{name: ms}`, which is what a script's own profiler usually collects."""
    if not isinstance(document, dict) or not document:
        return None
    series = {str(name): list(map(_without_timestamp, _as_list(value))) for name, value in document.items()}
    values = [value for times in series.values() for value in times]
    if not any(map(cells.is_number, values)) or not all(
        cells.is_number(v) or cells.is_missing(v) for v in values
    ):
        return None
    limits.check_rows(len(series), file.name)
    times = ((name, time) for name, own in series.items() for time in cells.column(own, name[:80], file.name))
    rows = [Timing(name, time) for name, time in times if time is not None]
    return Recording(file, Run("table"), rows, assumes_ms=True) if rows else None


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
