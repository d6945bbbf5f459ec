"""Any table of names and times: a CSV file, a DataFrame, or a list of JSON objects."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.profile import Recording, Timing
from stagemap.ir.run import File, Run
from stagemap.tools.common import limits
from stagemap.tools.tables import cells, totals
from stagemap.tools.tool import Columns

_NAME_TITLES = (
    *("node", "node name", "layer name", "layer", "name", "nvtx range", "range"),
    *("op name", "kernel name", "kernel", "operation", "operator", "op"),
)
_MEAN = {"avg", "average", "mean"}
_MEDIAN = {"median", "med", "p50"}
_TOTAL = {"total", "sum", "cumulative"}
_TIME = {"time", "times", "latency", "duration", "dur", "elapsed", "runtime"}
_OTHER = {"%", "percent", "percentage", "pct", "share", "min", "max", "std", "stddev", "dev", "start", "end"}
_OWN = {"self", "own", "exclusive", "excl"}  # without the time of the rows within
_PER_RUN = re.compile(r"\bper (?:run|inference|iter|iteration)\b")
_CALLS = re.compile(
    r"(?:.* )?n?(?:calls|instances|invocations|occurrences|launches|executions|hits|runs|iterations|iters"
    r"|inferences|repeats)(?: per \w+)?"
    r"|(?:(?:total|call|run|exec\w*|iter\w*|hit|invocation) )?(?:counts?|cnt|n)"
)
_RUNS = re.compile("run|iter|inference")
# "Times in us" or "Unit: us", but not a figure of the line's own, as in "Latency (ms): 5".
_STATED_UNIT = re.compile(r"(?:\bin |\bunits?\W+|\s[(\[])(\w+)\b(?!\W+[\d.,]+\W*$)", re.I | re.M)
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
            _check_stated_unit("\n".join(lines[:start]), columns, file.name)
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


def read_plain(columns: Columns, file: File, runs: int | None = None, tool: str = "table") -> Recording:
    texts = [title for title, values in columns.items() if _is_text(values) and not _time_rank(title)]
    name_title = _name_title(texts) or _name_title(columns) or (texts[0] if len(texts) == 1 else None)
    titles = [title for title in columns if title != name_title and _time_rank(title)]
    own = [title for title in titles if _OWN.intersection(cells.words(title))]
    title = _time_title(own or titles, file.name)
    if name_title is None or title is None:
        raise _no_columns(file.name, list(columns))
    if not _has_unit(columns, title):
        raise StagemapError(
            f"{file.name}: {title!r} names no unit. Call the column or Series time_ms, time_us, time_ns or "
            "time_s to say which it is."
        )

    is_total = _time_rank(title) == 2 and not _is_per_run(title)
    median = next((t for t in own or titles if _time_rank(t) == 1 and _has_unit(columns, t)), None)
    times = _times(columns, title, file.name)
    medians = _times(columns, median, file.name) if median and not is_total else [None] * len(times)
    names = ["" if not isinstance(n, str) and cells.is_missing(n) else str(n) for n in columns[name_title]]
    lines = enumerate(zip(names, times, medians, strict=True))
    rows = {i: Timing(name, time, middle) for i, (name, time, middle) in lines if time is not None}
    if not rows:
        raise StagemapError(f"{file.name} has no row with a time in {title!r}. Profile at least one run.")
    if not any(names):
        raise _no_columns(file.name, list(columns))
    rows, total = totals.without_total(rows)
    recording = Recording(
        file,
        Run(tool),
        [row if row.name else row._replace(name=totals.UNNAMED) for row in rows.values()],
        runs,
    )
    recording.scale, recording.total_ms = "total" if is_total else "run", total
    if not _is_per_run(title):
        _apply_counts(
            recording, {t: [values[i] for i in rows] for t, values in columns.items() if _is_count(t)}, title
        )
    untimed = [
        name for name, time in zip(names, times, strict=True) if time is None and not cells.is_total(name)
    ]
    return totals.settled_later(recording, untimed, may_nest=tool == "table" and not own)


def _apply_counts(recording: Recording, columns: Columns, title: str) -> None:
    """What the columns of runs and of calls say about the times, which are in the column `title`."""
    name, calls, is_per_run = recording.file.name, None, False
    for counted, values in columns.items():
        counts = cells.column(values, counted, name)
        if (
            _time_rank(title) == 3
            and "per call" not in " ".join(cells.words(title))
            and set(counts) - {1, None}
        ):
            raise StagemapError(
                f"{name}: beside {counted!r}, {title!r} may be a total or a mean. Say which in its title, "
                "as in total_ms, mean_ms or ms_per_inference."
            )
        if _RUNS.search(counted.lower()) and not _is_per_run(counted) and len(set(counts)) == 1:
            recording.runs = int(counts[0] or 0) or recording.runs
        elif any(counts):
            calls, is_per_run = counts, _is_per_run(counted)
    if calls is None:
        return
    if recording.scale == "run":  # the times are those of one call
        if None in calls:
            raise StagemapError(
                f"{name} has a row with a time for one call, but no count of calls. Fill it in."
            )
        recording.rows = [row.times(count or 0) for row, count in zip(recording.rows, calls, strict=True)]
        recording.scale, recording.total_ms = "run" if is_per_run else "total", None
    # Rows that repeat are successive runs or a loop's turns, so their calls do not count the inferences.
    if len({row.name for row in recording.rows}) < len(calls) and set(calls) == {1}:
        recording.scale = "run"
    elif not (is_per_run or recording.runs) and (runs := totals.runs_of([count for count in calls if count])):
        recording.runs, recording.scale = runs, "uncounted"


def _is_count(title: str) -> bool:
    return _CALLS.fullmatch(" ".join(cells.words(title))) is not None and not _time_rank(title)


def _is_per_run(title: str) -> bool:
    return _PER_RUN.search(" ".join(cells.words(title))) is not None


def _check_stated_unit(preamble: str, columns: Columns, name: str) -> None:
    stated = [word for word in _STATED_UNIT.findall(preamble) if word.lower() in cells.MILLISECONDS]
    units = {cells.unit_of(title): title for title in columns if _time_rank(title) and cells.unit_of(title)}
    if stated and units and not any(cells.MILLISECONDS[word.lower()] in units for word in stated):
        raise StagemapError(
            f"{name}: a line above the table gives the unit {stated[0]!r}, but a column is called "
            f"{next(iter(units.values()))!r}. Correct the one that is wrong."
        )


def _settle_dots(columns: Columns, delimiter: str, name: str) -> None:
    """Decide whether a time such as 8.004 is eight or eight thousand, by the table's other numbers."""
    marks = {mark for values in columns.values() for mark in cells.decimal_marks(values)}
    for title, values in columns.items():
        example = next(filter(cells.may_be_thousands, values), None)
        if example is None or not (_time_rank(title) or _is_count(title)) or "." in marks:
            continue
        if "," in marks:
            columns[title] = [v.replace(".", "") if cells.may_be_thousands(v) else v for v in values]
        elif (
            delimiter == ";"
            or cells.unit_of(title) == 1e-6
            or any(cells.is_number(v) and "." not in v for v in values)
        ):
            raise StagemapError(
                f"{name}: column {title!r} holds {example!r}, so its decimal mark is unclear. Remove the dot "
                "if it marks thousands. If it is a decimal point, separate the cells with commas."
            )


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


def _has_unit(columns: Columns, title: str) -> bool:
    return bool(cells.unit_of(title)) or all(cells.has_unit(v) or cells.is_missing(v) for v in columns[title])


def _times(columns: Columns, title: str, name: str) -> list[float | None]:
    return cells.column(columns[title], title, name, cells.unit_of(title) or 1.0)


def _no_columns(name: str, titles: list[str]) -> StagemapError:
    return StagemapError(
        f"{name} is a table without a column of names and one of times: its titles are {str(titles)[:200]}. "
        "Call them name and time_ms."
    )
