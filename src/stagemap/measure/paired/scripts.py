"""Two scripts in turns, each in processes of its own.

A process has its own luck with where its memory lies, which taking turns does not cancel. So each round
starts a new one for either side, and the interval comes from how the rounds differ.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from stagemap._helpers.clocks import Times, Turn
from stagemap._helpers.progress import Progress
from stagemap.analysis import ratios
from stagemap.errors import StagemapError
from stagemap.measure import child
from stagemap.measure.paired import worker
from stagemap.measure.paired.outputs import agreement
from stagemap.measure.paired.turns import Measured, estimate_of, in_turns
from stagemap.measure.paired.values import Outputs
from stagemap.tools.common import arrays
from stagemap.tools.common.files import open_file
from stagemap.tools.common.job import how_it_ended
from stagemap.tools.torch.eager import recorded

BUDGET_S = 600.0
_TIMEOUT_S = 1800.0  # for one answer, which may have to wait for a compiler
_ROUND_REACH = 1.03  # a round goes on until its own interval reaches no further
_ROUND_S = 1.0  # or for as long as its processes took to start, and at least this
_LOG_LINES = 10
# stagemap comes last on the path, so that nothing beside it can stand in for a checkout's own code.
_START = """\
import sys
sys.path.append(sys.argv.pop())
from stagemap.measure.paired.worker import serve
serve(*sys.argv[1:])
"""


def measure(
    scripts: list[str],
    is_shown: Callable[[ratios.Estimate], bool],
    budget: float | None,
    tolerance: float | None,
) -> Measured:
    for script in scripts:
        if not os.path.isfile(script):
            raise StagemapError(f"{script} is no file. --run takes two Python scripts that define build().")
    rounds, outputs, progress = list[Times](), list[Outputs](), Progress()
    end = time.monotonic() + (budget or BUDGET_S)
    with progress.task("comparing"):
        while True:
            with _started(scripts, len(rounds) % 2) as (a, b, seconds):
                # The outputs of two processes differ if the script draws its weights, and sets no seed.
                outputs += a.outputs() if len(rounds) < 2 else []
                rounds.append(_round(a, b, min(max(seconds, _ROUND_S), end - time.monotonic())))
                times = _joined(rounds)
                progress.count(f"round {len(rounds)}")
                if len(rounds) < 2 or not (is_shown(estimate_of(times)) or time.monotonic() > end):
                    continue
                agreed = agreement(outputs, b.outputs(), tolerance, a.is_narrow or b.is_narrow)
                method = f"Each side took turns in {len(rounds)} processes."
                found = Measured(times, agreed, method)
                found.add_lines(a, b)
                progress.end(f"{len(rounds)} rounds")
                return found


def _round(a: _Process, b: _Process, most_s: float) -> Times:
    return in_turns(a, b, lambda found: found.high < _ROUND_REACH * found.ratio, lambda _, s: s >= most_s)


def _joined(rounds: list[Times]) -> Times:
    """Each round as one pair."""
    before, after = map(list, zip(*(ratios.typical(each.before, each.after) for each in rounds), strict=True))
    stretch = statistics.fmean(each.stretch for each in rounds)
    return Times(before, after, stretch, any(each.is_taken_off for each in rounds))


@contextlib.contextmanager
def _started(scripts: list[str], first: int) -> Iterator[tuple[_Process, _Process, float]]:
    """A process for each script, ready to be timed, and the seconds that they took."""
    start = time.monotonic()
    with contextlib.ExitStack() as cleanup:
        made = {side: _Process(scripts[side], cleanup) for side in (first, 1 - first)}
        a, b = made[0], made[1]
        a.check_imports(b)
        b.check_imports(a)
        yield a, b, time.monotonic() - start


class _Process:
    def __init__(self, script: str, cleanup: contextlib.ExitStack) -> None:
        self._name, self._script = script, Path(os.path.abspath(script))
        self._scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stagemap-")))
        home = Path(__file__).parents[3]
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, self._script, script, self._scratch, home],
            cwd=self._script.parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=cleanup.enter_context(open(self._scratch / child.LOG_FILE, "wb")),  # noqa: SIM115
            env=os.environ | child.ENVIRONMENT,
            start_new_session=True,
        )
        cleanup.callback(child.kill, self._process)
        self._deadline, self._has_ended = math.inf, threading.Event()
        cleanup.callback(self._has_ended.set)
        threading.Thread(target=self._watch, daemon=True).start()
        self.is_narrow = False

    def check_imports(self, other: _Process) -> None:
        """Wait until it is ready. Two sides that import one copy of the code would always be the same."""
        ready = self._ask(None)
        self.is_narrow = ready["is_narrow"]
        script = self._script.resolve()
        mine, theirs = _checkouts(script.parent, other._script.resolve().parent)
        homes = [
            each / within for each in script.parents if each.is_relative_to(mine) for within in ("", "src")
        ]
        for name, path in ready["files"].items() if mine != theirs else ():
            if "." in name or name in sys.stdlib_module_names or name == "stagemap":
                continue
            own = [
                file
                for home in homes
                for file in (home / f"{name}.py", home / name / "__init__.py")
                if file.is_file()
            ]
            if own and Path(path).resolve() not in map(Path.resolve, own):
                raise StagemapError(
                    f"{self._name} imports {name} from {Path(path).parent}, and not from its own checkout. "
                    "Put the checkout first on sys.path at the top of the script, or uninstall that copy."
                )

    def turn(self) -> Turn:
        return Turn(*self._ask("turn")["turn"])

    def outputs(self) -> list[Outputs]:
        return [arrays.load(self._scratch / worker.OUTPUTS.format(number)) for number in range(2)]

    def record(self) -> None:
        self._ask("record")

    def recorded(self) -> recorded.Recorded:
        self._ask("write")
        return recorded.parsed(open_file(self._scratch / worker.RECORDING))

    def _ask(self, order: str | None) -> dict[str, Any]:
        assert self._process.stdin and self._process.stdout
        self._deadline = time.monotonic() + _TIMEOUT_S
        if order:
            with contextlib.suppress(OSError):  # it has died, as the next lines will say
                os.write(self._process.stdin.fileno(), f"{order}\n".encode())
        line = self._process.stdout.readline()
        is_late, self._deadline = time.monotonic() > self._deadline, math.inf
        if not line:
            how = f"gave no answer in {_TIMEOUT_S:g} s" if is_late else how_it_ended(self._process.wait())
            log = (self._scratch / child.LOG_FILE).read_text(errors="replace").splitlines()[-_LOG_LINES:]
            raise StagemapError("\n".join([f"{self._name} {how.rstrip(',')}.", *log]))
        answer: dict[str, Any] = json.loads(line)
        if "error" in answer:
            raise StagemapError(answer["error"])
        return answer

    def _watch(self) -> None:
        while not self._has_ended.wait(1):
            # A process that it forked would keep the pipe open after a crash.
            if time.monotonic() > self._deadline or self._process.poll() is not None:
                child.kill_group(self._process)


def _checkouts(folder: Path, other: Path) -> tuple[Path, Path]:
    """Those of `main/benchmarks` and `pr/benchmarks` are `main` and `pr`."""
    while folder != other and folder.name == other.name != "":
        folder, other = folder.parent, other.parent
    return folder, other
