"""`stagemap selftest`: each way of measuring, on this machine's GPUs, against a stopwatch.

To add a check, write a function of a `Bench` in `checks.py`, and list it in `CHECKS` there.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from stagemap.errors import StagemapError, held_warnings, suggestion
from stagemap.measure.child import cause_of
from stagemap.measure.selftest.checks import CHECKS, Check
from stagemap.measure.selftest.verdict import Outcome, judged
from stagemap.measure.selftest.workload import Bench
from stagemap.tools.common import cuda

_DEVICES = ("cuda:0", "cuda:1")


def outcomes(only: Sequence[str] = (), device: str | None = None) -> Iterator[Outcome]:
    """One for each check on each device, as it ends. By default those are the first two GPUs."""
    for name in only:
        if name not in CHECKS:
            raise StagemapError(
                f"No check is called {name!r}.{suggestion(name, CHECKS)} There are {', '.join(CHECKS)}."
            )
    if not (device in (None, "cpu", "cuda") or str(device).removeprefix("cuda:").isdecimal()):
        raise StagemapError(f"--device is {device!r}. Give cuda:N or cpu.")
    for each in (
        _DEVICES if device is None else ["cpu" if device == "cpu" else f"cuda:{cuda.index_of(device)}"]
    ):
        try:
            gpu = None if each == "cpu" else cuda.name(cuda.index_of(each))
        except StagemapError as error:
            yield Outcome("all", each, "skipped", str(error))
            return
        with tempfile.TemporaryDirectory(prefix="stagemap-") as folder:
            bench = Bench(each, gpu, Path(folder))
            yield from (_outcome(name, CHECKS[name], bench) for name in only or CHECKS)


def _outcome(name: str, check: Check, bench: Bench) -> Outcome:
    try:
        if obstacle := next(filter(None, (lack(bench) for lack in check.lacks)), None):
            return Outcome(name, bench.device, "skipped", obstacle)
        with held_warnings():  # `judged` reads those that count from the result
            return judged(name, bench, check.run(bench))
    except Exception as error:  # whatever breaks is this command's result
        return Outcome(name, bench.device, "FAILED", cause_of(error))
