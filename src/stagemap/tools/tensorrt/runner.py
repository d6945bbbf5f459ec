"""Builds and times a TensorRT engine with `trtexec`, whose flags depend on its version."""

from __future__ import annotations

import json
import re
import shlex
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stagemap.errors import StagemapError
from stagemap.tools import onnx
from stagemap.tools.common.files import open_file
from stagemap.tools.common.job import Job, Measured, Result, how_it_ended

_LAYERS, _PROFILE, LOG_FILE = "layers.json", "profile.json", "trtexec.log"
_VERSION = re.compile(r"\[TensorRT v(\d{4,6})\]")
_GONE_IN_11 = ("--fp16", "--bf16", "--int8", "--fp8", "--int4", "--best", "--calib")


def capture(job: Job) -> Result:
    usage = subprocess.run(["trtexec", "--help"], stdin=subprocess.DEVNULL, capture_output=True)
    version = _version((usage.stdout + usage.stderr).decode(errors="replace"))
    major = version[0] if version else 10
    given = job.settings.get("flags") or []
    given = shlex.split(given) if isinstance(given, str) else list(map(str, given))
    if major >= 11 and (gone := [flag for flag in map(_name, given) if flag in _GONE_IN_11]):
        raise StagemapError(
            f"TensorRT {major} has no {gone[0]}: the types in the ONNX file decide. "
            "Convert or quantise the file, and give it as this build's model."
        )
    model = open_file(job.model)
    graph = onnx.read(model.data, model.file)
    feeds = {name: value for name, value in job.feeds().items() if name in graph.inputs}
    files = {
        "--onnx": job.model,
        "--exportLayerInfo": job.folder / _LAYERS,
        "--exportProfile": job.folder / _PROFILE,
        "--exportTimes": job.scratch / "times.json",
        "--exportOutput": job.scratch / "outputs.json",
    }
    if taken := [flag for flag in map(_name, given) if flag in files]:
        raise StagemapError(f"stagemap sets {taken[0]} itself. Leave it out of the flags.")
    defaults = [*_measuring_flags(job, major), *_input_flags(job, graph, feeds, major)]
    flags = [flag for flag in defaults if _name(flag) not in map(_name, given)] + given

    job.step("building and running the engine")
    with open(job.folder / LOG_FILE, "wb") as stream:
        command = ["trtexec", *(f"{flag}={path}" for flag, path in files.items()), *flags]
        status = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=stream, stderr=stream).returncode
    log = (job.folder / LOG_FILE).read_text(encoding="utf-8", errors="replace")
    if status or not all(files[flag].exists() for flag in ("--exportLayerInfo", "--exportProfile")):
        print(log)
        lines = re.findall(r"\[E\] (.*)", log)[:3] or log.strip().splitlines()[-2:]
        cause = " ".join(lines)
        for value in (flag.partition("=")[2] for flag in given):  # the cause goes into pages and bundles
            cause = cause.replace(value, "...") if len(value) > 3 else cause
        raise StagemapError(f"trtexec {how_it_ended(status) if status else 'wrote no profile'}. {cause}")

    latencies = [run["latencyMs"] for run in _read(files["--exportTimes"])]
    latencies = latencies or [*map(float, re.findall(r"\] Latency: .*?mean = ([\d.]+) ms", log)[:1])]
    outputs = {output["name"]: _array(output) for output in _read(files["--exportOutput"])}
    ordered = [outputs[name] for name in graph.outputs if name in outputs]
    device = re.search(r"Selected Device: (.+)", log)
    title = f"TensorRT {'.'.join(map(str, version or _version(log) or ()))}".strip()
    gpu = device[1].strip() if device else "GPU"
    return Result([_LAYERS, _PROFILE], Measured(ordered, latencies), title, gpu, flags=given)


def _version(text: str) -> tuple[int, ...] | None:
    """From the banner, where v8601 is 8.6.1 and v101601 is 10.16.1."""
    if not (found := _VERSION.search(text)):
        return None
    digits = found[1]
    cut = 1 if len(digits) == 4 else len(digits) - 4
    return int(digits[:cut]), int(digits[cut:-2]), int(digits[-2:])


def _name(flag: str) -> str:
    return flag.partition("=")[0]


def _measuring_flags(job: Job, major: int) -> list[str]:
    flags = ["--profilingVerbosity=detailed", f"--iterations={job.runs}", "--duration=0"]
    # Version 11 always profiles in a run of its own, but copies inputs and outputs only on request.
    flags.append("--includeDataTransfers" if major >= 11 else "--separateProfileRun")
    kind, _, index = job.device.partition(":")
    return [*flags, f"--device={index}"] if kind == "cuda" and index else flags


def _input_flags(job: Job, graph: Any, feeds: dict[str, NDArray[Any]], major: int) -> list[str]:
    """The user's inputs as raw files, and the sizes of those whose shape is not fixed."""
    files, shapes = [], []
    for position, (name, value) in enumerate(feeds.items()):
        tensor, path = graph.tensors[name], job.scratch / f"input{position}.bin"
        if tensor.dtype == "bfloat16":
            value = (value.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
        elif value.dtype == np.int64 and major < 10:  # which narrows every INT64 input
            value = value.astype(np.int32)
        value.tofile(path)
        quoted = f"'{name}'" if ":" in f"{name}{path}" else name
        files.append(f"{quoted}:{path}")
        if not all(isinstance(dim, int) for dim in tensor.shape or ()):
            shapes.append(f"{quoted}:{'x'.join(map(str, value.shape))}")
    lists = {"--loadInputs": files, "--shapes": shapes}
    return [f"{flag}={','.join(items)}" for flag, items in lists.items() if items]


def _read(path: Path) -> list[dict[str, Any]]:
    """One of trtexec's lists. It prints numbers that are not finite as C++ does, which is not JSON."""
    if not path.exists():
        return []
    text = path.read_text(encoding="utf-8", errors="replace")
    text = re.sub(r"(?<=[\s\[,])-?nan(\(ind\))?(?=[\s,\]])", "NaN", text)
    return list(json.loads(re.sub(r"(?<=[\s\[,-])inf(?=[\s,\]])", "Infinity", text)))


def _array(output: dict[str, Any]) -> NDArray[Any]:
    values = np.array(output["values"])
    shape = [int(size) for size in re.findall(r"\d+", output["dimensions"])]
    return values.reshape(shape) if np.prod(shape) == values.size else values
