"""What a runner is given, and what it hands back.

A runner is a module beside this one with a function `capture(job: Job) -> Result`. It runs in a child
process of its own, so it may change global settings, print, crash or hang without harm to the caller.
"""

from __future__ import annotations

import gc
import json
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from stagemap.capture import arrays

STEP_FILE = "steps.txt"
_LARGEST_COUNTER = 4096  # elements


class Measured(NamedTuple):
    outputs: list[NDArray[Any]]  # of the first run, in the model's order
    latencies_ms: list[float]  # one for each run after the warm-up


@dataclass
class Result:
    files: list[str]  # in `Job.folder`, as `stagemap.load` takes them: the graph, then any profile
    measured: Measured
    version: str  # "torch 2.13.0"
    device: str | None = None  # the accelerator's name; None for this machine's CPU
    warnings: list[str] = field(default_factory=list)  # shown to the user
    flags: list[str] | None = None  # the build's settings in the tool's spelling; None lists the job's


@dataclass
class Job:
    model: Path  # a .pt2 or an ONNX file, whichever the runtime reads
    folder: Path  # empty. What the runner leaves here is the user's to keep and to share.
    scratch: Path  # for all else. It is deleted afterwards.
    inputs: Path | None = None  # an .npz by the ONNX model's input names. A .pt2 holds its own.
    runs: int = 20
    warmup: int = 3
    threads: int | None = None  # None leaves the runtime's default
    device: str = "cpu"  # as torch spells it: "cpu", "cuda", "cuda:1"
    settings: dict[str, Any] = field(default_factory=dict)  # the user's, for this runtime; JSON values
    imports: list[str] = field(default_factory=list)  # modules that register the program's custom operators

    def __post_init__(self) -> None:
        self._counters: list[
            tuple[Any, Any]
        ] = []  # the program's small integer tensors, and their first values

    def step(self, doing: str) -> None:
        """Say what takes the time now, as in "compiling". It is shown as progress, and after a failure."""
        with open(self.scratch / STEP_FILE, "a", encoding="utf-8") as steps:
            steps.write(f"{time.time()} {doing}\n")

    def feeds(self) -> dict[str, NDArray[Any]]:
        """The ONNX model's inputs."""
        assert self.inputs is not None
        return arrays.load(self.inputs)

    def program(self) -> tuple[Any, tuple[Any, ...]]:
        """The ExportedProgram and its arguments, on the device, with threads set and gradients off.

        The program takes a flat tuple and returns one, whatever the user's model takes and returns.
        """
        from stagemap.capture.programs import load

        self.step("loading")
        program, args = load(self.model, self.device, self.threads, self.imports)
        tensors = (*args, *program.state_dict.values(), *program.constants.values())
        self._counters = [(value, value.clone()) for value in tensors if _may_count(value)]
        return program, args

    def rewind(self) -> None:
        """Put back the positions that a run advanced, or a static KV cache would soon be full.

        Call it before each run, outside what is timed.
        """
        for tensor, first in self._counters:
            tensor.copy_(first)

    def measure(self, run: Callable[[], Sequence[Any]]) -> Measured:
        """Warm up, then time `run`, which makes one inference without a profiler and waits for the device.

        Call it before anything else runs the model: one that keeps state is right only the first time.
        """
        self.step("warming up")
        outputs = [arrays.to_numpy(value) for value in run()]
        self._counters = [(tensor, first) for tensor, first in self._counters if not tensor.equal(first)]
        for _ in range(self.warmup - 1):
            self.rewind()
            run()
        self.step("measuring latency")
        latencies = []
        gc.collect()
        for _ in range(self.runs):
            self.rewind()
            start = time.perf_counter()
            run()
            latencies.append((time.perf_counter() - start) * 1e3)
        self.step("profiling")
        return Measured(outputs, latencies)

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=os.fspath)

    @classmethod
    def from_json(cls, text: str) -> Job:
        fields = json.loads(text)
        paths = {key: Path(fields[key]) for key in ("model", "folder", "scratch", "inputs") if fields[key]}
        return cls(**fields | paths)


def _may_count(value: Any) -> bool:
    return "int" in str(getattr(value, "dtype", "")) and value.numel() <= _LARGEST_COUNTER
