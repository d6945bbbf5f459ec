"""Unique names for nodes and tensors."""

from __future__ import annotations

from collections.abc import Iterable


class Namer:
    """Gives `name` the first time it is asked for, then `name#2`, `name#3` and so on.

    `reserved` are the file's own names. A numbered form never takes one, so a node that is really
    called `a#2` keeps its name wherever it stands.
    """

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._reserved = set(reserved)
        self._given: set[str] = set()
        self._counts: dict[str, int] = {}

    def unique(self, name: str) -> str:
        result = name
        while result in self._given or (result != name and result in self._reserved):
            self._counts[name] = self._counts.get(name, 1) + 1
            result = f"{name}#{self._counts[name]}"
        self._given.add(result)
        return result
