"""Eager PyTorch: a callable as it is, or an exported program's operators one by one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from stagemap.tools.common.job import Job, Result
from stagemap.tools.torch import programs, torch_profiler


@contextmanager
def live(function: Callable[..., Any], job: Job) -> Iterator[tuple[Callable[..., Any], list[str]]]:
    yield function, []


def capture(job: Job) -> Result:
    program, args = programs.of_job(job)
    module = program.module()
    measured = job.measure(torch_profiler.waiting(module, args, job))
    torch_profiler.record(torch_profiler.waiting(_marked(module), args, job), job, measured)
    return torch_profiler.result([torch_profiler.TRACE], measured, job)


def _marked(module: Any, scope: str = "") -> Callable[..., Any]:
    """The module with each node in a range of its name, which settles branches and loops that order cannot.

    The interpreter is slow between nodes, but only the operators inside the ranges are timed.
    """
    mark = getattr(torch._C._profiler, "_RecordFunctionFast", torch.profiler.record_function)

    class Marking(torch.fx.Interpreter):  # type: ignore[misc, unused-ignore]
        def run_node(self, node: Any) -> Any:
            if node.op == "get_attr" and any("wrap_with_" in str(user.target) for user in node.users):
                # The body of a no_grad or autocast block, named as the reader of a .pt2 names its nodes.
                return _marked(super().run_node(node), f"{scope}.{node.target}".removeprefix("."))
            if node.op != "call_function":
                return super().run_node(node)
            with mark(f"node:{scope}/{node.name}" if scope else f"node:{node.name}"):
                return super().run_node(node)

    run: Callable[..., Any] = Marking(module).run
    return run
