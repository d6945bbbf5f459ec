"""A line on stderr that says how far a long job is."""

from __future__ import annotations

import sys
import time


class Progress:
    """A terminal or a notebook gets one line that is rewritten. A log gets a new line now and then."""

    def __init__(self, title: str, total: int) -> None:
        self._title, self._total, self._done = title, total, 0
        self._rewrites = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._start = self._shown = time.monotonic()

    def __enter__(self) -> Progress:
        self._show()
        return self

    def step(self) -> None:
        self._done += 1
        if self._done == self._total or time.monotonic() - self._shown > (0.2 if self._rewrites else 10):
            self._show()

    def __exit__(self, *_: object) -> None:
        if self._rewrites:
            print(file=sys.stderr, flush=True)

    def _show(self) -> None:
        self._shown = time.monotonic()
        line = f"{self._title}: {self._done} of {self._total} operations, {self._shown - self._start:.0f} s"
        if sys.stderr is not None:
            start, end = ("\r", "") if self._rewrites else ("", "\n")
            print(start + line, end=end, file=sys.stderr, flush=True)
