"""Chrome traces, as ONNX Runtime and Torch-TensorRT write them."""

from __future__ import annotations

import bisect
import statistics
from typing import Any

from stagemap.errors import StagemapError, warn
from stagemap.formats import limits
from stagemap.formats.profiles import cells
from stagemap.ir.file import File
from stagemap.ir.profile import Profile, Timing

Event = dict[str, Any]

_KERNEL_TIME = "_kernel_time"


def read(events: list[Event], file: File) -> Profile:
    spans = [event for event in events if event.get("ph") == "X" and "name" in event]
    durations = cells.column([event.get("dur") for event in spans], "dur", file.name)
    spans = [
        {**event, "name": str(event["name"]), "ts": float(event.get("ts") or 0), "dur": duration}
        for event, duration in zip(spans, durations, strict=True)
        if duration is not None
    ]
    if any(event.get("cat") in ("Node", "Session") for event in spans):
        return _onnxruntime(spans, file)
    if not spans:
        raise StagemapError(
            f"{file.name} is a trace with no complete (ph: X) event. Profile at least one run."
        )
    limits.check_nodes(len(spans), file.name)
    rows = [Timing(event["name"], event["dur"] / 1000) for event in spans]
    if len({row.name for row in rows}) > len(rows) / 2:
        warn(
            f"{file.name} is a trace that does not say how many runs it adds up, so it is read as one. "
            "Shares are right either way; for milliseconds per inference, trace a single run, "
            "or in Torch-TensorRT pass profile_format='trex'."
        )
    return Profile(rows, file, facts={"tool": "trace"})


def _onnxruntime(spans: list[Event], file: File) -> Profile:
    kernels = [
        event for event in spans if event.get("cat") == "Node" and event["name"].endswith(_KERNEL_TIME)
    ]
    if not kernels:
        raise StagemapError(
            f"{file.name} is an ONNX Runtime profile in which no node ran. "
            "Call session.run a few times before session.end_profiling()."
        )
    kernels.sort(key=lambda event: (event["ts"], -event["dur"]))
    _subtract_subgraphs(kernels)
    runs = sorted((event["ts"], event["dur"]) for event in spans if event["name"] == "model_run")
    starts = [start for start, _ in runs] or _run_starts(kernels)
    if len(starts) == 1:
        warn(f"{file.name} holds a single run, so its times include warming up. Profile several runs.")
    first = min(1, len(starts) - 1)  # the first run is the warm-up
    per_run: dict[tuple[str, str], dict[int, float]] = {}
    for event in kernels:
        run = max(bisect.bisect_right(starts, event["ts"]) - 1, 0)
        if run >= first:
            times = per_run.setdefault(_node(event), {})
            times[run] = times.get(run, 0) + event["dur"] / 1000
    count = len(starts) - first
    if not per_run:
        raise StagemapError(f"{file.name} times no node after the warm-up run. Profile several runs again.")
    rows = [
        Timing(
            name,
            sum(times.values()) / count,
            statistics.median([*times.values(), *[0.0] * (count - len(times))]),
        )
        for (name, _), times in per_run.items()
    ]
    facts: dict[str, Any] = {"tool": "onnxruntime"}
    if runs:
        facts["latency_ms"] = statistics.fmean(duration for _, duration in runs[first:]) / 1000
    return Profile(rows, file, runs=count, facts=facts)


def _node(event: Event) -> tuple[str, str]:
    return event["name"].removesuffix(_KERNEL_TIME), str((event.get("args") or {}).get("node_index"))


def _run_starts(kernels: list[Event]) -> list[float]:
    """Without `model_run` events, a run begins whenever the first node does."""
    return [event["ts"] for event in kernels if _node(event) == _node(kernels[0])]


def _subtract_subgraphs(kernels: list[Event]) -> None:
    """An If, Loop or Scan lasts as long as the nodes inside it, which have events of their own."""
    open_by_thread: dict[str, list[tuple[float, Event]]] = {}
    for event in kernels:
        around = open_by_thread.setdefault(str(event.get("tid")), [])
        end = event["ts"] + event["dur"]
        while around and (around[-1][0] < end or around[-1][0] <= event["ts"]):
            around.pop()
        if around:
            around[-1][1]["dur"] = max(around[-1][1]["dur"] - event["dur"], 0)
        if (event.get("args") or {}).get("op_name") in ("If", "Loop", "Scan"):
            around.append((end, event))
