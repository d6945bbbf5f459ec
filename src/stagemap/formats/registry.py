"""The tools that stagemap knows. A new one is a folder beside this file, and a line in `TOOLS`."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

TOOLS = (
    "pytorch",
    "onnx",
    "onnxruntime",
    "tensorrt",
    "max",
)


@cache
def part(tool: str, name: str) -> ModuleType | None:
    """A module of a tool's folder, such as `dialect` or `advice`. A bundle may name an unknown tool."""
    module = f"stagemap.formats.{tool}.{name}"
    return import_module(module) if tool in TOOLS and find_spec(module) else None
