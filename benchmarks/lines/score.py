"""Scores stagemap and three line profilers against a stopwatch, and times stagemap's first answers.

    python benchmarks/lines/score.py [--only WORKLOAD...] [--no-peers] [--rounds 5] [--show]

It needs the project's `.venv`, an idle machine, and the Hugging Face Hub for two small models. The first
run installs the peers from PyPI into `build/line-peers`.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import venv
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import workloads
from stopwatch import Stopwatch, right

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / "build" / "line-peers"
REQUIREMENTS = ("py-spy", "line_profiler", "scalene")
TRIAL = Path(__file__).resolve().with_name("trial.py")


def install_peers() -> None:
    """In an environment of their own, which also sees this one's torch."""
    if not (PEERS / "bin" / "py-spy").exists():
        venv.create(PEERS, with_pip=True)
        packages = next(PEERS.glob("lib/python*/site-packages"))
        (packages / "project.pth").write_text(sysconfig.get_path("purelib"))
        subprocess.run([PEERS / "bin" / "pip", "install", "--quiet", *REQUIREMENTS], check=True)


def trial(start: list[Any], tool: str, workload: str, rounds: int, folder: Path) -> Any:
    result = folder / "result.json"
    command = [*start, tool, workload, str(rounds), result]
    ran = subprocess.run(
        command,
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(TRIAL.parent), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    if not result.exists():
        sys.exit(f"{tool} failed on {workload}:\n{ran.stderr[-3000:]}")
    found = json.loads(result.read_text())
    result.unlink()
    return found


def py_spy(workload: str, folder: Path) -> Any:
    samples, times = folder / "samples.txt", Counter[Any]()
    spy = [PEERS / "bin" / "py-spy", "record", "-f", "raw", "--full-filenames", "-o", samples, "--"]
    found = trial([*spy, PEERS / "bin" / "python", TRIAL], "py-spy", workload, 1, folder)
    for row in samples.read_text().splitlines():
        frames, _, count = row.rpartition(" ")
        if ";sampled (" in frames:
            places = (frame.rpartition("(")[2].rstrip(")").rpartition(":") for frame in frames.split(";"))
            times[tuple((file, int(line)) for file, _, line in places if line.isdigit())] += int(count)
    return with_samples(found, times)


def scalene(workload: str, folder: Path) -> Any:
    """It gives a line's own time, so what a marked line calls in the same files is counted elsewhere."""
    report = folder / "scalene.json"
    only = ["--profile-all", "--profile-only", "workloads.py,transformers/", "--cpu-percent-threshold", "0"]
    start = [PEERS / "bin" / "python", "-m", "scalene", "run", "--cpu-only", "--off", *only, "-o", report]
    found = trial([*start, TRIAL, "---"], "scalene", workload, 1, folder)
    columns = ("n_cpu_percent_python", "n_cpu_percent_c", "n_sys_percent")
    files = json.loads(report.read_text())["files"].items()
    return with_samples(
        found,
        {
            ((file, row["lineno"]),): sum(map(row.get, columns))
            for file, each in files
            for row in each["lines"]
        },
    )


def with_samples(found: Any, times: dict[Any, Any]) -> Any:
    watch = Stopwatch({})
    watch.labels, watch.bucket_of = found["labels"], {(file, line): n for file, line, n in found["lines"]}
    return found["rounds"][0] | {"measured": watch.of_stacks(times).tolist()}


def score(rounds: list[Any]) -> str:
    scores = [right(np.array(each["measured"]), np.array(each["truth"])) for each in rounds]
    return f"{statistics.median(scores):.1%}"


def show(found: Any) -> None:
    measured, truth = (np.median([each[key] for each in found["rounds"]], 0) for key in ("measured", "truth"))
    truth *= statistics.median(each["plain_ms"] for each in found["rounds"])
    for label, ours, true in zip([*found["labels"], "the rest"], measured, truth, strict=True):
        print(f"  {ours:8.2f} ms, by the stopwatch {true:8.2f}  {label}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--only", nargs="+", choices=[*workloads.ALL, "answers"], default=[*workloads.ALL, "answers"]
    )
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--show", action="store_true", help="also list each statement's time")
    options = parser.parse_args()
    peers = [] if options.no_peers else ["py-spy", "line_profiler", "Scalene"]
    if peers:
        install_peers()
    header = ["Workload", "Plain run", "`profile`", "Its total", "`record`", "Its total", *peers]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    with tempfile.TemporaryDirectory() as name:
        folder, own, count = Path(name), [sys.executable, TRIAL], options.rounds
        for workload in (each for each in options.only if each != "answers"):
            cells: list[str] = []
            for tool in ("profile", "record"):
                found = trial(own, tool, workload, count, folder)
                rounds = found["rounds"]
                cells = cells or [f"{statistics.median(each['plain_ms'] for each in rounds):.0f} ms"]
                total = statistics.median(sum(each["measured"]) / each["plain_ms"] for each in rounds)
                cells += [score(rounds), f"{total - 1:+.0%}"]
                if options.show:
                    show(found)
            if peers:
                cells.append(score([py_spy(workload, folder) for _ in range(count)]))
                cells.append(
                    score(
                        trial([PEERS / "bin" / "python", TRIAL], "line_profiler", workload, count, folder)[
                            "rounds"
                        ]
                    )
                )
                cells.append(score([scalene(workload, folder) for _ in range(count)]))
            print(f"| `{workload}` | {' | '.join(cells)} |", flush=True)
        if "answers" in options.only:
            for tokens in ("6", "32"):
                ratio = statistics.median(
                    trial(own, "record_to_table", tokens, 1, folder) for _ in range(count)
                )
                print(f"\n`record`, SmolLM2, {tokens} tokens, start to table: {ratio:.1f} plain runs")
            first = statistics.median(trial(own, "first_table", "-", 1, folder) for _ in range(count))
            print(f"\n`profile`, eager only, MiniLM, to the first table: {first:.1f} s")


if __name__ == "__main__":
    main()
