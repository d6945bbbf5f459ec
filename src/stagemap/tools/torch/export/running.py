"""How an ExportedProgram is run."""

from __future__ import annotations

from functools import partial

from stagemap.ir.graph import Graph
from stagemap.tools.common.running import Runner, Running
from stagemap.tools.common.weights import Handle


def _obstacle(handle: Handle, trust: bool) -> str | None:
    if handle.live is not None or trust:
        return None
    return (
        "can only be run by unpickling it, which executes any code that its author put in. "
        "Pass trust=True if you trust the file, or give the live ExportedProgram."
    )


def _load(graph: Graph, data: bytes) -> Runner:
    from stagemap.tools.torch.export.interpreter import loaded, run

    return partial(run, graph.handle.live or loaded(data, graph.handle.program))


RUNNING = Running(package="torch", obstacle=_obstacle, load=_load)
