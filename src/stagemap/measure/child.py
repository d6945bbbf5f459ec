"""Running one job in a process of its own, so that a crash or a hang costs that job alone."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name

from stagemap.errors import StagemapError
from stagemap.tools.common import arrays
from stagemap.tools.common.job import STEP_FILE, Job, Measured, Result, how_it_ended

LOG_FILE = "log.txt"

# The child gets the parent's search path, which a notebook may have changed, before it imports anything.
_START = """\
import sys
sys.path[:] = sys.argv[3:]
from stagemap.measure.child import serve
serve(*sys.argv[1:3])
"""
ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1", "PYTHONFAULTHANDLER": "1", "PYTHONUNBUFFERED": "1"}
_POLL_S = 0.25
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_LONGEST_CAUSE = 600


class ModelError(StagemapError):
    """The model itself fails, so no runtime is worth trying."""


def run(target: str, job: Job, timeout: float | None) -> Result:
    """Call `target`, a "module:function", in a child. A StagemapError gives any cause."""
    (job.scratch / "job.json").write_text(job.to_json(), encoding="utf-8")
    job.step("starting")
    threads = {"OMP_NUM_THREADS": str(job.threads)} if job.threads else {}
    paths = [os.path.abspath(path) for path in sys.path]
    with open(job.scratch / LOG_FILE, "wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-c", _START, target, job.scratch / "job.json", *paths],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=subprocess.STDOUT,
            env=os.environ | ENVIRONMENT | threads,
            start_new_session=True,
        )
    try:
        status = _wait(process, timeout, lambda: job.on_step(_steps(job)[-1][1]))
    finally:
        kill(process)
    doing = _steps(job)[-1][1]
    job.step("done")
    if status is None:
        raise StagemapError(
            f"It was stopped after {timeout:g} s, while {doing}. To wait longer, raise timeout."
        )
    if (job.scratch / "error.txt").exists():
        raise StagemapError(f"While {doing}: {(job.scratch / 'error.txt').read_text(encoding='utf-8')}")
    if status != 0 or not (job.scratch / "result.json").exists():
        raise StagemapError(f"It {how_it_ended(status)} while {doing}.")
    fields = json.loads((job.scratch / "result.json").read_text(encoding="utf-8"))
    outputs = list(arrays.load(job.scratch / "outputs.npz").values())
    return Result(**fields | {"measured": Measured(outputs, *fields["measured"][1:])})


def seconds_by_step(job: Job) -> dict[str, float]:
    seconds: dict[str, float] = {}
    for (start, doing), (end, _) in pairwise(_steps(job)):
        seconds[doing] = round(seconds.get(doing, 0) + end - start, 3)
    return seconds


def cause_of(error: BaseException) -> str:
    """An exception in a line or two. Exporters wrap the cause in pages of advice, so the innermost counts."""
    while not isinstance(error, StagemapError) and error.__cause__:
        error = error.__cause__
    text = " ".join(_COLOURS.sub("", str(error)).split())
    if len(text) > _LONGEST_CAUSE:
        text = f"{text[: _LONGEST_CAUSE // 2]} ... {text[-_LONGEST_CAUSE // 2 :]}"
    return text if isinstance(error, StagemapError) else f"{type(error).__name__}: {text}"


def _wait(process: subprocess.Popen[bytes], timeout: float | None, tick: Callable[[], None]) -> int | None:
    start = time.monotonic()
    while timeout is None or time.monotonic() - start < timeout:
        tick()
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.wait(_POLL_S)
    return None


def kill(process: subprocess.Popen[bytes]) -> None:
    kill_group(process)
    process.communicate()


def kill_group(process: subprocess.Popen[bytes]) -> None:
    """End the child and all that it started: compilers, trtexec."""
    if sys.platform == "win32":
        if process.poll() is None:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def _steps(job: Job) -> list[tuple[float, str]]:
    lines = (job.scratch / STEP_FILE).read_text(encoding="utf-8").split("\n")[:-1]
    return [(float(start), doing) for start, _, doing in (line.partition(" ") for line in lines)]


# In the child


def serve(target: str, job_file: str) -> None:
    job = Job.from_json(Path(job_file).read_text(encoding="utf-8"))
    if sys.platform != "win32":  # there, a thread that reads stdin blocks the loading of libraries
        threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        result: Result = resolve_name(target)(job)
        outputs = result.measured.outputs
        arrays.save(job.scratch / "outputs.npz", {str(i): output for i, output in enumerate(outputs)})
        fields = asdict(replace(result, measured=result.measured._replace(outputs=[])))
        (job.scratch / "result.json").write_text(json.dumps(fields), encoding="utf-8")
    except Exception as error:  # each runtime raises types of its own
        traceback.print_exc()
        (job.scratch / "error.txt").write_text(cause_of(error), encoding="utf-8", errors="replace")
    os._exit(0)  # a runtime that hangs or crashes as it shuts down has still done its work


def _end_with_parent() -> None:
    """The pipe closes if the parent dies, as a restarted notebook's kernel does."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)
