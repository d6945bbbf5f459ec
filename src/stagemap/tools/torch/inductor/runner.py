"""Inductor: a callable or a program under torch.compile, with the log of its compilation."""

from __future__ import annotations

import gzip
import json
import logging
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from inspect import signature
from pathlib import Path
from typing import Any
from unittest import mock

import torch._functorch.config
import torch._inductor.config

from stagemap.errors import StagemapError
from stagemap.tools.common.job import Job, Result
from stagemap.tools.torch import programs, torch_profiler
from stagemap.tools.torch.inductor.artifacts import LIMIT, LIMIT_REACHED, LOGGED, kind_of_record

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
    with _compiled(program.module(), job, dynamic=False) as compiled:
        run = torch_profiler.waiting(compiled, args, job)
        measured = job.measure(run)
        torch_profiler.record(run, job, measured)
    return torch_profiler.result([LOG, torch_profiler.TRACE], measured, job)


@contextmanager
def live(function: Callable[..., Any], job: Job) -> Iterator[tuple[Callable[..., Any], list[str]]]:
    with _dynamo_kept(), _compiled(function, job, dynamic=None) as compiled:
        yield compiled, [LOG]


@contextmanager
def _compiled(function: Callable[..., Any], job: Job, dynamic: bool | None) -> Iterator[Callable[..., Any]]:
    """The function under torch.compile. `LOG` is written at the end."""
    options, log, logger = _options(job.settings), _Log(), logging.getLogger("torch.__trace")
    # A compilation of the caller's own must neither stand in for this one, nor lose any of its turns to it.
    apart = (
        {"isolate_recompiles": True} if "isolate_recompiles" in signature(torch.compile).parameters else {}
    )
    compiled = torch.compile(function, dynamic=dynamic, options=options, **apart)
    is_first = True

    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal is_first
        if is_first:
            is_first = False
            job.step("compiling")
        return compiled(*args, **kwargs)

    logger.addHandler(log)
    try:
        # Dynamo reads the global setting of freezing, and without it nothing is frozen.
        freezing = {key: options[key] for key in options if key == "freezing"}
        with (
            torch._functorch.config.patch(enable_autograd_cache=False),
            torch._inductor.config.patch(freezing),
        ):
            yield call
    except Exception as error:
        if "InvalidCxxCompiler" in f"{type(error)} {error}":
            raise StagemapError(
                "Inductor needs a C++ compiler, and found none. Install g++ or clang++ (on Windows, MSVC), "
                "or set CXX to one."
            ) from error
        raise
    finally:
        logger.removeHandler(log)
    log.write(job.folder / LOG)


@contextmanager
def _dynamo_kept() -> Iterator[None]:
    """Afterwards Dynamo has forgotten the functions and sizes that it met only within."""
    from torch._dynamo import convert_frame, eval_frame

    known = {id(code) for ref in convert_frame.input_codes.seen if (code := ref())}
    sizes = sys.modules.get("torch._dynamo.pgo")
    try:
        with (
            mock.patch.object(sizes, "_CODE_STATE", None) if hasattr(sizes, "_CODE_STATE") else nullcontext()
        ):
            yield
    finally:
        for ref in convert_frame.input_codes.seen:
            if (code := ref()) and id(code) not in known:
                eval_frame.reset_code(code)  # type: ignore[attr-defined, unused-ignore]
                convert_frame.input_codes.seen_ids.discard(id(code))
        convert_frame.input_codes.seen[:] = [
            ref for ref in convert_frame.input_codes.seen if id(ref()) in known
        ]


def _options(settings: dict[str, Any]) -> dict[str, Any]:
    known = torch._inductor.list_options()
    mode = settings.get("mode") or "default"
    modes = torch._inductor.list_mode_options()
    if mode not in modes:
        raise StagemapError(f"torch.compile has no mode {mode!r}. Use one of {', '.join(modes)}.")
    own: dict[str, Any] = {name: value for name, value in _OPTIONS.items() if name in known}
    # Dynamo reuses a compilation whose options are equal, and then logs nothing.
    own["trace.debug_dir"] = uuid.uuid4().hex
    return {**modes[mode], **own, **(settings.get("options") or {})}


class _Log(logging.Handler):
    """Keeps the records that stagemap reads, in TORCH_TRACE's format. The others describe this machine."""

    def __init__(self) -> None:
        super().__init__()
        self.records: list[str] = []

    def emit(self, record: Any) -> None:
        kind = kind_of_record(record.metadata)
        payload = record.payload
        if kind == "compilation_metrics" and LIMIT_REACHED.search(json.dumps(record.metadata).encode()):
            kind = payload = LIMIT
        # Dynamo's graph is written twice.
        if payload and kind in LOGGED and kind != "before_pre_grad_graph":
            frame = {
                key: record.metadata[key]
                for key in ("frame_id", "frame_compile_id")
                if key in record.metadata
            }
            header = json.dumps({"artifact": {"name": kind}, **frame, "has_payload": ""})
            payload = _FOLDERS.sub(r"\1", payload).replace("\n", "\n\t")
            self.records.append(
                f"V0101 00:00:00.000000 0 {record.filename}:{record.lineno}] {header}\n\t{payload}\n"
            )

    def write(self, path: Path) -> None:
        path.write_bytes(gzip.compress("".join(self.records).encode(errors="replace"), compresslevel=4))
