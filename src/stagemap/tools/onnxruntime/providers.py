"""What ONNX Runtime's execution providers do to a profile.

A node's event times its call on the host. A GPU's provider returns from that call once the work is queued.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from stagemap.ir.profile import Measures

CPU = "CPUExecutionProvider"

_SUFFIX = "ExecutionProvider"
_QUEUEING = frozenset(
    {"cuda", "rocm", "dml", "webgpu", "js", "cann", "tensorrt", "nvtensorrtrtx", "migraphx"}
)
# These also run on the CPU, and take only the operators that they are faster at.
_ON_CPU = frozenset({"cpu", "dnnl", "xnnpack", "acl", "armnn"})

Typed = tuple[str, list[int]]  # a tensor's type and sizes


@dataclass(frozen=True)
class Ran:
    """A node as the profile describes it. An unnamed one is called `<op>_<position>` there."""

    name: str
    op: str
    position: str  # its index, within its own graph or subgraph
    owner: str | None  # the row of the If, Loop or Scan that it ran within
    inputs: list[Typed]
    outputs: list[Typed]


@dataclass(frozen=True)
class Session:
    steps: dict[str, Ran]  # by the row's name
    providers: tuple[str, ...] = ()
    compiled: tuple[str, ...] = ()  # the rows of subgraphs that a provider compiled


def _short(provider: str) -> str:
    return provider.removesuffix(_SUFFIX).lower()


def is_compiled(name: str, op: str, provider: str) -> bool:
    """A subgraph that a provider has compiled becomes one node, of a numbered operator made up for it."""
    is_made_up = re.search(r"_\d+$", op) is not None
    return is_made_up and name.startswith((f"{provider}_", "DmlFusedNode_"))


def host_time_measures(name: str, op: str, provider: str) -> Measures:
    # Whether a compiled subgraph waits for its result depends on the provider's release and options.
    if _short(provider) not in _QUEUEING or is_compiled(name, op, provider):
        return "work"
    return "wait" if op == "MemcpyToHost" else "launch"  # a copy to the host waits for all that is queued


def is_fallback(provider: str | None, used: Sequence[str]) -> bool:
    return provider == CPU and any(_short(other) not in _ON_CPU for other in used)


def device(used: Sequence[str]) -> str | None:
    """A profile names no hardware, so this is its kind: "CPU", or the provider's name, such as "CUDA"."""
    others = [provider.removesuffix(_SUFFIX) for provider in used if _short(provider) not in _ON_CPU]
    return ", ".join(others) or ("CPU" if used else None)
