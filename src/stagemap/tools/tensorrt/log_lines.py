"""A log's lines as TensorRT wrote them, without what terminals, containers and CI systems add."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import islice

_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_STAMP = r"\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] "
# What TensorRT's loggers and Python's put before a message. It tells an error from other messages.
LEVEL = re.compile(
    r"(?:(?:\[\d[\d/:.,TZ +-]{6,}\]|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,]*Z?(?: -)?"
    r"|\[(?:[VIWEFX!]|TRT|TensorRT|TRT-LLM)\]"
    r"|(?:VERBOSE|DEBUG|INFO|WARNING|ERROR):(?:[\w.]+:)?)(?: |$|(?<=:)))*"
)
# The ways in which a line of TensorRT's own begins, and the rest of that line.
_OWN_LINE = re.compile(
    rf"(?:{_STAMP}|&&&& |\[TRT\]|\[TensorRT\]|\[[VIWE]\] |Layer\(\w+\): "
    r"|Name: [^\n]{0,2000}?, LayerType: ).*"
)
# Warnings and errors go to stderr, so they may land in the middle of a line of stdout.
_INTERRUPTION = re.compile(rf"^(.+?)({_STAMP}\[[WE]\] .*\n)(?!{_STAMP}|&&&& )", re.M)
_TOKEN = re.compile(r"(\d+)|([^\W\d_]+)|(\s+)|.")
_SAMPLE = 5000  # lines
_LONGEST_PREFIX = 300


def lines_of(content: str) -> list[str]:
    content = _COLOUR.sub("", content).replace("\xa0", " ")  # a copy from a web page has no-break spaces
    if prefix := _prefix(content):
        content = prefix.sub("", content)
    if re.search(rf".{_STAMP}\[[WE]\] ", content):
        content = _INTERRUPTION.sub(r"\2\1", content)
    return content.split("\n")


def _prefix(content: str) -> re.Pattern[str] | None:
    """The pattern of what stands before TensorRT's own lines, such as `trt-1 | ` or `#12 3.45 `.

    It is learnt from the lines whose true beginning is known, and then fits the others too, such as names.
    """
    found = [match.start() for match in islice(_OWN_LINE.finditer(content), _SAMPLE)]
    by_outline: dict[tuple[str, ...], list[list[str]]] = defaultdict(list)
    for start in found:
        before = content[content.rfind("\n", 0, start) + 1 : start]
        if before.strip() and len(before) <= _LONGEST_PREFIX and not LEVEL.fullmatch(before):
            tokens = list(_TOKEN.finditer(before))
            outline = tuple(f"kind {token.lastindex}" if token.lastindex else token[0] for token in tokens)
            by_outline[outline].append([token[0] for token in tokens])
    # A prefix stands on many lines. Other text before a message is an accident.
    if sum(map(len, by_outline.values())) < max(2, len(found) / 4):
        return None
    commonest = sorted(by_outline.values(), key=len, reverse=True)[:8]
    patterns = (_pattern(examples) for examples in sorted(commonest, key=lambda each: -len(each[0])))
    return re.compile(f"^(?:{'|'.join(patterns)})", re.M)


def _pattern(examples: list[list[str]]) -> str:
    """Any number where the examples have one, and otherwise what they have."""
    parts = []
    for tokens in zip(*examples, strict=True):
        if tokens[0].isdecimal():
            parts.append(r"\d+")
        elif tokens[0].isspace():
            parts.append(r"(?:[ \t]+|$)")  # a blank line may have lost the prefix's last space
        else:
            parts.append(f"(?:{'|'.join(map(re.escape, sorted(set(tokens), key=len, reverse=True)))})")
    return "".join(parts)
