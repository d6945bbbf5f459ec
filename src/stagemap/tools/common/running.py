"""What a tool says about running its models, and what a run yields."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from numpy.typing import NDArray

from stagemap.ir.graph import Graph
from stagemap.tools import registry
from stagemap.tools.common.weights import Handle

Array = NDArray[Any]
Run = dict[str, Array]  # by tensor name


@dataclass
class Values:
    tensors: dict[str, Array]
    # Intermediate values inside one operation, such as attention's scores, by the name of its result.
    steps: dict[str, list[Array]] = field(default_factory=dict)


Runner = Callable[[Run], Values]


@dataclass(frozen=True)
class Running:
    """What `Tool.running` names."""

    package: str = ""  # the runtime to install
    start: Callable[[], object] = lambda: None  # called before the package is imported
    # Why this model must not be run, given whether the user trusts it: a sentence without its subject.
    obstacle: Callable[[Handle, bool], str | None] = lambda handle, trust: None
    # How the user's own run of it here may differ from ours, also without its subject.
    caveat: Callable[[Graph], str | None] = lambda graph: None
    load: Callable[[Graph, bytes], Runner] | None = None  # takes the content of the graph's file
    # For a tool whose values are saved elsewhere: how its runs' names begin, and the command to save them.
    saved_as: tuple[str, ...] = ()
    how_to_save: str = ""


def running(tool: str) -> Running:
    name = registry.named(tool).running
    found: Running = resolve_name(name) if name else Running()
    return found
