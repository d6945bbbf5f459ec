"""Whether a stage can run, and running it with every tensor kept. Each tool's `running.py` says how."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import contextmanager

from stagemap.errors import StagemapError, warn
from stagemap.ir.graph import Graph
from stagemap.tools.common.running import Run, Runner, Values, running
from stagemap.tools.common.values import BLOCKED
from stagemap.tools.common.weights import Handle, read_source


def check(stage: str, graph: Graph, trust: bool, *, or_else: str = "") -> None:
    """Refuse before anything is run or unpickled. `or_else` is the caller's way to do without a run."""
    subject, tool = f"The stage {stage!r} ({graph.file.name})", running(graph.format)
    if tool.load is None:
        saving = f" To save them: {tool.how_to_save}" if or_else and tool.how_to_save else ""
        raise StagemapError(f"{subject} cannot be run here: only .pt2 and ONNX stages can.{or_else}{saving}")
    if not isinstance(graph.handle, Handle):
        raise StagemapError(
            f"{subject} cannot be run: it comes from a bundle, a log or a pickle, without its weights. "
            f"Load the model's own file.{or_else}"
        )
    if obstacle := tool.obstacle(graph.handle, trust):
        raise StagemapError(f"{subject} {obstacle}")
    if any(tensor.layout == BLOCKED for tensor in graph.tensors.values()):
        warn(
            f"{subject} is laid out in blocks for one kind of CPU. On another, its numbers are wrong, and "
            "blocked tensors are never compared. Save it at the level ORT_ENABLE_EXTENDED instead."
        )
    try:
        tool.start()
        importlib.import_module(tool.package)
    except ImportError as error:
        raise StagemapError(
            f"{subject} needs {tool.package} to run, which is the extra stagemap[{tool.package}]: "
            f"pip install {tool.package}"
        ) from error
    if caveat := tool.caveat(graph):
        warn(f"{subject} {caveat}")


def content(graph: Graph) -> bytes:
    """The model's file as it was read. A live program has none."""
    data = read_source(graph.handle.model) if graph.handle.model else b""
    if data is None:
        raise StagemapError(f"{graph.file.name} has changed or gone since it was read. Load it again.")
    return data


def load(graph: Graph) -> Runner:
    """A function that runs the stage on one sample. Call `check` first."""
    tool = running(graph.format)
    assert tool.load is not None
    with failures_explained(graph, loading=True):
        loaded = tool.load(graph, content(graph))

    def run(inputs: Run) -> Values:
        with failures_explained(graph):
            return loaded(inputs)

    return run


@contextmanager
def failures_explained(graph: Graph, *, loading: bool = False) -> Iterator[None]:
    """Runtimes raise types of their own, and a custom operator may raise anything."""
    try:
        yield
    except (StagemapError, Warning):  # a filter may turn a warning into an error
        raise
    except Exception as error:
        package, detail = running(graph.format).package, str(error).strip().partition("\n")[0][:400]
        remedy = (
            f"It fails to load. Check that this {package} is as new as the file, and knows its operators."
            if loading
            else "If it needs particular inputs, pass them as inputs=."
        )
        raise StagemapError(
            f"{package} cannot run {graph.file.name} ({type(error).__name__}: {detail}). {remedy}"
        ) from error
