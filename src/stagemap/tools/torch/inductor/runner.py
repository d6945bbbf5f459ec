"""Inductor: the program under torch.compile, with the log of its compilation and a trace of its runs."""

from __future__ import annotations

import gzip
import json
import logging
import re
from pathlib import Path
from typing import Any

import torch._functorch.config
import torch._inductor.config

from stagemap.errors import StagemapError
from stagemap.tools.common.job import Job, Result
from stagemap.tools.torch import programs, torch_profiler
from stagemap.tools.torch.inductor.artifacts import LOGGED, kind_of_record

LOG = "compile.log.gz"

_OPTIONS = {
    "trace.provenance_tracking_level": 1,
    "cpp.enable_kernel_profile": True,  # without it, a trace has no events for CPU kernels
    "fx_graph_cache": False,  # a cached graph may have been compiled without the two above
}
_FOLDERS = re.compile(
    r"""(# File: |# kernel path: |File "|#include "|user code at )(?:[A-Za-z]:)?[/\\][^"\n]*[/\\]"""
)


def capture(job: Job) -> Result:
    program, args = programs.of_job(job)
    options = _options(job.settings)
    log = _Log()
    logging.getLogger("torch.__trace").addHandler(log)
    torch._functorch.config.enable_autograd_cache = False
    if "freezing" in options:  # Dynamo reads the global setting, and without it nothing is frozen
        torch._inductor.config.freezing = options["freezing"]
    compiled = torch.compile(program.module(), dynamic=False, options=options)
    run = torch_profiler.waiting(compiled, args, job)

    def compile_and_run() -> Any:
        if not log.records:
            job.step("compiling")
        return run()

    try:
        measured = job.measure(compile_and_run)
    except Exception as error:
        if "InvalidCxxCompiler" in f"{type(error)} {error}":
            raise StagemapError(
                "Inductor needs a C++ compiler, and found none. Install g++ or clang++ (on Windows, MSVC), "
                "or set CXX to one."
            ) from error
        raise
    torch_profiler.record(run, job)
    log.write(job.folder / LOG)
    return torch_profiler.result([LOG, torch_profiler.TRACE], measured, job)


def _options(settings: dict[str, Any]) -> dict[str, Any]:
    known = torch._inductor.list_options()
    mode = settings.get("mode") or "default"
    modes = torch._inductor.list_mode_options()
    if mode not in modes:
        raise StagemapError(f"torch.compile has no mode {mode!r}. Use one of {', '.join(modes)}.")
    own = {name: value for name, value in _OPTIONS.items() if name in known}
    return {**modes[mode], **own, **(settings.get("options") or {})}


class _Log(logging.Handler):
    """Keeps the records that stagemap reads, in TORCH_TRACE's format. The others describe this machine."""

    def __init__(self) -> None:
        super().__init__()
        self.records: list[str] = []

    def emit(self, record: Any) -> None:
        kind = kind_of_record(record.metadata)
        # Dynamo's graph is written twice.
        if record.payload and kind in LOGGED and kind != "before_pre_grad_graph":
            frame = {
                key: record.metadata[key]
                for key in ("frame_id", "frame_compile_id")
                if key in record.metadata
            }
            header = json.dumps({"artifact": {"name": kind}, **frame, "has_payload": ""})
            payload = _FOLDERS.sub(r"\1", record.payload).replace("\n", "\n\t")
            self.records.append(
                f"V0101 00:00:00.000000 0 {record.filename}:{record.lineno}] {header}\n\t{payload}\n"
            )

    def write(self, path: Path) -> None:
        path.write_bytes(gzip.compress("".join(self.records).encode(errors="replace"), compresslevel=4))
