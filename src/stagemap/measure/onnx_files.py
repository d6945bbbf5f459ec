"""The ONNX file that each build runs: the capture's own, or one that is exported or converted to suit it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from stagemap.errors import StagemapError
from stagemap.ir.graph import Graph
from stagemap.measure import child, onnx_export, onnx_source
from stagemap.measure.builds import RUNTIMES, Build
from stagemap.measure.onnx_export import FILE, Form
from stagemap.tools.common.job import Job
from stagemap.tools.tool import Needs
from stagemap.tools.torch import programs

_NO_AUTOCAST = (
    "The model was profiled under autocast, which ONNX lacks, so the ONNX file is in the model's own types."
)


class Chosen(NamedTuple):
    own: Graph | None  # None for the file of the stage `onnx`
    parent: str  # the stage that an own file is made from
    remarks: list[str]
    is_widened: bool  # it computes in more bits than the model does


class OnnxFiles:
    def __init__(self, readers: list[Build], new_job: Callable[[Path], Job], timeout: float | None) -> None:
        """`new_job` gives a job on a model, with an empty temporary folder."""
        self._readers, self._new_job, self._timeout = readers, new_job, timeout
        # A wrong path should not come to light only after minutes of compiling.
        self._given = {
            b.name: onnx_source.checked(b.model) for b in readers if b.model and not callable(b.model)
        }
        self._program_file: Path | None = None  # this and the next two are known after `export`
        self._has_bfloat16 = self._had_autocast = False
        self._exports: dict[Form, tuple[Path, list[str]]] = {}  # each file, and its remarks
        self._versions: dict[tuple[str, ...], str] = {}  # by the runtime and the names of its settings

    def export(self, job: Job, program: Any, *, had_autocast: bool) -> list[str]:
        """Write the stage `onnx`, and give its remarks. It suits the builds that ask least, or the first."""
        self._program_file, self._had_autocast = job.model, had_autocast
        self._has_bfloat16, form = programs.has_bfloat16(program), Form()
        first = min(self._readers, key=lambda build: bool(build.opset or RUNTIMES[build.runtime].version))
        with contextlib.suppress(StagemapError):  # that build fails of it in its own turn
            form = self._form_of(first)
        return self._exported(form, job)[1]

    def chosen(self, build: Build, shared: Path) -> Chosen:
        """`shared` is the file of the stage `onnx`."""
        path, parent, remarks, is_widened = shared, "onnx", list[str](), False
        if given := self._given.get(build.name):
            path = Path(given.file.path or "")
        elif self._program_file:
            form = self._form_of(build)
            is_widened = build.model is None and (form.widens or self._had_autocast)
            path, told = self._exports.get(form) or self._exported(form, self._new_job(self._program_file))
            if path != shared:
                parent, remarks = "pytorch", told
        if callable(build.model):
            path = self._made_by(build.model, path)
        if dtype := self._needs(build).computes_in:
            job = self._new_job(path)
            job.settings = {"dtype": dtype}
            if child.run(f"{onnx_export.__name__}:convert", job, self._timeout).files:
                path, given, remarks = (
                    job.folder / FILE,
                    None,
                    [*remarks, f"stagemap converted it to {dtype}."],
                )
        own = given or (None if path == shared else onnx_source.checked(path))
        return Chosen(own, parent, remarks, is_widened)

    def _exported(self, form: Form, job: Job) -> tuple[Path, list[str]]:
        job.settings = form._asdict()
        result = child.run(f"{onnx_export.__name__}:export", job, self._timeout)
        self._exports[form] = job.folder / FILE, [_NO_AUTOCAST] * self._had_autocast + result.warnings
        return self._exports[form]

    def _made_by(self, function: Callable[[str, str], object], source: Path) -> Path:
        job = self._new_job(source)
        job.step("converting the ONNX file")
        try:
            function(str(source), str(job.folder / FILE))
        except Exception as error:  # the user's function
            raise StagemapError(f"Its model function failed. {child.cause_of(error)}") from error
        return job.folder / FILE

    def _form_of(self, build: Build) -> Form:
        needs = self._needs(build)
        return Form(build.opset or needs.opset, self._has_bfloat16 and not needs.has_bfloat16)

    def _needs(self, build: Build) -> Needs:
        runtime, key = RUNTIMES[build.runtime], (build.runtime, *sorted(build.settings))
        if not runtime.version or not (build.settings or self._program_file):
            return Needs()
        if key not in self._versions:
            job = self._new_job(Path())
            job.settings = build.settings
            self._versions[key] = child.run(runtime.version, job, self._timeout).version
        return runtime.needs(self._versions[key], build.settings)
