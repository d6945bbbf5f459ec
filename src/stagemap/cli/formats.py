"""Printing a DataFrame for a reader, a spreadsheet or a program."""

from __future__ import annotations

import csv
import json
import math
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any
from unicodedata import east_asian_width

from stagemap._helpers import markdown
from stagemap._helpers.printing import elided, printable

if TYPE_CHECKING:
    import pandas as pd

Record = dict[str, Any]

_GAP = "  "
_WIDEST = 60  # a longer cell pushes its own row aside, not every row
_NARROWEST = 12
_LISTED = 2  # names shown of a list
_VOCABULARY = ("kind", "confidence", "verdict", "format", "element")  # columns of our own words, not names
_NUMBERS = {
    "percent": "{:.1f}",
    "delta_ms": "{:+.4f}",
    "mapped": "{:.1%}",
    "share": "{:.2f}",
    "output_error": "{:.2%}",
}

# A spreadsheet runs a cell that begins so as a formula, even from inside quotes. One that splits on
# semicolons, as is usual where the comma is the decimal mark, also begins a cell after each of those.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[-=+@])")


def show(table: pd.DataFrame, form: str, to_read: Callable[[list[Record]], None] | None = None) -> None:
    """Print a table in the form that --format asked for. `to_read` lays out the two forms for people."""
    if form == "json":
        print_json(table)
    elif form == "csv":
        print_csv(table)
    elif to_read:
        to_read(records(table))
    else:
        print_rows(form, records(table), list(table.columns))


def show_timings(table: pd.DataFrame, form: str, most: int | None = None) -> None:
    """A reader gets a total, no column that tells nothing, and at most so many rows."""
    if form in ("table", "markdown"):
        idle = [
            column
            for column in ("python_ms", "calls", "total_ms", "code")
            if column in table and table[column].isna().all()
        ]
        idle += ["overhead_ms"] if most and not table.overhead_ms.any() else []
        table = table.drop(columns=idle)
        summed = [column for column in table.columns[1:] if column not in ("calls", "total_ms", "code")]
        whole = with_total(table, summed, form)
        table = whole if most is None or len(table) <= most else whole.iloc[[*range(most), -1]]
    show(table, form)


def with_total(table: pd.DataFrame, columns: list[str], form: str) -> pd.DataFrame:
    """A last row of sums, for a reader only: a program would count it twice."""
    if form in ("csv", "json") or table.empty:
        return table
    total = {table.columns[0]: "(total)"} | table[columns].sum(min_count=1).to_dict()
    table = table.astype(object)
    table.loc[len(table)] = [total.get(column, "") for column in table.columns]
    return table


def print_rows(
    form: str, rows: Sequence[Record], columns: Sequence[str], header: Sequence[str] | None = None
) -> None:
    if form != "markdown":
        print_table(rows, columns, header)
        return
    numeric = _numeric(rows, columns)
    lines = [[_markdown_cell(row[column], column) for column in columns] for row in rows]
    print(markdown.table(list(map(markdown.word, header or columns)), lines, numeric))


def _markdown_cell(value: Any, column: str) -> str:
    text = cell(value, column)
    if value is None or isinstance(value, int | float):
        return text
    return markdown.word(text) if column in _VOCABULARY else markdown.code(text)


def _numeric(rows: Sequence[Record], columns: Sequence[str]) -> list[bool]:
    return [any(isinstance(row[column], int | float) for row in rows) for column in columns]


def records(frame: pd.DataFrame) -> list[Record]:
    """The rows as plain Python values, with None for what is missing."""
    plain = frame.astype(object).to_numpy(copy=True)
    plain[frame.isna().to_numpy(dtype=bool)] = None
    return [dict(zip(map(str, frame.columns), cells, strict=True)) for cells in plain.tolist()]


def print_json(frame: pd.DataFrame) -> None:
    """A list of objects, one a line. It is ASCII, so exact and harmless on a terminal at once."""
    lines = [
        json.dumps({key: None if value in (math.inf, -math.inf) else value for key, value in record.items()})
        for record in records(frame)
    ]
    print("[\n" + ",\n".join(lines) + "\n]" if lines else "[]")


def print_csv(frame: pd.DataFrame) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_csv_cell, frame.columns))
    writer.writerows(map(_csv_cell, record.values()) for record in records(frame))


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value).replace(";", r"\u003b")
    if not isinstance(value, str):
        return value
    return _FORMULA.sub(r"\1'", printable(value))


def print_table(rows: Sequence[Record], columns: Sequence[str], header: Sequence[str] | None = None) -> None:
    """Aligned columns. On a terminal, long cells lose their middle so that a row fits on a line."""
    numeric = _numeric(rows, columns)
    lines = [[printable(title) for title in header or columns]]
    lines += [[cell(row[column], column) for column in columns] for row in rows]
    widths = [max(map(_width, cells)) for cells in zip(*lines, strict=True)]
    if sys.stdout.isatty():
        room = shutil.get_terminal_size().columns - len(_GAP) * (len(columns) - 1)
        cap = min(max(widths), room)
        while cap > _NARROWEST and sum(min(width, cap) for width in widths) > room:
            cap -= 1
        cap = max(cap, _NARROWEST)
        lines = [[elided(text, cap) for text in line] for line in lines]
    else:
        cap = _WIDEST
    for line in lines:
        padded = []
        for text, width, right in zip(line, widths, numeric, strict=True):
            padding = " " * (min(width, cap) - _width(text))
            padded.append(padding + text if right else text + padding)
        print(_GAP.join(padded).rstrip())


def cell(value: Any, column: str = "") -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return _NUMBERS.get(column, "{:.4f}").format(value)
    if isinstance(value, list | tuple):
        more = f" (+{len(value) - _LISTED} more)" if len(value) > _LISTED else ""
        return ", ".join(map(cell, value[:_LISTED])) + more if value else "-"
    return printable(str(value))


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (east_asian_width(char) in "WF") for char in text)
