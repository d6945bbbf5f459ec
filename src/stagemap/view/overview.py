"""How a workspace shows itself without the view: its stages, and its slowest lines with their text."""

from __future__ import annotations

from html import escape
from typing import NamedTuple

from stagemap.analysis import lines
from stagemap.analysis.builds import Build
from stagemap.analysis.timings import hotspots, timed_stages
from stagemap.document.lineage import Lineage
from stagemap.errors import held_warnings
from stagemap.ir.graph import UNATTRIBUTED
from stagemap.ir.profile import NOT_TIMED

_LINES = 8
_LONGEST_CODE = 80


class _Slowest(NamedTuple):
    title: str
    header: list[str]  # the last two columns are text, and the others numbers
    rows: list[list[str]]


def text(lineage: Lineage) -> str:
    found = [f"<{_heading(lineage)}>"]
    if slowest := _slowest(lineage):
        table = [slowest.header, *slowest.rows]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        found.append(slowest.title)
        for *numbers, location, code in table:
            figures = "  ".join(map(str.rjust, numbers, widths))
            found.append(f"  {figures}  {location:<{widths[-2]}}  {code}".rstrip())
    # Text from a file may hold a terminal's control codes.
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in found)


def html(lineage: Lineage) -> str:
    heading = f"<p>{escape(_heading(lineage))}</p>"
    if not (slowest := _slowest(lineage)):
        return heading

    def row(tag: str, cells: list[str]) -> str:
        *numbers, location, code = map(escape, cells)
        code = f'<code style="background:none">{code}</code>' if tag == "td" else code
        right = "".join(f'<{tag} style="text-align:right;white-space:nowrap">{n}</{tag}>' for n in numbers)
        left = "".join(f'<{tag} style="text-align:left">{cell}</{tag}>' for cell in (location, code))
        return f"<tr>{right}{left}</tr>"

    body = "".join(row("td", cells) for cells in slowest.rows)
    table = f"<table><thead>{row('th', slowest.header)}</thead><tbody>{body}</tbody></table>"
    # The classes keep a notebook from reading a $ in the code as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}<p>{escape(slowest.title)}</p>{table}</div>'


def _heading(lineage: Lineage) -> str:
    stages = ", ".join(f"{name!r} ({len(lineage.graphs[name].nodes)} nodes)" for name in lineage.names)
    return f"Workspace: {stages or 'no stages yet'}"


def _slowest(lineage: Lineage) -> _Slowest | None:
    """Of the program as the user runs it, if that was recorded, or else of the last timed stage."""
    timed = timed_stages(lineage)
    recorded = [name for name in timed if any(node.is_python for node in lineage.graphs[name].nodes)]
    if not timed or not any(node.stack for graph in lineage.graphs.values() for node in graph.nodes):
        return None
    stage = recorded[0] if recorded else timed[-1]
    build = Build(lineage, [stage])
    with held_warnings():
        spots = [spot for spot in hotspots(lineage, stage, "location") if spot.time_ms][:_LINES]
    if not build.has_times(None) or all(spot.key in (UNATTRIBUTED, NOT_TIMED) for spot in spots):
        return None
    code = lines.columns(build, "location", lineage.root(stage), None, None)["code"]
    rows = []
    for spot in spots:
        is_doubtful = (spot.uncertain_ms or 0) > spot.time_ms / 2
        share = "" if spot.percent is None else f"{spot.percent:.0f}%"
        python = [_ms(spot.python_ms) if spot.python_ms else ""] if recorded else []
        line = code.get(spot.key, "")
        line = line if len(line) <= _LONGEST_CODE else f"{line[: _LONGEST_CODE - 1]}…"
        rows.append(["~" * is_doubtful + _ms(spot.time_ms), share, *python, spot.key, line])
    total = sum(profile.total for profile in build.profiles)
    title = f"The slowest lines of {stage!r}, of {_ms(total)} ms{' that were timed' if build.gap else ''}:"
    return _Slowest(title, ["ms", "share", *(["in Python"] if recorded else []), "location", "code"], rows)


def _ms(ms: float) -> str:
    return f"{ms:,.0f}" if ms >= 100 else f"{ms:.3g}" if ms >= 0.1 else f"{ms:.3f}"
