"""Any table of names and times: a CSV file, a DataFrame, or a list of JSON objects."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Sequence
from typing import Any

from stagemap.errors import StagemapError, warn
from stagemap.ir.file import File
from stagemap.ir.profile import Recording, Timing
from stagemap.ir.run import Run
from stagemap.tools.common import limits
from stagemap.tools.tables import cells
from stagemap.tools.tool import Columns

_UNNAMED = "(unnamed)"
_NAME_TITLES = (
    *("node", "node name", "layer name", "layer", "name", "nvtx range", "range"),
    *("op name", "kernel name", "kernel", "operation", "operator", "op"),
)
_MEAN = {"avg", "average", "mean"}
_MEDIAN = {"median", "med", "p50"}
_TOTAL = {"total", "sum", "cumulative"}
_TIME = {"time", "times", "latency", "duration", "dur", "elapsed", "runtime"}
_OTHER = {"%", "percent", "percentage", "pct", "share", "min", "max", "std", "stddev", "dev", "start", "end"}
_COUNTS = ("count", "calls", "runs", "iterations", "instances")
_PREAMBLE_LINES = 50  # titles and progress messages before the header


def read_csv(content: str, file: File) -> Recording | None:
    """None if no line near the top is the header of a table of names and times."""
    lines = content.split("\n")
    for start, line in enumerate(lines[:_PREAMBLE_LINES]):
        for delimiter in sorted(",;\t|", key=line.count, reverse=True):
            header = _rows(line, delimiter)[:1] if delimiter in line and len(line) < 10_000 else []
            if not header or not _is_header(
                header[0], _rows("\n".join(lines[start + 1 : start + 6]), delimiter)
            ):
                continue
            columns = _columns(header[0], "\n".join(lines[start + 1 :]), delimiter, file.name)
            if delimiter != ",":  # the mark of a spreadsheet that may write 1.000,5
                _settle_dots(columns, delimiter, file.name)
            return read_columns(columns, file)
    rows = _rows("\n".join(lines[:5]), ",") if len(content) < 1 << 24 else []
    if rows and all(len(row) == 2 and cells.is_number(row[1]) for row in rows[1:] or rows):
        raise _no_columns(file.name, rows[0])
    return None


def read_frame(frame: Any, file: File) -> Recording:
    """A DataFrame, with names in a column or in the index, or a Series of times by name."""
    if frame.ndim == 1:
        title = str(frame.name) if _time_rank(frame.name) else "time"
        return read_columns({"name": list(frame.index), title: list(frame)}, file)
    arrays = [values.array for _, values in frame.items()]
    given = sum(getattr(array, "npoints", len(array)) for array in arrays)  # a sparse one stores only those
    limits.check_table(len(frame), len(arrays), given, file.name)
    places = _places([str(title) for title in frame.columns], file.name)
    columns = {title: list(frame.iloc[:, i]) for title, i in places.items()}
    if _name_title(columns) is None and any(isinstance(label, str) for label in frame.index):
        columns["name"] = list(frame.index)
    return read_columns(columns, file)


def has_names_and_times(titles: Sequence[Any]) -> bool:
    return any(_time_rank(title) for title in titles) and _name_title(titles) is not None


def read_columns(columns: Columns, file: File, runs: int | None = None) -> Recording:
    """A table in some tool's own layout, or else a plain one."""
    from stagemap.tools.registry import TOOLS  # which use this module for their own tables

    limits.check_rows(max(map(len, columns.values()), default=0), file.name)
    own = (tool.readers.table(columns, file, runs) for tool in TOOLS)
    return next(filter(None, own), None) or read_plain(columns, file, runs)


def read_plain(columns: Columns, file: File, runs: int | None = None) -> Recording:
    count = max(map(len, columns.values()), default=0)
    texts = [title for title, values in columns.items() if _is_text(values) and not _time_rank(title)]
    name_title = _name_title(texts) or _name_title(columns) or (texts[0] if len(texts) == 1 else None)
    time_title = _time_title([title for title in columns if title != name_title], file.name)
    if name_title is None or time_title is None:
        raise _no_columns(file.name, list(columns))

    times = _times(columns, time_title, file.name)
    if _time_rank(time_title) == 2:
        times = _per_run(times, columns, time_title, runs, file.name)
    median_title = next((title for title in columns if _time_rank(title) == 1), None)
    medians = _times(columns, median_title, file.name, time_title) if median_title else [None] * count
    names = [
        "" if cells.is_missing(name) and not isinstance(name, str) else str(name)
        for name in columns[name_title]
    ]
    lines = zip(names, times, medians, strict=True)
    rows = [Timing(name or _UNNAMED, time, median) for name, time, median in lines if time is not None]
    untimed = [name for name, time in zip(names, times, strict=True) if time is None and name]
    if not rows:
        raise StagemapError(
            f"{file.name} has no row with a time in {time_title!r}. Profile at least one run."
        )
    cells.warn_of_gaps(untimed, file.name)
    rows, total = _without_total(rows)
    return Recording(file, Run("table"), rows, runs, total_ms=total)


def _settle_dots(columns: Columns, delimiter: str, name: str) -> None:
    """Decide whether a time such as 8.004 is eight or eight thousand, by the table's other numbers."""
    marks = {mark for values in columns.values() for mark in cells.decimal_marks(values)}
    for title, values in columns.items():
        example = next(filter(cells.may_be_thousands, values), None)
        if example is None or not _time_rank(title) or "." in marks:
            continue
        if "," in marks:
            columns[title] = [v.replace(".", "") if cells.may_be_thousands(v) else v for v in values]
        elif delimiter == ";":
            # With three decimals in some rows and none in others, thousands are the likelier reading.
            problem = f"{name}: column {title!r} holds {example!r}, so its decimal mark is unclear."
            if any(cells.is_number(v) and "." not in v for v in values) or cells.unit_of(title) == 1e-6:
                raise StagemapError(f"{problem} Write the numbers with no thousands separator.")
            warn(f"{problem} The dot is read as a decimal point; if it marks thousands, remove it.")


def _rows(content: str, delimiter: str) -> list[list[str]]:
    rows = csv.reader(io.StringIO(content.replace("\0", "")), delimiter=delimiter, skipinitialspace=True)
    try:
        # Rows of dashes rule a Markdown table.
        return [[cell.strip() for cell in row] for row in rows if re.search(r"[^\s:-]", "".join(row))]
    except csv.Error:
        return []


def _is_header(titles: list[str], below: list[list[str]]) -> bool:
    if not any(map(_time_rank, titles)) or any(map(cells.is_number, titles)):
        return False
    return _name_title(titles) is not None or any(
        len(row) == len(titles) and any(map(cells.is_number, row)) for row in below[:1]
    )


def _columns(titles: list[str], body: str, delimiter: str, name: str) -> Columns:
    rows = []
    titled = max(i for i, title in enumerate(titles, 1) if title)
    for row in _rows(body, delimiter):
        filled = [cell for cell in row if cell]
        if row[: len(titles)] == titles or (row[0].startswith("#") and len(filled) == 1):
            continue  # the header of a file that was appended, or a comment
        # A single cell is a remark or a row that is cut off: either way it has no time.
        if any(row[len(titles) :]) or 1 < len(row) < titled:
            raise StagemapError(
                f"{name}: the row of {row[0][:60]!r} has {len(row)} cells under {len(titles)} titles. "
                f"Quote names and numbers that hold {delimiter!r}, and check that the file is not cut off."
            )
        rows.append(row)
    places = _places(titles, name)
    limits.check_table(len(rows), len(places), sum(map(len, rows)), name)
    return {title: [row[i] if i < len(row) else "" for row in rows] for title, i in places.items()}


def _places(titles: list[str], name: str) -> dict[str, int]:
    """The position of the first column with each title."""
    places: dict[str, int] = {}
    for i, title in enumerate(titles):
        if places.setdefault(title, i) != i and has_names_and_times([title, "name"]):
            raise StagemapError(f"{name} has two columns called {title!r}. Remove or rename one.")
    return places


def _is_text(values: list[Any]) -> bool:
    return any(
        isinstance(cell, str) and not cells.is_number(cell) and not cells.is_missing(cell) for cell in values
    )


def _name_title(titles: Any) -> str | None:
    by_words = {"".join(cells.words(title)): title for title in titles}
    return next((by_words[key] for name in _NAME_TITLES if (key := name.replace(" ", "")) in by_words), None)


def _time_rank(title: Any) -> int:
    """How surely a column is the mean time: 4 a mean, 3 a time, 2 a total, 1 a median, 0 no time."""
    words = set(cells.words(title))
    timed = words & _TIME or cells.unit_of(title) or (words and words <= _MEAN | _MEDIAN)
    if not timed or words & _OTHER or len(words) > 6:
        return 0
    return 4 if words & _MEAN else 1 if words & _MEDIAN else 2 if words & _TOTAL else 3


def _time_title(titles: list[str], name: str) -> str | None:
    best = max(map(_time_rank, titles), default=0)
    found = [title for title in titles if best and _time_rank(title) == best]
    if "time_ms" in found:
        return "time_ms"
    if len(found) > 1:
        raise StagemapError(
            f"{name} has several columns that could be the time: {', '.join(map(repr, found))}. "
            "Keep only the one to use."
        )
    return found[0] if found else None


def _times(columns: Columns, title: str, name: str, like: str | None = None) -> list[float | None]:
    unit = cells.unit_of(title) or cells.unit_of(like)
    values = columns[title]
    if (
        unit is None
        and like is None
        and not all(cells.has_unit(v) for v in values if not cells.is_missing(v))
    ):
        warn(
            f"{name}: column {title!r} names no unit, and is read as milliseconds. "
            "Call it time_ms, time_us, time_ns or time_s to say which it is."
        )
    return cells.column(values, title, name, unit or 1.0)


def _per_run(
    times: list[float | None], columns: Columns, title: str, runs: int | None, name: str
) -> list[float | None]:
    counted = next((key for key in columns if "".join(cells.words(key)) in _COUNTS), None)
    if not runs and not counted:
        warn(
            f"{name}: {title!r} is a total, and is read as that of one run. "
            "Add a column 'runs' to have it divided."
        )
        return times
    counts = cells.column(columns[counted], counted, name) if counted else [runs] * len(times)
    return [
        time / count if time is not None and count else None
        for time, count in zip(times, counts, strict=True)
    ]


def _without_total(rows: list[Timing]) -> tuple[list[Timing], float | None]:
    """Drop a row that only adds the others up. If it says more than they do, some are missing."""
    everything = sum(row.time_ms for row in rows)
    for row in (rows[0], rows[-1]):
        if (
            cells.is_total(row.name)
            and len(rows) > 1
            and math.isclose(2 * row.time_ms, everything, rel_tol=0.02)
        ):
            return [other for other in rows if other is not row], None
    last, others = rows[-1], everything - rows[-1].time_ms
    if len(rows) > 2 and "total" in last.name.lower() and cells.is_total(last.name) and last.time_ms > others:
        return rows[:-1], last.time_ms
    return rows, None


def _no_columns(name: str, titles: list[str]) -> StagemapError:
    return StagemapError(
        f"{name} is a table without a column of names and one of times: its titles are {str(titles)[:200]}. "
        "Call them name and time_ms."
    )
