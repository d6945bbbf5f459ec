"""Which runtimes to run, and with what settings: `runtimes=`, checked before anything takes time."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from stagemap.errors import StagemapError, suggestion
from stagemap.tools import registry
from stagemap.tools.common.job import checked_count

RUNTIMES = {tool.name: tool.runtime for tool in sorted(registry.TOOLS, key=lambda t: t.name) if tool.runtime}

_FOLDER_NAME = re.compile(r"\w([\w +=,@-]|\.(?=\w)){0,79}")
_OLDEST_OPSET = 17
_RESERVED = ("pytorch", "onnx", "capture.json", "model.pt2", "model.onnx", "model.onnx.data")


@dataclass
class Build:
    """One runtime with one set of settings: a column of the result."""

    name: str
    runtime: str
    # Another ONNX file to run, or a function that writes one: f(source path, target path).
    model: str | os.PathLike[str] | Callable[[str, str], object] | None = None
    threads: int | None = None
    device: str | None = None
    opset: int | None = None  # to export to
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def reads(self) -> str:
        return RUNTIMES[self.runtime].reads

    @property
    def own_model(self) -> str | None:
        """The name of the stage for an ONNX file of its own, if it may come to have one."""
        may_differ = self.model is not None or self.opset or RUNTIMES[self.runtime].version
        return f"{self.name}_onnx" if may_differ else None


def chosen(runtimes: object, source: str) -> list[Build]:
    """The builds for a model whose own stage is `source`: "pytorch", "onnx", or "function" for none."""
    if runtimes is None:
        if found := [Build(name, name) for name in _usable(source) if not missing(name)]:
            return found
        raise StagemapError("\n".join(["No runtime is installed.", *left_out(source)]))
    builds = [_build(name, settings) for name, settings in _named(runtimes)]
    if not builds:
        raise StagemapError(f"runtimes is empty. Leave it out, or choose from {', '.join(RUNTIMES)}.")
    names = [name for build in builds for name in (build.name, build.own_model) if name]
    folded = [name.casefold() for name in (*_RESERVED, *names)]  # as some file systems compare them
    if twice := next((name for name in names if folded.count(name.casefold()) > 1), None):
        raise StagemapError(f"{twice!r} names two stages. Give each build a name of its own.")
    for build in builds:
        if source == "onnx" and build.reads != "onnx":
            raise StagemapError(
                f"{build.runtime} cannot run an ONNX file. Pass the PyTorch model, or leave that runtime out."
            )
        if source == "function" and not RUNTIMES[build.runtime].live:
            raise StagemapError(
                f"{build.runtime} runs a model's export, which only an nn.Module has. Pass the module, or "
                "leave that runtime out."
            )
        exported = source == "pytorch" and build.reads == "onnx"
        if build.opset and (not exported or isinstance(build.model, str | os.PathLike)):
            raise StagemapError(
                f"{build.name} runs an ONNX file that you gave, so opset has no effect. Leave it out."
            )
        if remedy := missing(build.runtime) or (exported and missing_exporter()):
            raise StagemapError(remedy)
        RUNTIMES[build.runtime].check(build.settings)
    return builds


def left_out(source: str) -> list[str]:
    """How to get each runtime that could run such a model, and is not installed."""
    return [remedy for name in _usable(source) if (remedy := missing(name))]


def _usable(source: str) -> list[str]:
    return [
        name
        for name, runtime in RUNTIMES.items()
        if source in ("pytorch", runtime.reads) or (source == "function" and runtime.live)
    ]


def missing_exporter() -> str | None:
    if is_installed("onnxscript"):
        return None
    return "Exporting to ONNX needs onnxscript, which is not installed: pip install onnxscript"


def missing(name: str) -> str | None:
    """What to install, if the runtime is not there."""
    package, how, program = RUNTIMES[name].package, RUNTIMES[name].how, RUNTIMES[name].program
    if not package or is_installed(package) or (program and shutil.which(program)):
        return None
    return f"{name} needs the package {package}{f', or {program} on the PATH' if program else ''}: {how}"


def is_installed(package: str) -> bool:
    """Without importing it: importing a runtime may start its telemetry."""
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):
        return False
    return spec is not None and spec.origin is not None  # a bare folder of that name has no origin


def _named(runtimes: object) -> list[tuple[Any, Any]]:
    if isinstance(runtimes, Mapping):
        return list(runtimes.items())
    if isinstance(runtimes, str) or not isinstance(runtimes, Iterable):
        return [(runtimes, None)]
    return [(name, None) for name in runtimes]


def _build(name: object, given: object) -> Build:
    example = "{'int8': {'runtime': 'onnxruntime', 'model': 'qdq.onnx'}}"
    if not isinstance(name, str) or not isinstance(given, Mapping | None):
        raise StagemapError(
            f"runtimes holds {name if given is None else given!r}. Give a list of names, "
            f"or a dict of settings for each, such as {example}."
        )
    settings = dict(given or {})
    runtime = str(settings.pop("runtime", name))
    if runtime not in RUNTIMES:
        raise StagemapError(
            f"No runtime is called {runtime!r}.{suggestion(runtime, RUNTIMES)} There are "
            f"{', '.join(RUNTIMES)}. A build with a name of your own says its runtime: {example}."
        )
    if not _FOLDER_NAME.fullmatch(name):
        raise StagemapError(
            f"{name!r} cannot name a build, whose folder it names too. Use letters and digits."
        )
    own = RUNTIMES[runtime].settings
    allowed = [*own, "threads", "device", *(["model", "opset"] if RUNTIMES[runtime].reads == "onnx" else [])]
    for key in settings:
        if key not in allowed:
            raise StagemapError(
                f"{runtime} has no setting {key!r}.{suggestion(str(key), allowed)} "
                f"It has {', '.join(allowed)}."
            )
    model, threads, device, opset = (
        settings.pop(key, None) for key in ("model", "threads", "device", "opset")
    )
    if not (model is None or callable(model) or isinstance(model, str | os.PathLike)):
        raise StagemapError(
            f"The model of {name!r} is a {type(model).__name__}. Give the path of an ONNX file, "
            "or a function that takes the paths of the source and of the file to write."
        )
    try:
        settings = json.loads(json.dumps(settings, default=os.fspath))
    except (TypeError, ValueError) as error:
        raise StagemapError(
            f"The settings of {name!r} cannot be sent to another process. "
            "Use only text, numbers, paths, lists and dicts."
        ) from error
    threads = None if threads is None else checked_count("threads", threads)
    if opset is not None and (opset := checked_count("opset", opset)) < _OLDEST_OPSET:
        raise StagemapError(
            f"opset is {opset}, and no export is older than {_OLDEST_OPSET}. Give that or more."
        )
    return Build(name, runtime, model, threads, None if device is None else str(device), opset, settings)
