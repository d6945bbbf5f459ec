"""Python stack traces as exporters record them, and the one line in each that a user wants."""

from __future__ import annotations

import re
from functools import lru_cache

from stagemap.ir.graph import Frame

_FRAME = re.compile(r'File "([^"\n]*)", line (\d{1,9})(?:, in ([^\n]*))?(?:\r?\n(?!\s*File ")([^\n]*))?')
_FRAMEWORKS = [re.compile("^<")]  # "<string>" and the like are generated code
_PACKAGES = re.compile(r"^.*(site|dist)-packages/")


@lru_cache(maxsize=8192)
def parse(text: str) -> tuple[Frame, ...]:
    """The frames of a traceback's text, outermost first."""
    return tuple(
        Frame(file, int(line), function.strip(), code.strip())
        for file, line, function, code in _FRAME.findall(text)
    )


def learn(folders: str) -> None:
    """Add a regular expression for the folders that hold a framework's own code."""
    _FRAMEWORKS.append(re.compile(f"(^|/)({folders})/"))
    _is_framework.cache_clear()


def is_framework(frame: Frame) -> bool:
    """Whether the line is a framework's own rather than the model's."""
    return _is_framework(frame.file)


@lru_cache(maxsize=1024)
def _is_framework(file: str) -> bool:
    return any(paths.search(file.replace("\\", "/")) for paths in _FRAMEWORKS)


def from_package(path: str) -> str | None:
    """The path of an installed or a framework's file, without the folders above its package."""
    if installed := _PACKAGES.match(path):
        return path[installed.start(1) :]
    starts = [found.start(2) for paths in _FRAMEWORKS[1:] for found in paths.finditer(path)]
    return path[max(starts) :] if starts else None


@lru_cache(maxsize=8192)
def best_frame(stack: tuple[Frame, ...]) -> Frame | None:
    """The innermost frame outside the framework: the model's own line, not `nn/modules/conv.py`."""
    for frame in reversed(stack):
        if not is_framework(frame):
            return frame
    return stack[-1] if stack else None


@lru_cache(maxsize=8192)
def location(stack: tuple[Frame, ...]) -> str | None:
    """`file:line` of the best frame. A file of an installed package is given from the package down."""
    frame = best_frame(stack)
    if frame is None:
        return None
    return f"{_shown(frame.file)}:{frame.line}"


@lru_cache(maxsize=8192)
def function(stack: tuple[Frame, ...]) -> str | None:
    """`file:function` of the best frame."""
    frame = best_frame(stack)
    return f"{_shown(frame.file)}:{frame.function}" if frame and frame.function else None


@lru_cache(maxsize=1024)
def _shown(file: str) -> str:
    return _PACKAGES.sub("", file.replace("\\", "/"))


@lru_cache(maxsize=8192)
def signature(stack: tuple[Frame, ...]) -> str:
    """Equal for one place in a model, whatever the machine, the folder or the wrapper around it."""
    frame = best_frame(stack)
    return f"{frame.function.rpartition('.')[2]}:{frame.code or frame.line}" if frame else ""
