"""Builds and times a TensorRT engine: through the Python API, or with `trtexec` for its flags."""

from __future__ import annotations

import shutil
from typing import Any

from stagemap.errors import StagemapError
from stagemap.tools.common.job import Job, Measured, Result
from stagemap.tools.tensorrt import api_runner, trtexec_runner


def capture(job: Job) -> Result:
    trt = _bindings(job)
    return api_runner.capture(trt, job) if trt else trtexec_runner.capture(job)


def version(job: Job) -> Result:
    """That of the TensorRT which `capture` would use. The package and trtexec may differ in it."""
    trt = _bindings(job)
    return Result([], Measured([], []), api_runner.version(trt) if trt else trtexec_runner.version())


def _bindings(job: Job) -> Any:
    """The module `tensorrt`, or None where trtexec is to run the job."""
    if job.settings.get("flags") is not None:
        return None
    try:
        import tensorrt

        if tuple(map(int, tensorrt.__version__.split(".")[:2])) >= (8, 6):
            return tensorrt
        cause = f"is of version {tensorrt.__version__}, and 8.6 or later is needed"
    except (ImportError, OSError, AttributeError) as error:  # the last for a mere folder of that name
        cause = f"does not load ({error})"
    if shutil.which("trtexec"):
        return None
    raise StagemapError(f"The package tensorrt {cause}. Install it anew, or put trtexec on the PATH.")
