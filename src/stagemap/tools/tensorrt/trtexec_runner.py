"""Builds and times a TensorRT engine with `trtexec`, whose flags depend on its version."""

from __future__ import annotations

import json
import re
import shlex
import subprocess
from typing import Any

from stagemap.errors import StagemapError
from stagemap.tools import onnx
from stagemap.tools.common import cuda
from stagemap.tools.common.files import open_file
from stagemap.tools.common.job import Job, Measured, Result, how_it_ended
from stagemap.tools.tensorrt import precision, trtexec_tensors

_LAYERS, _PROFILE, LOG_FILE = "layers.json", "profile.json", "trtexec.log"
_VERSION = re.compile(r"\[TensorRT v(\d{4,6})\]")


def version() -> str:
    usage = subprocess.run(["trtexec", "--help"], stdin=subprocess.DEVNULL, capture_output=True)
    return _title((usage.stdout + usage.stderr).decode(errors="replace"))


def capture(job: Job) -> Result:
    major = precision.major_of(version())
    # The latency leaves the copies out anyway, and without them the inputs would not reach the GPU.
    given = [flag for flag in _words(job.settings.get("flags") or []) if flag != "--noDataTransfers"]
    values = dict(flag.partition("=")[::2] for flag in given)
    content = open_file(job.model)
    model = onnx.read(content.data, content.file)
    files = {
        "--onnx": job.model,
        "--exportLayerInfo": job.folder / _LAYERS,
        "--exportProfile": job.folder / _PROFILE,
        "--exportTimes": job.scratch / "times.json",
        "--exportOutput": job.scratch / "outputs.json",
    }
    if taken := [flag for flag in values if flag in files]:
        raise StagemapError(f"stagemap sets {taken[0]} itself. Leave it out of the flags.")
    told = precision.build_flags(major, job.settings, model, values) + given
    if major >= 11 and not values.keys() & {"--useCudaGraph", "--noCudaGraph"}:
        told.append("--noCudaGraph")  # no other runtime uses one unasked
    inputs = trtexec_tensors.inputs(job, model, major, values)
    own = [flag for flag in _measuring_flags(job, major) if flag.partition("=")[0] not in values]
    flags = [*own, *inputs.flags, *(flag for flag in told if not flag.startswith("--shapes="))]

    job.step("building and running the engine")
    with open(job.folder / LOG_FILE, "wb") as stream:
        command = ["trtexec", *(f"{flag}={path}" for flag, path in files.items()), *flags]
        status = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=stream, stderr=stream).returncode
    log = (job.folder / LOG_FILE).read_text(encoding="utf-8", errors="replace")
    if status or not all(files[flag].exists() for flag in ("--exportLayerInfo", "--exportProfile")):
        print(log)
        lines = re.findall(r"\[E\] (.*)", log)[:3] or log.strip().splitlines()[-2:]
        cause = " ".join(lines)
        for value in values.values():  # the cause goes into pages and bundles
            cause = cause.replace(value, "...") if len(value) > 3 else cause
        raise StagemapError(f"trtexec {how_it_ended(status) if status else 'wrote no profile'}. {cause}")

    # Its latencyMs includes the copies to and from the GPU, which those of the other runtimes do not.
    runs = json.loads(files["--exportTimes"].read_bytes()) if files["--exportTimes"].exists() else []
    latencies = [run["computeMs"] for run in runs[min(job.warmup, len(runs) - 1) :]]
    latencies = latencies or [*map(float, re.findall(r"\] GPU Compute Time: .*?mean = ([\d.]+) ms", log)[:1])]
    outputs = [] if inputs.warnings else trtexec_tensors.outputs(files["--exportOutput"], model, major)
    device = re.search(r"Selected Device: (.+)", log)
    gpu = device[1].strip() if device else "GPU"
    return Result([_LAYERS, _PROFILE], Measured(outputs, latencies), _title(log), gpu, inputs.warnings, told)


def _title(text: str) -> str:
    """From the banner, where v8601 is 8.6.1 and v101601 is 10.16.1."""
    if not (found := _VERSION.search(text)):
        return "TensorRT"
    digits = found[1]
    cut = 1 if len(digits) == 4 else len(digits) - 4
    return f"TensorRT {int(digits[:cut])}.{int(digits[cut:-2])}.{int(digits[-2:])}"


def _words(flags: Any) -> list[str]:
    """A line is split at the spaces outside quotes. A backslash is a part of a path, as on Windows."""
    if not isinstance(flags, str):
        return list(map(str, flags))
    words = shlex.shlex(flags, posix=True)
    words.whitespace_split, words.escape, words.commenters = True, "", ""
    return list(words)


def _measuring_flags(job: Job, major: int) -> list[str]:
    # Its own --warmUp is a time. So it makes the runs of the warm-up too, and they are left out afterwards.
    flags = ["--profilingVerbosity=detailed", f"--iterations={job.warmup + job.runs}", "--duration=0"]
    # Version 11 always profiles in a run of its own, but copies inputs and outputs only on request.
    flags.append("--includeDataTransfers" if major >= 11 else "--separateProfileRun")
    return [*flags, f"--device={index}"] if (index := cuda.index_of(job.device)) else flags
