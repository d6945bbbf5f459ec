"""How often `compare` cries wolf on equal code, and misses a slowdown of 10%. It needs Linux.

python -m evaluation.paired FOLDER callables --trials 100    two callables in one process
python -m evaluation.paired FOLDER run --trials 30           `stagemap compare --run` on two checkouts
python -m evaluation.paired FOLDER pyperf --trials 5         pyperf with its defaults, on the same checkouts
python -m evaluation.paired FOLDER saved --trials 10         two results of `profile`, made minutes apart
python -m evaluation.paired FOLDER table                     the figures of all trials so far

Each model has ten equal blocks, and the slower version has eleven. A trial keeps to one core. The rival is
a process on that core, which multiplies matrices in bursts. Trials are kept in FOLDER, so a run can go on.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import runpy
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

import stagemap

MODELS = ("mlp", "convnet", "transformer")
BLOCKS = {"main": 10, "equal": 10, "slower": 11}
TOOLS = ("callables", "run", "pyperf", "saved")

_TORCH = """\
import torch
from torch import nn

def make():
    torch.manual_seed(0)
    block, shape = {{
        "mlp": (lambda: nn.Sequential(nn.Linear(128, 128), nn.GELU(), nn.LayerNorm(128)), (64, 128)),
        "convnet": (lambda: nn.Sequential(nn.Conv2d(32, 32, 3, padding=1), nn.ReLU()), (1, 32, 56, 56)),
        "transformer": (lambda: nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True), (1, 64, 256)),
    }}[{model!r}]
    return nn.Sequential(*(block() for _ in range({blocks}))).eval().requires_grad_(False), torch.randn(shape)

def build():
    torch.set_num_threads(1)
    model, x = make()
    return lambda: model(x)
"""
_ONNXRUNTIME = """\
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy, onnxruntime

def build():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(os.path.join(os.path.dirname(__file__), "model.onnx"), options)
    x = numpy.random.default_rng(0).standard_normal(session.get_inputs()[0].shape, "float32")
    return lambda: session.run(None, {"x": x})
"""
_PYPERF = """
if __name__ == "__main__":
    import pyperf
    pyperf.Runner().bench_func("model", build())
"""
_RIVAL = """\
import random, time, numpy
a = numpy.ones((700, 700), "float32")
while True:
    end = time.monotonic() + random.uniform(0.05, 1.5)
    while time.monotonic() < end:
        a @ a
    time.sleep(random.uniform(0, 0.6))
"""


def checkouts(folder: Path, runtime: str, model: str) -> dict[str, Path]:
    """The script of each version."""
    scripts = {name: folder / runtime / model / name / "bench.py" for name in BLOCKS}
    for name, script in scripts.items():
        if script.exists():
            continue
        script.parent.mkdir(parents=True, exist_ok=True)
        text = _TORCH.format(model=model, blocks=BLOCKS[name])
        if runtime == "onnxruntime":
            import torch

            module, x = runpy.run_path(str(checkouts(folder, "torch", model)[name]))["make"]()
            torch.onnx.export(module, (x,), script.with_name("model.onnx"), input_names=["x"], verbose=False)
            text = _ONNXRUNTIME
        script.write_text(text + _PYPERF)
    return scripts


def _callables(scripts: dict[str, Path], _: Path) -> Iterator[dict[str, Any]]:
    for case in ("equal", "slower"):
        before, after = (runpy.run_path(str(scripts[name]))["build"]() for name in ("main", case))
        start = time.monotonic()
        change = stagemap.compare(before, after)
        yield {"case": case, "seconds": time.monotonic() - start} | _told(change)


def _run(scripts: dict[str, Path], _: Path) -> Iterator[dict[str, Any]]:
    """As a gate, which must pass equal code and fail the slower."""
    for case in ("equal", "slower"):
        start = time.monotonic()
        words: list[str | Path] = ["compare", "--run", scripts["main"], scripts[case], "--fail-above", "5%"]
        done = subprocess.run([sys.executable, "-m", "stagemap", *words], capture_output=True, text=True)
        verdict = {0: "same", 1: "slower", 2: "unknown"}[done.returncode]
        yield {"case": case, "verdict": verdict, "seconds": time.monotonic() - start, "said": done.stdout}


def _pyperf(scripts: dict[str, Path], scratch: Path) -> Iterator[dict[str, Any]]:
    """Its own test decides. Like stagemap, it is told to ignore a change of less than 2%."""
    seconds = {}
    for name in ("equal", "main", "slower"):
        (result := scratch / f"{name}.json").unlink(missing_ok=True)
        start = time.monotonic()
        subprocess.run([sys.executable, scripts[name], "-q", "-o", result], check=True, capture_output=True)
        seconds[name] = time.monotonic() - start
    for case in ("equal", "slower"):
        files = [scratch / f"{name}.json" for name in ("main", case)]
        words: list[str | Path] = [
            "-m",
            "pyperf",
            "compare_to",
            *files,
            "--group-by-speed",
            "--min-speed",
            "2",
        ]
        said = subprocess.run([sys.executable, *words], check=True, capture_output=True, text=True).stdout
        verdict = "slower" if "Slower (" in said else "faster" if "Faster (" in said else "same"
        yield {"case": case, "verdict": verdict, "seconds": seconds["main"] + seconds[case], "said": said}


def _saved(scripts: dict[str, Path], scratch: Path) -> Iterator[dict[str, Any]]:
    """Each is set against the base of the trial before, so that the other models' trials lie between."""
    base = scratch / f"{scripts['main'].parents[1].name}.stagemap"
    code = (
        "import bench, stagemap, sys; stagemap.profile(bench.build(), runtimes=['eager']).save(sys.argv[1])"
    )
    for name in ("equal", "slower", "main") if base.exists() else ("main",):
        result = base if name == "main" else scratch / "after.stagemap"
        subprocess.run(
            [sys.executable, "-c", code, result], cwd=scripts[name].parent, check=True, capture_output=True
        )
        if name != "main":
            yield _told(stagemap.compare(base, result)) | {"case": name}


def _told(change: stagemap.Comparison) -> dict[str, Any]:
    before_ms = change.workspace.summary().latency_ms.iloc[0]
    moved = int(change.lines.verdict.isin(["slower", "faster"]).sum())
    return {"verdict": change.verdict, "interval": change.interval, "ms": before_ms, "lines": moved}


@contextlib.contextmanager
def _beside(load: str) -> Iterator[None]:
    rival = subprocess.Popen([sys.executable, "-c", _RIVAL]) if load == "rival" else None
    try:
        yield
    finally:
        if rival:
            rival.kill()
            rival.wait()


def _trials(folder: Path) -> pd.DataFrame:
    lines = (line for file in sorted(folder.glob("*.jsonl")) for line in file.read_text().splitlines())
    return pd.DataFrame(list(map(json.loads, lines)))


def table(trials: pd.DataFrame) -> pd.DataFrame:
    def figures(own: pd.DataFrame) -> pd.Series[Any]:
        equal, slower = (own.verdict[own["case"] == case] for case in ("equal", "slower"))
        return pd.Series(
            {
                "trials": min(len(equal), len(slower)),
                "false alarms": equal.isin(["slower", "faster"]).sum(),
                "equal, unknown": (equal == "unknown").sum(),
                "missed or unknown": (slower != "slower").sum(),
                "equal, a line moved": (own.lines[own["case"] == "equal"] > 0).sum(),
                "seconds": round(own.seconds.median(), 1),
                "ms": round(own.ms.median(), 1),
            },
            dtype=object,
        )

    trials = trials.reindex(columns=trials.columns.union(["seconds", "ms", "lines"]))
    return pd.DataFrame(trials.groupby(["tool", "runtime", "load", "model"]).apply(figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda word: Path(word).resolve())
    parser.add_argument("tool", choices=(*TOOLS, "table"))
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--runtime", choices=("torch", "onnxruntime"), default="torch")
    parser.add_argument("--load", choices=("idle", "rival"), nargs="+", default=["idle", "rival"])
    parser.add_argument("--core", type=int, default=min(os.sched_getaffinity(0)))
    options = parser.parse_args()
    if options.tool != "table":
        os.sched_setaffinity(0, {options.core})
        warnings.simplefilter("ignore")
        trial = {"callables": _callables, "run": _run, "pyperf": _pyperf, "saved": _saved}[options.tool]
        scripts = {model: checkouts(options.folder, options.runtime, model) for model in MODELS}
        for load in options.load:
            which = {"tool": options.tool, "runtime": options.runtime, "load": load}
            (scratch := options.folder / "-".join(which.values())).mkdir(exist_ok=True)
            (file := scratch.with_suffix(".jsonl")).touch()
            done = len(file.read_text().splitlines()) // 2
            rounds = options.trials + (options.tool == "saved" and not done)  # its first has no base yet
            with _beside(load):
                for _, model in list(product(range(rounds), MODELS))[done:]:
                    rows = [which | {"model": model} | row for row in trial(scripts[model], scratch)]
                    with file.open("a") as kept:
                        kept.writelines(json.dumps(row) + "\n" for row in rows)
    print(table(_trials(options.folder)).to_string())


if __name__ == "__main__":
    main()
