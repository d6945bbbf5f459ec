"""Markdown in which names from a file stay text.

They stand in code spans and blocks. Escapes would not do: a site that renders a comment still turns
`@name`, `#12` and web addresses in escaped text into mentions and links.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

from stagemap._helpers.printing import printable

_PLAIN = re.compile(r"[A-Za-z0-9]+(?:[ _][A-Za-z0-9]+)*")


def code(text: str) -> str:
    text = printable(text)
    if not text.strip():
        return ""
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"


def word(text: str) -> str:
    """Plain words as they are, and anything else as code."""
    return text if _PLAIN.fullmatch(text) else code(text)


def block(text: str) -> str:
    """A paragraph that holds names."""
    return fenced(textwrap.wrap(printable(text), 100, break_on_hyphens=False), "text")


def fenced(lines: Sequence[str], language: str) -> str:
    fence = _fence("\n".join(lines), 3)
    return "\n".join([f"{fence}{language}", *map(printable, lines), fence])


def table(header: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> str:
    """The cells are Markdown already."""
    rule = ["---:" if right else "---" for right in numeric]
    return "\n".join(f"| {' | '.join(map(_without_bars, line))} |" for line in (header, rule, *rows))


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _without_bars(cell: str) -> str:
    """A bar ends a cell even within code. Renderers disagree about one that follows a backslash."""
    return cell.replace("\\|", "\\\\x7c").replace("|", "\\|")
