"""The scope and the Python traceback in an operation's `loc(...)`."""

from __future__ import annotations

import re
from functools import cached_property

from stagemap.ir import stacks
from stagemap.ir.graph import Frame
from stagemap.tools.common import limits
from stagemap.tools.common.weights import Buffer
from stagemap.tools.max.syntax import STRING, unquote

_ALIAS = re.compile(rb"^(#loc\d*) = ", re.MULTILINE)
_PART = re.compile(rf"(#mogg\.profile_scope<)?({STRING})(?::(\d{{1,9}}):\d+)?|(#loc\d*)")

Location = tuple[str | None, tuple[Frame, ...]]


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
