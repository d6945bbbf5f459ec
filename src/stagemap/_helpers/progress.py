"""One line on stderr for each task, rewritten in place where a terminal or a notebook allows."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Progress:
    def __init__(self, tasks: int = 1, *, shown: bool = True, long_steps: tuple[str, ...] = ()) -> None:
        """A log gets only the steps that begin with one of `long_steps`, and each once."""
        self._number, self._tasks, self._long_steps = 0, tasks, long_steps
        self._shown = shown and sys.stderr is not None
        self._rewrites = self._shown and ("ipykernel" in sys.modules or sys.stderr.isatty())

    @contextmanager
    def task(self, name: str) -> Iterator[None]:
        """The block calls `end`, unless it raises."""
        self._number += 1
        self._title = f"[{self._number}/{self._tasks}] {name}" if self._tasks > 1 else name
        self._start = self._written = time.monotonic()
        self._line, self._said = "", set[str]()
        try:
            yield
        except BaseException:
            self.end("failed")
            raise

    def step(self, doing: str) -> None:
        if self._rewrites or (doing not in self._said and doing.startswith(self._long_steps)):
            self._write(doing)
        self._said.add(doing)

    def count(self, how_far: str) -> None:
        """For the many small steps of a task, of which only one now and then is shown."""
        if not self._line or time.monotonic() - self._written > (0.2 if self._rewrites else 10):
            self._write(how_far)

    def end(self, outcome: str) -> None:
        self._write(outcome, is_last=True)

    def _write(self, text: str, *, is_last: bool = False) -> None:
        self._written = time.monotonic()
        line = f"{self._title}: {text} ({self._written - self._start:.0f} s)"
        if self._shown and (is_last or line != self._line):
            shown = f"\r{line:<{len(self._line)}}" if self._rewrites else line
            print(shown, end="" if self._rewrites and not is_last else "\n", file=sys.stderr, flush=True)
        self._line = line
