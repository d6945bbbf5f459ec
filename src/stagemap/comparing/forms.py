"""A report's blocks, and their three forms: text for a terminal, Markdown, and HTML for a notebook."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import NamedTuple

from stagemap._helpers import markdown
from stagemap._helpers.printing import printable

_MOST_CHARACTERS = 60_000  # GitHub refuses a comment of over 65,536
_WIDTH = 110
_TINTS = {"-": "background:rgba(248,81,73,.14)", "+": "background:rgba(46,160,67,.16)", "@": "opacity:.7"}


class Name(str):
    """Text from a file. All else in a `Phrase` is stagemap's own words."""


class Strong(str):
    pass


Phrase = str | tuple[str, ...]


class Heading(NamedTuple):
    level: int  # 0 is the verdict, 1 a pair of builds, and 2 a part of that
    text: Phrase


class Paragraph(NamedTuple):
    text: str  # it may hold names


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Phrase]]
    numeric: Sequence[bool]


class Diff(NamedTuple):
    """Each row has its mark, the cells of the margin, and the code. A row marked @ has only a title."""

    header: Sequence[str]
    rows: Sequence[tuple[str, Sequence[str], str]]


Block = Heading | Paragraph | Table | Diff


def as_text(blocks: Sequence[Block]) -> str:
    def of(block: Block) -> Iterator[str]:
        if isinstance(block, Heading):
            yield _phrase(block.text, str, str, str)
        elif isinstance(block, Paragraph):
            yield from textwrap.wrap(printable(block.text), _WIDTH, break_on_hyphens=False)
        elif isinstance(block, Table):
            cells = [
                [_phrase(cell, printable, str, str) for cell in row] for row in (block.header, *block.rows)
            ]
            yield from (f"  {line}".rstrip() for line in _aligned(cells, block.numeric))
        else:
            yield from _diff_lines(block)

    return "\n\n".join("\n".join(map(printable, of(block))) for block in blocks)


def as_markdown(blocks: Sequence[Block]) -> str:
    def phrase(text: Phrase) -> str:
        return _phrase(text, markdown.code, "**{}**".format, str)

    def of(block: Block) -> str:
        if isinstance(block, Heading):
            return ("### {}", "#### {}", "**{}**")[block.level].format(phrase(block.text))
        if isinstance(block, Paragraph):
            return markdown.block(block.text)
        if isinstance(block, Table):
            return markdown.table(block.header, [list(map(phrase, row)) for row in block.rows], block.numeric)
        return markdown.fenced(list(_diff_lines(block)), "diff")

    parts = list(map(of, blocks))
    while sum(len(part) + 2 for part in parts) > _MOST_CHARACTERS and len(parts) > 3:
        parts[-2:] = ["The rest does not fit a comment. Pick one pair of builds with `-a` and `-b`."]
    return "\n\n".join(parts)


def as_html(blocks: Sequence[Block]) -> str:
    def plain(text: str) -> str:
        return escape(printable(text))

    def code(text: str) -> str:
        return f'<code style="background:none;white-space:pre;padding:0">{plain(text)}</code>'

    def phrase(text: Phrase) -> str:
        return _phrase(text, code, lambda word: f"<b>{plain(word)}</b>", plain)

    def row(tag: str, cells: Sequence[str], numeric: Sequence[bool], style: str = "") -> str:
        sides = ("right;white-space:nowrap" if right else "left" for right in numeric)
        each = (
            f'<{tag} style="text-align:{side}">{cell}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )
        return f'<tr style="{style}">{"".join(each)}</tr>'

    def table(header: Sequence[str], numeric: Sequence[bool], rows: Iterator[str]) -> str:
        head = row("th", list(map(plain, header)), numeric)
        return f'<table style="margin-left:0"><thead>{head}</thead><tbody>{"".join(rows)}</tbody></table>'

    def of(block: Block) -> str:
        if isinstance(block, Heading):
            return ("<h3>{}</h3>", "<h4>{}</h4>", "<p><b>{}</b></p>")[block.level].format(phrase(block.text))
        if isinstance(block, Paragraph):
            return f"<p>{plain(block.text)}</p>"
        if isinstance(block, Table):
            rows = (row("td", list(map(phrase, cells)), block.numeric) for cells in block.rows)
            return table(block.header, block.numeric, rows)
        numeric = [*(True for _ in block.header), False]
        lines = (
            row(
                "td",
                [*map(plain, margin or [""] * len(block.header)), code(f"{mark} {text}".removeprefix("@ "))],
                numeric,
                _TINTS.get(mark, "background:none"),
            )
            for mark, margin, text in block.rows
        )
        return table([*block.header, ""], numeric, lines)

    # The classes keep a notebook from reading a $ in the code as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(of, blocks))}</div>'


def _phrase(
    text: Phrase, name: Callable[[str], str], strong: Callable[[str], str], plain: Callable[[str], str]
) -> str:
    ways: dict[type, Callable[[str], str]] = {Name: name, Strong: strong}
    return "".join(ways.get(type(part), plain)(part) for part in ((text,) if isinstance(text, str) else text))


def _diff_lines(diff: Diff) -> Iterator[str]:
    margins = [diff.header, *(margin for _, margin, _ in diff.rows if margin)]
    aligned = _aligned(margins, [True] * len(diff.header))
    yield f"  {next(aligned)}"
    for mark, margin, text in diff.rows:
        yield f"{mark} {next(aligned)}  {text}".rstrip() if margin else f"@@ {text} @@"


def _aligned(rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, widths, numeric, strict=True)
        yield "  ".join(text.rjust(width) if right else text.ljust(width) for text, width, right in cells)
