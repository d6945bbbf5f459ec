"""Numbers and units, as tools and spreadsheets write them."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Sequence
from typing import Any

from stagemap.errors import StagemapError

_SPELLINGS = {
    1e-6: "ns nsec nanosecond nanoseconds",
    1e-3: "us µs μs usec microsecond microseconds",
    1.0: "ms msec millis millisecond milliseconds",
    1e3: "s sec secs second seconds",
}
MILLISECONDS = {word: factor for factor, words in _SPELLINGS.items() for word in words.split()}

_MISSING = re.compile(r"|[-–—]+|[-+]?nan(?:\(\w*\))?|#?n/?a|<na>|nat|null|none", re.I)  # noqa: RUF001
_CELL = re.compile(r"'?([-+]?[\d.,]+(?:e[-+]?\d{1,3})?)([a-zµμ]*)", re.I)
_SPACING = re.compile(r"\s|(?<=\d)['’_](?=\d{3})")  # noqa: RUF001
_WORD_BREAK = re.compile(r"([a-z](?=[A-Z])|(?i:(?:average|avg|mean|median|time|total)(?=[mun]s\b)))")
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+") for mark in ".,"}


def words(title: Any) -> list[str]:
    """'Avg. Time (ms)' and 'avgTimeMs' both give avg, time, ms."""
    return re.findall(r"[^\W_]+|%", _WORD_BREAK.sub(r"\1 ", str(title)).lower())


def unit_of(title: Any) -> float | None:
    """Milliseconds per unit, if a column's title has one."""
    found = words(title)
    # "s" and "second" are a unit only at the end: "Layer's time" and "second run" have none.
    units = [word for word in found[:-1] if word not in ("s", "second")] + found[-1:]
    return next((MILLISECONDS[word] for word in reversed(units) if word in MILLISECONDS), None)


def is_number(cell: Any) -> bool:
    if type(cell) in (float, int):
        return True
    if isinstance(cell, str):
        match = _CELL.fullmatch(_SPACING.sub("", cell))
        return match is not None and match[2].lower() in ("", *MILLISECONDS) and any(map(str.isdigit, cell))
    return (isinstance(cell, numbers.Real) and not isinstance(cell, bool)) or hasattr(cell, "total_seconds")


def is_missing(cell: Any) -> bool:
    return _MISSING.fullmatch(str(cell).strip()) is not None


def is_total(name: str) -> bool:
    """Whether a row's name is what a spreadsheet's user would call the sum of the others."""
    return re.fullmatch(r"(?:grand )?(?:totals?|sum|all)?:?", name.strip(), re.I) is not None


def has_unit(cell: Any) -> bool:
    return hasattr(cell, "total_seconds") or (isinstance(cell, str) and cell.strip()[-1:].isalpha())


def column(values: Sequence[Any], title: str, name: str, unit: float = 1.0) -> list[float | None]:
    """A column's numbers, None where one is missing. Times come out in milliseconds."""
    if all(type(cell) in (float, int) and 0 <= cell < 1e15 for cell in values):
        return [cell * unit for cell in values]
    point = _decimal_mark(values, title, name)
    found: list[float | None] = []
    for row, cell in enumerate(values, 1):
        value = None if is_missing(cell) else _number(cell, point, unit)
        if value is not None and not 0 <= value < 1e15:
            raise StagemapError(
                f"{name}: row {row} of column {title!r} holds {str(cell)[:40]!r}, which is no time or count. "
                "Correct the value or remove the row."
            )
        found.append(value)
    return found


def may_be_thousands(cell: Any) -> bool:
    """Whether the dots in a number could separate thousands, as in 28.849."""
    return any(_GROUPED["."].fullmatch(digits) for digits in _digits([cell]))


def decimal_marks(values: Sequence[Any]) -> dict[str, str]:
    """The marks that some value proves to be decimal, since it can be read only one way, with that value."""
    proofs: dict[str, str] = {}
    for text in _digits(values):
        marks = re.findall("[.,]", text)
        if len(set(marks)) == 2 or (marks and not _GROUPED[marks[0]].fullmatch(text)):
            proofs.setdefault(marks[-1], text)
        elif len(marks) > 1:
            proofs.setdefault("." if marks[0] == "," else ",", text)
    return proofs


def _digits(values: Sequence[Any]) -> list[str]:
    texts = (_SPACING.sub("", cell) for cell in values if isinstance(cell, str) and is_number(cell))
    return [match[1] for text in texts if (match := _CELL.fullmatch(text))]


def _number(cell: Any, point: str, unit: float) -> float:
    if not is_number(cell):
        return math.nan
    if hasattr(cell, "total_seconds"):
        return float(getattr(cell, "value", cell.total_seconds() * 1e9)) / 1e6
    match = _CELL.fullmatch(_SPACING.sub("", cell)) if isinstance(cell, str) else None
    try:
        if not match:
            return float(cell) * unit
        digits = match[1].replace("," if point == "." else ".", "").replace(",", ".")
        return float(digits) * MILLISECONDS.get(match[2].lower(), unit)
    except (ValueError, OverflowError):
        return math.nan


def _decimal_mark(values: Sequence[Any], title: str, name: str) -> str:
    """One mark for the whole column."""
    proofs = decimal_marks(values)
    doubtful = next((text for text in _digits(values) if "," in text), None)
    if len(proofs) == 2 or (doubtful and not proofs):
        found = " and ".join(map(repr, proofs.values())) or repr(doubtful)
        raise StagemapError(
            f"{name}: column {title!r} holds {found}, so its decimal mark is unclear. "
            "Write the numbers with a decimal point and no thousands separator."
        )
    return next(iter(proofs), ".")
