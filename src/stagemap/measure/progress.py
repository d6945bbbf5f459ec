"""One line on stderr for each task, rewritten in place where a terminal or a notebook allows."""

from __future__ import annotations

import sys
import time


class Progress:
    def __init__(self, shown: bool, tasks: int) -> None:
        self._shown, self._tasks = shown, tasks
        self._rewrites = shown and ("ipykernel" in sys.modules or sys.stderr.isatty())
        self._number, self._name, self._start = 0, "", 0.0
        self._line, self._said = "", set[str]()

    def begin(self, name: str) -> None:
        self._number, self._name, self._start = self._number + 1, name, time.monotonic()

    def step(self, doing: str) -> None:
        """A log gets only the steps that can be long, and each once."""
        if self._rewrites:
            self._write(doing, end="")
        elif doing not in self._said and doing.startswith(("export", "compil", "build")):
            self._write(doing, end="\n")
        self._said.add(doing)

    def end(self, outcome: str) -> None:
        self._write(outcome, end="\n")
        self._line, self._said = "", set()

    def _write(self, text: str, end: str) -> None:
        line = f"[{self._number}/{self._tasks}] {self._name}: {text} ({time.monotonic() - self._start:.0f} s)"
        if self._shown and (end or line != self._line):
            shown = f"\r{line:<{len(self._line)}}" if self._rewrites else line
            print(shown, end=end, file=sys.stderr, flush=True)
        self._line = line
