"""The tools that stagemap knows. A new one is a folder beside this file, and a line in `TOOLS`."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from stagemap.formats.format import Format
from stagemap.ir import meter
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile

# Sources are offered to the tools in this order, so one with a narrow test precedes one with a wide test:
# AOTInductor's archive is a zip like PyTorch's, and TensorRT's layers are looked for in any JSON.
TOOLS = (
    "inductor",
    "eager",
    "openvino",
    "pytorch",
    "onnx",
    "onnxruntime",
    "max",
    "tensorrt",
)

_NEUTRAL = Format()


@cache
def part(tool: str, name: str) -> ModuleType | None:
    """A module of a tool's folder, such as `dialect` or `advice`. A bundle may name an unknown tool."""
    folder = f"stagemap.formats.{tool}"
    found = tool in TOOLS and find_spec(folder) and find_spec(f"{folder}.{name}")
    return import_module(f"{folder}.{name}") if found else None


@cache
def all_formats() -> tuple[Format, ...]:
    return tuple(module.FORMAT for tool in TOOLS if (module := part(tool, "format")))


def title_of(tool: str) -> str | None:
    module = part(tool, "format")
    return (module.FORMAT.title or None) if module else None


def format_of(graph: Graph) -> Format:
    module = part(graph.dialect, "format")
    return module.FORMAT if module else _NEUTRAL


def profiler_of(profile: Profile) -> Format:
    tool = profile.facts.get("tool")
    return next((each for each in all_formats() if tool in each.profilers), _NEUTRAL)


meter.find_meters_with(lambda tool: getattr(part(tool, "work"), "METER", None))
