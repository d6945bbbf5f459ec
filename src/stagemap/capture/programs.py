"""An ExportedProgram on its way to a child process, which has none of the caller's classes."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any


def load(path: Path, device: str, threads: int | None, imports: Iterable[str]) -> tuple[Any, tuple[Any, ...]]:
    """The saved program and its arguments. It changes torch's global settings, so only a child calls it."""
    import torch

    for module in imports:
        import_module(module)
    torch.set_grad_enabled(False)
    if threads:
        torch.set_num_threads(threads)
    program = torch.export.load(path)
    args = tuple(program.example_inputs[0])
    tensors = [value for value in (*args, *program.state_dict.values()) if isinstance(value, torch.Tensor)]
    target = torch.empty(0, device=device).device
    if any(tensor.device != target for tensor in tensors):
        from torch.export.passes import move_to_device_pass

        program = move_to_device_pass(program, target)
        args = tuple(value.to(target) if isinstance(value, torch.Tensor) else value for value in args)
    return program, args
