"""The table that `trtexec --dumpProfile` prints."""

from __future__ import annotations

import re

from stagemap.errors import StagemapError, warn
from stagemap.formats.profiles.cells import warn_of_lost_rows
from stagemap.ir.file import File
from stagemap.ir.profile import Profile, Timing

_COLUMN = re.compile(r"(Avg\.|Median|Time) ?(?:Time )?(\(ms\)|\(%\)|%)")
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e[-+]?\d\d?)?|-?nan(?:\(ind\))?")
_RUNS = re.compile(r"=== Profile \((\d{1,12}) iterations")


def is_header(line: str) -> bool:
    return "(ms)" in line and "Avg." in line and _COLUMN.sub("", line).strip() == "Layer"


def read(lines: list[str], header: int, file: File) -> tuple[Profile, int]:
    """The table under `lines[header]`, and the position after it. The name comes first in 8.x, last since."""
    columns = ["%" if "%" in unit else word for word, unit in _COLUMN.findall(lines[header])]
    name_first = lines[header].startswith("Layer")
    rows: list[Timing] = []
    percent, complete, end, total = 0.0, False, header + 1, 0.0
    for position in range(header + 1, len(lines)):
        line = lines[position]
        if line.startswith(("&&&& ", "===")) or is_header(line):
            break
        cells = line.rsplit(None, len(columns)) if name_first else line.split(None, len(columns))
        name = cells.pop(0 if name_first else -1) if len(cells) > len(columns) else None
        if name is None or not all(map(_NUMBER.fullmatch, cells)):
            continue  # another thread's message, or a blank line
        values = {
            column: float(cell) for column, cell in zip(columns, cells, strict=True) if "nan" not in cell
        }
        end = position + 1
        if complete := name == "Total" and values.get("%", 100) == 100:
            total = values.get("Avg.", 0)
            break
        if "Avg." in values:
            rows.append(Timing(name, values["Avg."], values.get("Median")))
            percent += values.get("%", 0)
    if not rows:
        raise StagemapError(f"{file.name} is cut off at the head of its profile table. Pass the whole log.")
    # Each percentage is rounded to a tenth.
    if not complete and percent < 100 - 0.05 * len(rows):
        warn(
            f"The profile table in {file.name} is cut off: its {len(rows)} rows hold only {percent:.0f}% "
            "of the time. Pass the whole log."
        )
    found = sum(row.time_ms for row in rows)
    if total - found > 0.0001 * (len(rows) + 1) + 0.001 * total:  # each time is rounded to four places
        warn_of_lost_rows(found, total, f"the profile table in {file.name}")
    runs = _RUNS.match(lines[header - 1]) if header else None
    return Profile(rows, file, runs=int(runs[1]) if runs else None, facts={"tool": "trtexec"}), end
