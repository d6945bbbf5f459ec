"""How an ExportedProgram is run."""

from __future__ import annotations

from stagemap.formats.running import Runner, Running
from stagemap.formats.weights import Handle
from stagemap.ir.graph import Graph


def _obstacle(handle: Handle, trust: bool) -> str | None:
    if handle.live is not None or trust:
        return None
    return (
        "can only be run by unpickling it, which executes any code that its author put in. "
        "Pass trust=True if you trust the file, or give the live ExportedProgram."
    )


def _load(graph: Graph, data: bytes) -> Runner:
    from stagemap.formats.pytorch.interpreter import runner

    return runner(graph.handle.live or data)


RUNNING = Running(package="torch", obstacle=_obstacle, load=_load)
