"""The source behind a live model's stack traces. A notebook's exists only in the running process."""

from __future__ import annotations

import inspect
import linecache
import re
import sys
import tokenize
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from stagemap.ir import stacks

_FILE = re.compile(r'File "([^"\n]*)"')


@lru_cache(maxsize=4096)
def short_stack_trace(trace: str) -> str:
    return _FILE.sub(lambda match: f'File "{shown_name(match[1])}"', trace)


def functions(traces: Iterable[str]) -> list[dict[str, Any]]:
    """The whole text of each function that these stack traces pass through, for `About.sources`."""
    frames = {frame for trace in set(traces) for frame in stacks.parse(trace)}
    found: dict[tuple[str, int], str] = {}
    for file, line, function, code in frames:
        linecache.checkcache(file)
        lines = linecache.getlines(file)
        # A file that was edited since, or another machine's, would show the wrong code.
        if not (code and 0 < line <= len(lines) and lines[line - 1].strip() == code):
            continue
        header = re.compile(rf"\s*(async\s+)?def\s+{re.escape(function)}\b")
        first = next((i for i in reversed(range(line)) if header.match(lines[i])), None)
        if first is None or (shown_name(file), first + 1) in found:
            continue
        try:
            block = inspect.getblock(lines[first:])
        except (SyntaxError, tokenize.TokenError):
            continue
        if first + len(block) >= line:
            found[shown_name(file), first + 1] = "".join(block)
    return [{"file": file, "line": line, "text": text} for (file, line), text in sorted(found.items())]


def shown_name(file: str) -> str:
    """`In[3]` for a notebook's cell, whose file has a random name and does not exist."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    cell = getattr(getattr(shell, "compile", None), "format_code_name", lambda _: None)(file)
    if cell:
        return str(cell[1])
    # Angle brackets mark generated code, which is never taken for the model's own line. These are typed.
    typed = re.fullmatch(r"<(stdin|string|(?:i?python-input|stdin)-[\w-]+)>", file)
    return typed[1] if typed else file
