"""Timings in JSON: trtexec's rows, Chrome traces, names with lists of times, and wrappers around them."""

from __future__ import annotations

import statistics
from typing import Any

from stagemap.errors import StagemapError
from stagemap.graph import File, Profile, Timing
from stagemap.readers import limits, refusals
from stagemap.readers.profiles import cells, tables, traces

_MOST_COLUMNS = 64  # rows with keys of their own would make a table of quadratic size
_RUN_COUNTS = ("count", "iterations", "runs")


def read(document: Any, file: File, *, beside_layers: bool) -> Profile | None:
    """The timings in a document, or None. Beside an engine's layers, only rows with names and times count."""
    if isinstance(document, dict) and tables.has_names_and_times(list(document)) and not beside_layers:
        if all(isinstance(values, list) for values in document.values()):
            return tables.read_columns({str(title): values for title, values in document.items()}, file)
        document = [document]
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


def _from_list(items: Any, holder: dict[str, Any], file: File, beside_layers: bool) -> Profile | None:
    if not isinstance(items, list):
        return None
    records = [item for item in items if isinstance(item, dict) and item]
    titles = list(dict.fromkeys(key for record in records for key in record))
    if "Outputs" in titles:
        return None  # the layers themselves
    if "ph" in titles:
        return traces.read(records, file)
    if not tables.has_names_and_times(titles):
        if not beside_layers and {"latencyMs", "computeMs", "startComputeMs"} & set(titles):
            raise refusals.end_to_end_times(file.name)
        if not beside_layers and titles == ["count"]:
            raise StagemapError(
                f"{file.name} is a profile with no layer in it. Run trtexec with {refusals.EXPORT_PROFILE}, "
                "and without --skipInference."
            )
        return None
    heads = [record for record in records if record.keys() == {"count"}]
    counts = [str(source.get(key)).removesuffix(".0") for source in (*heads, holder) for key in _RUN_COUNTS]
    runs = next((int(count) for count in counts if count.isdecimal() and int(count)), None)
    rows = [record for record in records if record.keys() != {"count"}]
    titles = list(dict.fromkeys(key for row in rows for key in row))
    titles = titles[:_MOST_COLUMNS]
    return tables.read_columns({str(title): [row.get(title) for row in rows] for title in titles}, file, runs)


def _by_name(document: Any, file: File) -> Profile | None:
    """`{name: [ms, ms, ...]}` or `{name: ms}`, which is what a script's IProfiler usually collects."""
    if not isinstance(document, dict) or not document:
        return None
    series = {str(name): value if isinstance(value, list) else [value] for name, value in document.items()}
    values = [value for times in series.values() for value in times]
    if not any(map(cells.is_number, values)) or not all(
        cells.is_number(v) or cells.is_missing(v) for v in values
    ):
        return None
    limits.check_nodes(len(series), file.name)
    rows, lengths = [], []
    for name, times in series.items():
        if known := [time for time in cells.column(times, name[:80], file.name) if time is not None]:
            rows.append(
                Timing(name, statistics.fmean(known), statistics.median(known) if len(known) > 1 else None)
            )
            lengths.append(len(known))
    if not rows:
        return None
    runs = statistics.mode(lengths)
    # A name that several layers bear, or a layer in a loop, reports several times in each run.
    rows = [
        Timing(row.name, row.time_ms * length / runs) if length > runs > 1 and length % runs == 0 else row
        for row, length in zip(rows, lengths, strict=True)
    ]
    return Profile(rows, file, runs=runs if runs > 1 else None, facts={"tool": "table"})
