"""The one error and the one warning that stagemap raises."""

from __future__ import annotations

import difflib
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType


class StagemapError(Exception):
    """Bad input. The message names the file, what was found and what to do."""


class StagemapWarning(UserWarning):
    """Doubtful input. The result stands, but may not mean what you expect."""


_held: ContextVar[list[str] | None] = ContextVar("held_warnings", default=None)


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Collect the block's warnings without issuing them, for a caller that may discard its result."""
    messages: list[str] = []
    token = _held.set(messages)
    try:
        yield messages
    finally:
        _held.reset(token)


def warn(message: str) -> None:
    """Issue a StagemapWarning that points at the caller's own line."""
    if (held := _held.get()) is not None:
        held.append(message)
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    # contextlib's frames stand between the caller and a method that it decorates.
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("stagemap", "contextlib"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, StagemapWarning, stacklevel=level)


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """' Did you mean ...?' for the nearest of the choices, or '' if none is near."""
    names = list(choices)
    near = difflib.get_close_matches(wrong, names, n=1)
    near = near or [name for name in names if wrong and wrong.lower() in name.lower()]
    return f" Did you mean {near[0]!r}?" if near else ""
