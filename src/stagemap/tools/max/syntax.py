"""Just enough of MLIR's text form, parsed loosely because it drifts from release to release."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from stagemap.ir import ops, stacks
from stagemap.ir.graph import Dim, Frame, Tensor
from stagemap.tools.common import limits
from stagemap.tools.common.values import json_number
from stagemap.tools.common.weights import Buffer

STRING = r'"(?:[^"\\]|\\.)*"'
VALUE = re.compile(r"%[\w.$-]+(?:#\d+)?")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"?|->| loc(?=\()|[()\[\]{}<>,:=]')
_LARGE_CONSTANT = re.compile(rb"(dense(?:_array)?<)[^<>]{2000,}")
_TENSOR_TYPE = re.compile(r"!mo\.(?:tensor|buffer)<(.*)>")
_NUMBERS = re.compile(r"(?:#mosh<ape\[|#M\.dense_array<|dense<\[?|\[)([^\[\]<>]*)[\]>].*")
_DIALECT = re.compile(r"^(?:(?:rmo|mo|monnx|mtorch|torch|aten|onnx)(?:\.|::))+")
_ELEMENT = re.compile(r"(si|ui|i|f|bf)(\d+)(e\dm\d\w*)?", re.IGNORECASE)
_KINDS = {"si": "int", "i": "int", "ui": "uint", "f": "float", "bf": "bfloat"}
_ALIAS = re.compile(rb"^(#loc\d*) = ", re.MULTILINE)
_PART = re.compile(rf"(#mogg\.profile_scope<)?({STRING})(?::(\d{{1,9}}):\d+)?|(#loc\d*)")

Location = tuple[str | None, tuple[Frame, ...]]


@dataclass
class Statement:
    """An operation's text without its regions, and the statements of each region."""

    text: str
    regions: list[list[Statement]] = field(default_factory=list)


def statement_at(data: Buffer, at: int, name: str) -> tuple[Statement, int]:
    """The statement that starts at this byte, and where it ends. Raises ValueError if the file ends first."""
    start, count = at, 0
    open_ones: list[Statement] = []
    for line, end in _lines(data, at):
        limits.check_size(end - start, name)
        opens, text = line.endswith("{"), line.removesuffix("{")
        siblings = open_ones[-1].regions[-1] if open_ones else []
        if open_ones and line.startswith("}"):
            current = open_ones.pop()
            current.text += text[1:]
        elif siblings and line.startswith((":", "->")):
            current = siblings[-1]
            current.text += f" {text}"
        else:
            siblings.append(current := Statement(text))
            limits.check_nodes(count := count + 1, name)
        if opens:
            current.regions.append([])
            open_ones.append(current)
            limits.check_nesting(len(open_ones), name)
        if not open_ones:
            return current, end
    raise ValueError("the graph does not end")


def _lines(data: Buffer, at: int) -> Iterator[tuple[str, int]]:
    while at < len(data):
        end = data.find(b"\n", at) + 1 or len(data)
        line = _LARGE_CONSTANT.sub(rb"\1...", data[at:end]).decode(errors="replace").strip()
        at = end
        if line and not line.startswith("//"):
            yield line, end


def split(text: str, separator: str) -> list[str]:
    """Split at a separator (`,`, `:`, `=`, `->` or ` loc`) outside all strings and brackets."""
    parts, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        if token[0] in "([{<":
            depth += 1
        elif token[0] in ")]}>":
            depth -= 1
        elif token[0] == separator and depth == 0:
            parts.append(text[start : token.start()].strip())
            start = token.end()
    return [*parts, text[start:].strip()]


def groups(text: str) -> list[str]:
    """The outermost bracketed parts of a text, with their brackets."""
    found, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        if token[0] in "([{<":
            start, depth = start if depth else token.start(), depth + 1
        elif token[0] in ")]}>" and depth:
            depth -= 1
            if not depth:
                found.append(text[start : token.end()])
    return found


def items(group: str) -> list[str]:
    """The members of a bracketed list."""
    return [item for item in split(group[1:-1], ",") if item]


def attributes(text: str) -> dict[str, str]:
    """The `key = value` pairs in a text's square or curly brackets."""
    pairs = (split(item, "=") for group in groups(text) if group[0] in "[{" for item in items(group))
    return {pair[0]: pair[1] for pair in pairs if len(pair) == 2}


def literal(text: str) -> Any:
    """An attribute's value as a string, a number or a flat list; what is none of these stays text."""
    text = split(text, ":")[0]
    if match := _NUMBERS.fullmatch(text):
        return [_scalar(item) for item in items(f"[{match[1]}]")]
    return _scalar(text)


def _scalar(text: str) -> Any:
    if re.fullmatch(STRING, text):
        return unquote(text)
    if text in ("true", "false"):
        return text == "true"
    if re.fullmatch(r"-?\d{1,20}", text):
        return int(text)
    try:
        return json_number(float(text))
    except ValueError:
        return text


def unquote(string: str) -> str:
    """The content of a string literal, whose escapes are pairs of hexadecimal digits."""

    def unescape(match: re.Match[bytes]) -> bytes:
        code = match[1]
        return bytes([int(code, 16)]) if len(code) == 2 else {b"n": b"\n", b"t": b"\t"}.get(code, code)

    return re.sub(rb"\\([0-9A-Fa-f]{2}|.)", unescape, string[1:-1].encode()).decode(errors="replace")


def declare(tensor: Tensor, spelt: str) -> None:
    """Set what a type such as `!mo.tensor<[batch, 16], f32, {layout = #mo.layout<NK>}>` tells."""
    match = _TENSOR_TYPE.fullmatch(spelt)
    parts = split(match[1], ",") if match else []
    if len(parts) < 2:
        return
    tensor.dtype = dtype(parts[1])
    if parts[0].startswith("["):
        tensor.shape = tuple(map(dimension, items(parts[0])))
    if layout := re.search(r"#mo\.layout<(\w+)>", spelt):
        tensor.layout = layout[1]


def dimension(size: object) -> Dim:
    text = str(size)
    if re.fullmatch(r"[0-9]{1,18}", text):
        return int(text)
    return None if size is None or text in ("?", "-1", "") else text


def operator(spelt: str) -> tuple[str, tuple[str, ...]]:
    """`Node.op` and `.does`: `rmo.mo.reduce.layer_norm` is a `reduce.layer_norm` and does `layer_norm`."""
    op = _DIALECT.sub("", spelt)
    known = (name for name in (op, *reversed(op.split("."))) if ops.known(name))
    does = next(known, op)
    return op, () if does == op else (does,)


def dtype(spelt: str) -> str:
    match = _ELEMENT.fullmatch(spelt.lower())
    if match is None:
        return spelt
    return "bool" if match[0] == "i1" else _KINDS[match[1]] + match[2] + (f"_{match[3]}" if match[3] else "")


# The scope and the Python traceback in an operation's `loc(...)`.


class Locations:
    def __init__(self, data: Buffer) -> None:
        self._data = data
        self._resolved: dict[str, Location] = {}

    def resolve(self, text: str, depth: int = 0) -> Location:
        """The dotted scope and the stack. Of merged operations, the first that has each."""
        own: list[str] = []
        inner, stack = None, tuple[Frame, ...]()
        for is_scope, string, line, alias in _PART.findall(text):
            if is_scope:
                own.append(unquote(string))
            elif line:
                stack = stack or (Frame(unquote(string), int(line), "", ""),)
            elif string:
                stack = stack or stacks.parse(unquote(string))
            elif depth < limits.MAX_NESTING:
                scope, frames = self._alias(alias, depth)
                inner, stack = inner or scope, stack or frames
        # Scopes are applied from the innermost outwards, so the outermost is the last wrapper.
        return ".".join(filter(None, [*own, inner])) or None, stack

    def _alias(self, name: str, depth: int) -> Location:
        if name not in self._resolved and name in self._definitions:
            self._resolved[name] = (None, ())  # in case it refers to itself
            start = self._definitions[name]
            line = self._data[start : self._data.find(b"\n", start) + 1 or None]
            self._resolved[name] = self.resolve(line.decode(errors="replace"), depth + 1)
        return self._resolved.get(name, (None, ()))

    @cached_property
    def _definitions(self) -> dict[str, int]:
        """Where each alias is defined. A dump has many, and only those in use are ever decoded."""
        return {match[1].decode(): match.end() for match in _ALIAS.finditer(self._data)}
