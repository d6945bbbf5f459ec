"""A log's lines as TensorRT wrote them, and the two ways in which it prints a layer on one line."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from itertools import islice
from typing import Any

Layer = dict[str, Any]

_STRUCTURE = ("Name", "LayerType", "Inputs", "Constants", "Outputs")
_LISTS = re.compile(r", (Inputs|Constants|Outputs): \[")
_LIST_END = re.compile(r"(?:^ ?|\} ?)\](?=, [A-Za-z][\w/]*:|$)")
_NAME_END = re.compile(r", (?=(?:Location|Dimensions|IOMode|Format/Datatype): )")
_FIELD = re.compile(r"(?:^|, )([A-Za-z][\w/]*):(?: |$)|([\[{])|([\]}])")
_SUMMARY = re.compile(r"Layer\((\w+)\): ")
# `name (Half[1,32:8,7,7])` since 8.5; `name[Half(1,32,7,7)]` before.
_SUMMARY_TENSOR = re.compile(r"(?: \((\w+)\[([-\d,:x ]*)\]\)|\[(\w+)\(([-\d,:x ]*)\)\])(, | -> | ?$)")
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


def is_detailed(line: str) -> bool:
    return line.startswith("Name: ") and ", LayerType: " in line


def is_summary(line: str) -> bool:
    return _SUMMARY.match(line) is not None


def detailed(line: str) -> Layer | None:
    """`Name: N, LayerType: T, Inputs: [ {...}], Outputs: [ {...}], Key: value`; None if it breaks off."""
    name, _, rest = line.removeprefix("Name: ").partition(", LayerType: ")
    rest, has_metadata, metadata = rest.partition(", Metadata:")
    kind, *lists = _LISTS.split(rest)
    layer: Layer = {"Name": name, "LayerType": kind}
    for key, body in zip(lists[::2], lists[1::2], strict=True):
        # A tensor's name may hold any bracket, so the list's end is sought after the last name.
        last_name = max((match.end() for match in _NAME_END.finditer(body.partition(" }], ")[0])), default=0)
        end = _LIST_END.search(body, last_name)
        if not end:
            return None
        entries = body[: end.start()].split("{ Name: ")[1:]
        layer[key] = [tensor(entry.rstrip(" ,}")) for entry in entries]
        # A damaged line may seem to hold a second Name or list. The first stands.
        layer.update({k: v for k, v in _fields(body[end.end() :]).items() if k not in _STRUCTURE})
    if has_metadata:
        layer["Metadata"] = metadata.strip(" ")
    return layer if "Outputs" in layer else None


def tensor(text: str) -> Layer:
    """`N, Dimensions: [1,3], Key: value`"""
    name, *rest = _NAME_END.split(text, maxsplit=1)
    return {**_fields("".join(rest)), "Name": name}


def summary(line: str) -> Layer | None:
    """`Layer(T): N, Tactic: 0x0, a (Half[1,3]), b (Half[1,3]) -> c (Half[1,3])`, or None if it breaks off."""
    start = _SUMMARY.match(line)
    name, _, rest = line[start.end() if start else 0 :].partition(", Tactic: ")
    tactic, _, rest = rest.partition(",")
    if not start or "->" not in rest:
        return None
    layer: Layer = {"Name": name, "LayerType": start[1], "Inputs": [], "Outputs": [], "TacticValue": tactic}
    rest = rest.strip()
    side, position = ("Outputs", len("-> ")) if rest.startswith("->") else ("Inputs", 0)
    rest = rest + " " if rest.endswith("->") else rest
    for match in _SUMMARY_TENSOR.finditer(rest, position):
        sizes = re.findall(r"(-?\d{1,18})(?::(\d+))?", match[2] or match[4] or "")
        width = next((width for _, width in sizes if width), None)
        layer[side].append(
            {
                "Name": rest[position : match.start()],
                "Dimensions": [int(size) for size, _ in sizes],
                "Datatype": match[1] or match[3],
                "Format": f"vectors of {width}" if width else "",
            }
        )
        side, position = "Outputs" if match[5] == " -> " else side, match.end()
    return None if rest[position:].strip() else layer


def _fields(text: str) -> dict[str, Any]:
    """Split `Key: value, Key: value` at the keys that stand outside all brackets."""
    keys, depth = [], 0
    for match in _FIELD.finditer(text):
        if match[1] is None:
            depth += 1 if match[2] else -1
        elif depth <= 0:
            keys.append(match)
    ends = [match.start() for match in keys[1:]] + [len(text)]
    return {match[1]: _value(text[match.end() : end].strip()) for match, end in zip(keys, ends, strict=False)}


def _value(text: str) -> Any:
    if text[:1] in ("", *"[{-0123456789") and text.count("[") + text.count("{") < 50:
        try:
            return json.loads(text, parse_constant=str)
        except ValueError:
            pass
    return text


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
