"""What a runner is given, and what it hands back.

A runner is a module in its tool's folder with a function `capture(job: Job) -> Result`. It runs a file
in a child process, so it may change global settings, print, crash or hang without harm to the caller.
"""

from __future__ import annotations

import gc
import json
import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from stagemap._helpers import clocks
from stagemap.errors import StagemapError
from stagemap.tools.common import arrays

STEP_FILE = "steps.txt"
_FEWEST_RUNS = 5  # for a median and a spread
_LARGEST_COUNTER = 4096  # elements


class Measured(NamedTuple):
    outputs: list[NDArray[Any]]  # of the first run, in the model's order
    latencies_ms: list[float]  # one for each run after the warm-up
    stretch: float = 1.0  # as in `Run`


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
    budget_s: float | None = None  # after which warming up, and then the runs, stop early
    threads: int | None = None  # None leaves the runtime's default
    device: str = "cpu"  # as torch spells it: "cpu", "cuda", "cuda:1"
    settings: dict[str, Any] = field(default_factory=dict)  # the user's, for this runtime; JSON values
    imports: list[str] = field(default_factory=list)  # modules that register the program's custom operators

    def __post_init__(self) -> None:
        # The program's small integer tensors, and their first values.
        self._counters: list[tuple[Any, Any]] = []
        self.on_step: Callable[[str], None] = lambda doing: None  # in the caller's process, to show progress

    def step(self, doing: str) -> None:
        """Say what takes the time now, as in "compiling". It is shown as progress, and after a failure."""
        with open(self.scratch / STEP_FILE, "a", encoding="utf-8") as steps:
            steps.write(f"{time.time()} {doing}\n")
        if doing != "done":
            self.on_step(doing)

    def feeds(self) -> dict[str, NDArray[Any]]:
        """The ONNX model's inputs."""
        assert self.inputs is not None
        return arrays.load(self.inputs)

    def keep_counters(self, tensors: Iterable[Any]) -> None:
        """Note the values of those of a program's tensors that a run may advance, for `rewind`."""
        self._counters = [(value, value.clone()) for value in tensors if _may_count(value)]

    def rewind(self) -> None:
        """Put back the positions that a run advanced, or a static KV cache would soon be full.

        Call it before each run, outside what is timed.
        """
        for tensor, first in self._counters:
            tensor.copy_(first)

    def turns(self, count: int | None = None, fewest: int = _FEWEST_RUNS) -> Iterator[int]:
        """`range(count)`, by default of `runs`, but shorter if the budget ends."""
        start = time.monotonic()
        for turn in range(self.runs if count is None else count):
            if turn >= fewest and self.budget_s and time.monotonic() - start > self.budget_s:
                return
            yield turn

    def warm_up(self, run: Callable[[], object], rewind: Callable[[], object]) -> None:
        """The runs after the first. `warmup` becomes the number that there was time for."""
        for turn in self.turns(self.warmup - 1, fewest=1):
            rewind()
            run()
            self.warmup = turn + 2

    def measure(self, run: Callable[[], Any], outputs: Callable[[], Sequence[Any]] | None = None) -> Measured:
        """Warm up, then time `run`, which makes one inference without a profiler and waits for the device.

        It copies nothing to or from the device. It returns its outputs, or else `outputs` fetches them.
        Call it before anything else runs the model: one that keeps state is right only the first time.
        """
        self.step("warming up")
        returned = run()
        first_outputs = [arrays.to_numpy(value) for value in (outputs() if outputs else returned)]
        del returned  # which may take room on the device
        self._counters = [(tensor, first) for tensor, first in self._counters if not tensor.equal(first)]
        self.warm_up(run, self.rewind)
        self.step("measuring latency")
        turns = []
        gc.collect()
        for _ in self.turns():
            self.rewind()
            turns.append(clocks.timed(run))
        self.runs = len(turns)  # as many are profiled
        self.step("profiling")
        return Measured(first_outputs, [turn.wall_ms for turn in turns], clocks.stretch_of(turns))

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=os.fspath)

    @classmethod
    def from_json(cls, text: str) -> Job:
        fields = json.loads(text)
        paths = {key: Path(fields[key]) for key in ("model", "folder", "scratch", "inputs") if fields[key]}
        return cls(**fields | paths)


def _may_count(value: Any) -> bool:
    return "int" in str(getattr(value, "dtype", "")) and value.numel() <= _LARGEST_COUNTER


def how_it_ended(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    return "was killed, perhaps for lack of memory," if name == "SIGKILL" else f"crashed ({name})"


def checked_count(name: str, value: object) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < 1:
        raise StagemapError(f"{name} is {value!r}. Give a whole number of at least 1.")
    return int(value.__index__())
