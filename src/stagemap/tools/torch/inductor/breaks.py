"""Dynamo's report of a graph break, cut down to its place and its cause."""

from __future__ import annotations

import re
from dataclasses import dataclass

from stagemap.ir import stacks
from stagemap.ir.graph import Frame

_PLACE = re.compile(r"Graph break.*? in user code at (.*):(\d{1,9})")
_KIND = re.compile(r"^(?:(?:Graph Break )?Reason: )?(\S.*)\n +Explanation: (.*)", re.M)
_REASON = re.compile(r"Reason: (.*)")
_HINT = re.compile(r"^ +Hint: (.*)", re.M)
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_FOLDERS = re.compile(r"(?<![\w:/.])(?:[A-Za-z]:)?(?:[/\\][\w.@+-]+)+[/\\](?=\w)")
_LONGEST = 300  # characters


@dataclass(frozen=True)
class GraphBreak:
    location: str | None  # the model's own line, as "model.py:12"
    inside: str | None  # the line of torch that it was reached in, if it is not that line itself
    cause: str
    hint: str | None


def parse(report: str) -> GraphBreak:
    summary, _, rest = report.partition("User code traceback:")
    place = _PLACE.search(summary)
    innermost = (Frame(place[1], int(place[2]), "", ""),) if place else ()
    # Dynamo's own traceback follows the user's, after an empty line.
    stack = stacks.parse(rest.strip("\n").partition("\n\n")[0]) + innermost
    location, inside = stacks.location(stack), stacks.location(innermost)
    if kind := _KIND.search(summary):
        cause = f"{kind[1].rstrip('.')}. {kind[2]}"
    else:
        reason = _REASON.search(summary)
        cause = reason[1] if reason else "Dynamo gave no reason"
    hint = _HINT.search(summary)
    return GraphBreak(location, None if inside == location else inside, _tidy(cause), hint and _tidy(hint[1]))


def _tidy(text: str) -> str:
    """One sentence that is the same on every machine."""
    plain = _FOLDERS.sub("", _ADDRESS.sub("", text)).strip().rstrip(".")
    return f"{plain}." if len(plain) <= _LONGEST else f"{plain[:_LONGEST]}..."
