"""What ONNX Runtime's execution providers do to a profile.

A node's event times its call on the host. A GPU's provider returns from that call once the work is queued.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from stagemap.ir.profile import Measures, Profile

CPU = "CPUExecutionProvider"
STEPS = "steps"  # the key in Profile.facts of each row's operator, place and shapes, until the join

_SUFFIX = "ExecutionProvider"
_QUEUEING = frozenset(
    {"cuda", "rocm", "dml", "webgpu", "js", "cann", "tensorrt", "nvtensorrtrtx", "migraphx"}
)
# These also run on the CPU, and take only the operators that they are faster at.
_ON_CPU = frozenset({"cpu", "dnnl", "xnnpack", "acl", "armnn"})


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


def doubts(profile: Profile) -> Iterator[str]:
    name, latency = profile.file.name, profile.facts.get("latency_ms")
    compiled = profile.facts.get("compiled", ())
    if compiled:
        yield (
            f"{name} times compiled subgraphs in {len(compiled)} of its {len(profile.rows)} rows, and ONNX "
            "Runtime neither times nor saves what is inside them. Use the provider's own profiler: for "
            "TensorRT, trtexec on the model or on the cached engine; for QNN, profiling_level='detailed'."
        )
    launches = [row.time_ms for row in profile.rows if row.measures == "launch"]
    if launches:
        share = f" and cover {sum(launches) / latency:.0%} of a run" if latency else ""
        yield (
            f"In {name}, the rows of nodes on the GPU time only the launch of their work{share}, so they do "
            "not tell which node is slow. For the GPU's times, profile with a build of ONNX Runtime made "
            "with --enable_cuda_profiling, or with Nsight Systems."
        )
