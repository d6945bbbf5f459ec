"""One profiler on one workload, in this process. It writes what it measured as JSON.

python benchmarks/lines/trial.py TOOL WORKLOAD ROUNDS RESULT.json
"""

from __future__ import annotations

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Function = Callable[[], object]
SAMPLED_S = 3  # a sampler gets a loop of this length, since one call has too few samples
WATCHED_S = 1  # over a few short runs, the stopwatch differs from itself by 2%


def seconds(function: Function) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def sampled(function: Function) -> None:
    start = time.perf_counter()
    while time.perf_counter() - start < SAMPLED_S:
        function()


def watched(function: Function, watch: Any) -> list[tuple[Any, float]]:
    """Runs with the stopwatch and plain ones, in turns."""
    start, found = time.perf_counter(), list[tuple[Any, float]]()
    while len(found) < 4 or time.perf_counter() - start < WATCHED_S:
        found.append((watch.run(function), seconds(function)))
    return found


def with_profile(function: Function, watch: Any) -> Any:
    import stagemap

    table = stagemap.profile(function, runtimes=["eager"], progress=False).timings(by="location")
    return watch.of_table(table)


def with_record(function: Function, watch: Any) -> Any:
    import stagemap

    with stagemap.record() as ws:
        function()
    return watch.of_table(ws.timings(by="location"))


def with_line_profiler(function: Function, watch: Any) -> Any:
    """It has to be told the functions."""
    import line_profiler

    profiler = line_profiler.LineProfiler(*watch.functions)
    with profiler:
        total_ms = 1e3 * seconds(function)
    watch.restore()
    stats = profiler.get_stats()
    rows = ((file, line, ticks) for (file, *_), lines in stats.timings.items() for line, _, ticks in lines)
    times = {
        ((file, line),): 1e3 * stats.unit * t for file, line, t in rows if (file, line) in watch.bucket_of
    }
    return watch.of_stacks(times | {(): max(total_ms - sum(times.values()), 0)})


def under_py_spy(function: Function, watch: Any) -> Any:
    sampled(function)


def under_scalene(function: Function, watch: Any) -> Any:
    from scalene import scalene_profiler

    scalene_profiler.start()
    sampled(function)
    scalene_profiler.stop()


TOOLS = {
    "profile": with_profile,
    "record": with_record,
    "line_profiler": with_line_profiler,
    "py-spy": under_py_spy,
    "scalene": under_scalene,
}


def scored(tool: str, workload: str, rounds: int) -> Any:
    import numpy as np
    import workloads
    from stopwatch import Stopwatch

    function, marks = workloads.build(workload)
    watch, results = Stopwatch(marks), []
    function(), function()
    for _ in range(rounds):
        # The truth is taken on both sides of each round, since the machine drifts.
        before = watched(function, watch)
        buckets = TOOLS[tool](function, watch)
        function()
        truths, plain = zip(*before, *watched(function, watch), strict=True)
        results.append(
            {
                "measured": None if buckets is None else buckets.tolist(),
                "truth": np.median([each / each.sum() for each in truths], 0).tolist(),
                "plain_ms": 1e3 * statistics.median(plain),
            }
        )
    return {
        "rounds": results,
        "labels": watch.labels,
        "lines": [[*place, n] for place, n in watch.bucket_of.items()],
    }


def record_to_table(tokens: int) -> float:
    """In plain runs, from the start of the first block in its process. pandas is imported before."""
    import pandas  # noqa: F401
    import workloads

    from stagemap import record

    function, _ = workloads.smollm(tokens)
    plain = statistics.median(seconds(function) for _ in range(5))
    start = time.perf_counter()
    with record() as ws:
        function()
    ws.timings(by="location")
    return (time.perf_counter() - start) / plain


def first_table() -> float:
    """In seconds, from a loaded model."""
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    model, tokens = (
        AutoModel.from_pretrained(name),
        AutoTokenizer.from_pretrained(name)("word " * 64, return_tensors="pt"),
    )
    start = time.perf_counter()
    import stagemap

    stagemap.profile(model, dict(tokens), runtimes=["eager"], progress=False).timings(by="location")
    return time.perf_counter() - start


if __name__ == "__main__":
    import torch

    torch.set_num_threads(1)
    tool, workload, rounds, path = sys.argv[1:]
    if tool == "record_to_table":
        result = record_to_table(int(workload))
    else:
        result = first_table() if tool == "first_table" else scored(tool, workload, int(rounds))
    Path(path).write_text(json.dumps(result))
