"""One capture from start to end: the model's files, then each build in turn, then the manifest."""

from __future__ import annotations

import contextlib
import math
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stagemap import loading
from stagemap._helpers.progress import Progress
from stagemap.document.lineage import Lineage
from stagemap.errors import StagemapError, held_warnings
from stagemap.ir.build import counted
from stagemap.loading import captured
from stagemap.loading.captured import Entry, Manifest
from stagemap.measure import agreement, builds, child, onnx_export, onnx_source, structures
from stagemap.measure.builds import RUNTIMES, Build
from stagemap.measure.child import ModelError
from stagemap.measure.onnx_files import OnnxFiles
from stagemap.tools.common import arrays
from stagemap.tools.common.job import Job, Result
from stagemap.tools.tool import class_names
from stagemap.view import overview

if TYPE_CHECKING:
    from stagemap.measure.live import Subject

_PROGRAM_FILE = "model.pt2"
_UNCHECKED = "The model draws random numbers, so the runtimes' outputs are not checked against its own."


@dataclass
class Options:
    runs: int
    warmup: int
    budget_s: float | None
    threads: int | None
    device: str | None
    timeout: float | None
    progress: bool
    keep: bool  # the folder is the user's, and stays


class Session:
    def __init__(
        self, chosen: list[Build], source: str, options: Options, folder: Path, scratch: Path
    ) -> None:
        self.program: Any = None
        self._builds, self._options, self._folder, self._scratch = chosen, options, folder, scratch
        self._manifest = Manifest(captured.VERSION, [])
        self._count_tasks({source} - {"function"})
        self._source, self.was_interrupted = source, False
        self._subject: Subject | None = None  # a live callable
        self._dynamic_shapes: Any = None
        self._exports: set[str] = set()  # those that were tried
        self._models: dict[str, Path] = {}  # by stage
        self._inputs = scratch / "inputs.npz"
        self._expected: agreement.Expected | None = None
        self._output_names: tuple[str, ...] = ()  # of a user's ONNX file
        self._device = options.device or "cpu"
        self._imports: list[str] = []
        self._had_autocast = False
        self._onnx_files = OnnxFiles(
            [build for build in chosen if build.reads == "onnx"],
            lambda model: self._job(model, Path(tempfile.mkdtemp(dir=scratch))),
            options.timeout,
        )

    def _count_tasks(self, models: set[str]) -> None:
        tasks = len(models | {b.reads for b in self._builds if b.reads == "onnx"}) + len(self._builds)
        self._progress = Progress(
            tasks, shown=self._options.progress, long_steps=("export", "compil", "build")
        )

    @staticmethod
    def entries(chosen: list[Build], source: str) -> list[str]:
        """What a capture may write at the top of its folder."""
        exported = [_PROGRAM_FILE, onnx_export.FILE, f"{onnx_export.FILE}.data"]
        own = [name for build in chosen for name in (build.name, build.own_model or build.reads)]
        return [captured.MANIFEST, *own, *(exported if source != "onnx" else ["onnx"])]

    # The model

    def take_torch_model(self, model: Any, inputs: Any, kwargs: Any, dynamic_shapes: Any) -> None:
        from stagemap.measure import export, live  # an ONNX file needs no torch

        call, self._dynamic_shapes = structures.call_of(inputs, kwargs), dynamic_shapes
        if not callable(model) or "ExportedProgram" in class_names(model):
            self._exports.add("pytorch")
            with self._progress.task("pytorch"):
                self._export_program(model, call)
            return
        subject = self._subject = live.Subject(model, call)
        self._device = self._options.device or subject.device
        if dynamic_shapes is not None:
            if self._source != "pytorch":
                raise StagemapError(
                    "Only a module is exported, so dynamic_shapes has no effect. Leave it out."
                )
            export.check_shapes(subject.function, call, dynamic_shapes)
        self._manifest.shapes = _shapes_text(export.input_shapes(subject.function, call)) or None
        # Exporting takes far longer than eager's runs, which do not need it.
        is_wanted = (
            self._options.keep
            or dynamic_shapes is not None
            or any(RUNTIMES[b.runtime].turn for b in self._builds)
        )
        if not (self._source == "pytorch" and is_wanted):
            self._exports.add("pytorch")
        self._count_tasks({"pytorch"} - self._exports)

    def _export_program(self, model: Any, call: Any) -> None:
        from stagemap.measure import torch_source

        job = self._job(self._folder / _PROGRAM_FILE, self._folder)
        source = torch_source.prepare(model, call, self._dynamic_shapes, job.model, job.step)
        job.step("done")
        self._progress.end("exported")
        self.program, self._expected, self._imports = source.program, source.expected, source.imports
        self._device = self._options.device or source.device
        self._manifest.shapes = _shapes_text(source.shapes)
        self._manifest.sources = source.sources
        remarks, seconds = [] if source.expected else [_UNCHECKED], child.seconds_by_step(job)
        self._add_model(Entry("pytorch", [_PROGRAM_FILE], remarks=remarks, seconds=seconds))

    def _export_module(self) -> None:
        """`eager` and `inductor` do without it if it fails."""
        from stagemap.measure import live

        assert self._subject is not None
        self._had_autocast = bool(live.autocasts())
        try:
            with live.without_autocast():
                self._export_program(self._subject.function, self._subject.call)
        except StagemapError as error:
            self._progress.end("failed")
            (self._folder / _PROGRAM_FILE).unlink(missing_ok=True)
            if names := ", ".join(build.name for build in self._builds if build.reads == "onnx"):
                self._manifest.failures["onnx"] = (
                    f"The model does not export, so there are no times for {names}. {error}"
                )

    def take_onnx_file(self, path: Any, inputs: Any) -> None:
        graph = onnx_source.checked(path)
        feeds = onnx_source.fitted_inputs(graph, inputs)
        arrays.save(self._inputs, {name: arrays.to_numpy(value) for name, value in feeds.items()})
        copy = onnx_source.copy(graph, self._folder / "onnx", link=not self._options.keep)
        self._manifest.shapes = _shapes_text({name: value.shape for name, value in feeds.items()})
        self._output_names = graph.outputs
        entry = self._add_model(Entry("onnx", [self._relative(copy)]))
        job = self._job(copy, self._scratch)
        with self._progress.task("onnx"):
            # Without ONNX Runtime, the first build's outputs stand in.
            with contextlib.suppress(StagemapError):
                result = self._run("stagemap.tools.onnxruntime.runner:reference", job)
                self._expect(result, "the unoptimised model's")
                entry.seconds = child.seconds_by_step(job)
            self._progress.end("read")

    def _export_onnx(self) -> None:
        job = self._job(self._models["pytorch"], self._folder)
        try:
            if remedy := builds.missing_exporter():
                raise StagemapError(remedy)
            remarks = self._onnx_files.export(job, self.program, had_autocast=self._had_autocast)
        except StagemapError as error:
            names = ", ".join(build.name for build in self._builds if build.reads == "onnx")
            self._fail("onnx", f"The export to ONNX failed, so there are no times for {names}.", error, job)
            return
        self._progress.end("exported")
        seconds = child.seconds_by_step(job)
        self._add_model(Entry("onnx", [onnx_export.FILE], "pytorch", remarks=remarks, seconds=seconds))

    def _add_model(self, entry: Entry) -> Entry:
        self._models[entry.name] = self._folder / entry.files[0]
        self._manifest.stages.append(entry)
        return entry

    # The builds

    def run_builds(self) -> Manifest:
        """After Ctrl-C, the manifest has the builds that had finished, if there are any."""
        manifest, waiting = self._manifest, sorted(self._builds, key=lambda b: RUNTIMES[b.runtime].turn)
        try:
            while waiting:
                build = waiting[0]
                if RUNTIMES[build.runtime].turn:
                    self._export(for_onnx=build.reads == "onnx")
                with self._progress.task(build.name):
                    if build.reads in self._models or self._is_live(build):
                        self._run_build(build)
                    else:
                        self._progress.end("skipped")
                waiting.pop(0)
                if self._options.progress and waiting and build.runtime == "eager":
                    self._show_lines(build)
            self._export(for_onnx=False)
        except KeyboardInterrupt:
            if not self._timed():
                raise
            self.was_interrupted = True
            finished = {entry.name for entry in manifest.stages}
            for build in (build for build in waiting if build.name not in finished):
                shutil.rmtree(self._folder / build.name, ignore_errors=True)
                manifest.failures[build.name] = (
                    f"{build.name} failed, so it has no times. It was interrupted."
                )
        if not self._timed():
            raise StagemapError(
                "\n".join(["No runtime could profile the model.", *manifest.failures.values()])
            )
        compiled = (entry for entry in self._timed() if entry.files[1:] and entry.parent == "pytorch")
        if "pytorch" not in self._models and (first := next(compiled, None)):
            manifest.stages.append(Entry("pytorch", first.files[:1], is_traced=True))
        order = ["pytorch", "onnx", *(name for b in self._builds for name in (b.own_model, b.name))]
        manifest.stages.sort(key=lambda entry: order.index(entry.name))
        return manifest

    def _export(self, *, for_onnx: bool) -> None:
        """Whatever has not been tried yet."""
        if self._subject and "pytorch" not in self._exports:
            self._exports.add("pytorch")
            with self._progress.task("pytorch"):
                self._export_module()
        if for_onnx and "onnx" not in {*self._exports, *self._models}:
            self._exports.add("onnx")
            with self._progress.task("onnx"):
                self._export_onnx() if "pytorch" in self._models else self._progress.end("skipped")

    def _timed(self) -> list[Entry]:
        return [entry for entry in self._manifest.stages if any(entry.name == b.name for b in self._builds)]

    def _is_live(self, build: Build) -> bool:
        return bool(self._subject and RUNTIMES[build.runtime].live)

    def _show_lines(self, build: Build) -> None:
        """The first answer need not wait for the other runtimes."""
        if self._subject and (entry := next((e for e in self._timed() if e.name == build.name), None)):
            with held_warnings():
                graph = loading.load_graph(self._folder / entry.files[0])
            lines = overview.text(Lineage({build.name: graph}, {build.name: None})).partition("\n")[2]
            print(lines, end="\n" * bool(lines), file=sys.stderr, flush=True)

    def _run_build(self, build: Build) -> None:
        (self._folder / build.name).mkdir()
        job = self._job(self._models.get(build.reads, Path()), self._folder / build.name)
        job.settings, job.device = build.settings, build.device or self._device
        job.threads = build.threads or job.threads
        parent, is_widened = build.reads, False
        try:
            if build.reads == "onnx":
                parent, is_widened = self._onnx_stage(build)
                job.model = self._models[parent]
            if self._subject and (live := RUNTIMES[build.runtime].live):
                result = self._subject.measure(live, job, self._options.timeout)
                job.step("done")
            else:
                with self._room(build, job.device):
                    result = self._run(RUNTIMES[build.runtime].runner, job)
        except ModelError:
            raise
        except StagemapError as error:
            self._fail(build.name, f"{build.name} failed, so it has no times.", error, job)
            return
        latencies = [round(ms, 6) for ms in result.measured.latencies_ms]
        self._progress.end(f"{statistics.median(latencies):.3g} ms an inference" if latencies else "done")
        settings = [f"{key}={value}" for key, value in build.settings.items()]
        entry = Entry(
            build.name,
            [f"{build.name}/{name}" for name in result.files],
            parent,
            latencies,
            stretch=round(result.measured.stretch, 3) if result.measured.stretch > 1 else None,
            version=result.version.rpartition(" ")[2],
            device=result.device or _processor(job.threads),
            flags=settings if result.flags is None else result.flags,
            warnings=result.warnings,
            widened=is_widened,
            seconds=child.seconds_by_step(job),
        )
        if not self._is_live(build):
            self._check_outputs(entry, result, self._expected)
        elif self._subject and self._subject.expected:
            self._check_outputs(entry, result, self._subject.expected)
        self._manifest.stages.append(entry)

    def _onnx_stage(self, build: Build) -> tuple[str, bool]:
        """The stage that the build runs, and whether it is a wider copy of the model."""
        own, parent, remarks, is_widened = self._onnx_files.chosen(build, self._models["onnx"])
        if own is None or build.own_model is None:
            return "onnx", is_widened
        path = onnx_source.copy(own, self._folder / build.own_model, link=not self._options.keep)
        self._add_model(Entry(build.own_model, [self._relative(path)], parent, remarks=remarks))
        return build.own_model, is_widened

    def _check_outputs(self, entry: Entry, result: Result, expected: agreement.Expected | None) -> None:
        if expected is None:
            if self._output_names:
                self._expect(result, f"{entry.name}'s")
        elif not result.measured.outputs:
            whose = expected.whose
            entry.warnings.append(f"{entry.name} gave no outputs, so they were not checked against {whose}.")
        else:
            error, found = agreement.checked(expected, result.measured.outputs)
            entry.output_error = error if math.isfinite(error) else "inf"
            if found:
                hint = "A lower precision explains a few percent. More suggests a wrong build."
                entry.warnings.append(f"{entry.name} does not agree with the model. {found} {hint}")

    def _expect(self, result: Result, whose: str) -> None:
        if len(result.measured.outputs) == len(self._output_names):
            outputs = dict(zip(self._output_names, result.measured.outputs, strict=True))
            self._expected = agreement.Expected(outputs, whose)

    # Children

    def _job(self, model: Path, folder: Path) -> Job:
        options, scratch = self._options, Path(tempfile.mkdtemp(dir=self._scratch))
        job = Job(
            model,
            folder,
            scratch,
            self._inputs,
            options.runs,
            options.warmup,
            options.budget_s,
            options.threads,
        )
        job.on_step = self._progress.step
        job.imports = self._imports
        return job

    def _room(self, build: Build, device: str) -> contextlib.AbstractContextManager[None]:
        if self.program is None or not RUNTIMES[build.runtime].uses_gpu(device, build.settings):
            return contextlib.nullcontext()
        from stagemap.measure import room

        return room.made_for(self.program, device)

    def _run(self, target: str, job: Job) -> Result:
        return child.run(target, job, self._options.timeout)

    def _fail(self, name: str, what: str, error: StagemapError, job: Job) -> None:
        self._progress.end("failed")
        cause = f"{what} {error}".replace(f"{self._folder}{os.sep}", "")
        if self._options.keep and (job.scratch / child.LOG_FILE).exists():
            (self._folder / name).mkdir(exist_ok=True)
            shutil.copyfile(job.scratch / child.LOG_FILE, self._folder / name / child.LOG_FILE)
        self._manifest.failures[name] = cause

    def _relative(self, path: Path) -> str:
        return path.relative_to(self._folder).as_posix()


def _processor(threads: int | None) -> str:
    """Where a CPU's times hold."""
    name = ""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        if sys.platform == "linux":
            found = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
            name = found[1] if found else ""
        elif sys.platform == "darwin":
            name = subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True)
    name = " ".join((name or platform.processor() or f"{platform.machine()} CPU").split())
    return name + (f", {counted(threads, 'thread')}" if threads else "")


def _shapes_text(shapes: Mapping[str, tuple[int, ...]]) -> str:
    return ", ".join(f"{name}: {'x'.join(map(str, shape)) or 'scalar'}" for name, shape in shapes.items())
