"""An ExportedProgram and its source text on their way to a child process, which has neither."""

from __future__ import annotations

import copy
import inspect
import linecache
import re
import sys
import tokenize
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest import mock

from stagemap.errors import StagemapError
from stagemap.ir import stacks
from stagemap.tools.common.job import Job

_FILE = re.compile(r'File "([^"\n]*)"')


def flattened(program: Any, call: tuple[tuple[Any, ...], dict[str, Any]]) -> Any:
    """The same graph and weights behind flat tuples, with buffers and example inputs of its own."""
    import torch
    from torch.export import ModuleCallEntry, ModuleCallSignature
    from torch.utils import _pytree as pytree

    def own(value: Any) -> Any:
        return value.detach().clone() if type(value) is torch.Tensor else value

    args = tuple(map(own, _flat_arguments(program, call)))
    specs = program.graph_signature.input_specs
    signature = ModuleCallSignature(
        inputs=[],
        outputs=[],
        in_spec=pytree.tree_structure(((0,) * len(args), {})),
        out_spec=pytree.tree_structure((0,) * program.call_spec.out_spec.num_leaves),
        forward_arg_names=[spec.arg.name for spec in specs if spec.kind.name == "USER_INPUT"],
    )
    flat = copy.copy(program)
    inner = [ModuleCallEntry(entry.fqn) for entry in program.module_call_graph[1:]]
    flat._module_call_graph = [ModuleCallEntry("", signature), *inner]
    flat._example_inputs, flat._guards_code = (args, {}), []  # the guards name the old arguments
    flat._state_dict = {name: own(value) for name, value in program.state_dict.items()}
    flat._constants = {name: own(value) for name, value in program.constants.items()}
    return flat


def _flat_arguments(program: Any, call: tuple[tuple[Any, ...], dict[str, Any]]) -> list[Any]:
    from torch.utils import _pytree as pytree

    (args, kwargs), spec = call, program.call_spec.in_spec
    # The graph takes its inputs in the order in which they were given to torch.export.
    positional, keywords = pytree.tree_unflatten([0] * spec.num_leaves, spec)
    declared = program.module_call_graph[0].signature.forward_arg_names or ()
    order = {name: position for position, name in enumerate([*declared[: len(positional)], *keywords])}
    leaves = pytree.tree_leaves((args, [kwargs[name] for name in order if name in kwargs]))
    if len(leaves) != spec.num_leaves or kwargs.keys() - order.keys():
        wanted = order or program.graph_signature.user_inputs
        raise StagemapError(
            f"The inputs do not fit the program, which takes {', '.join(map(str, wanted))}. "
            "Pass them as they were passed to torch.export, or leave them out."
        )
    return list(leaves)


def save(program: Any, path: Path) -> None:
    import torch

    traced = [
        (node.meta, node.meta["stack_trace"]) for node in nodes(program) if node.meta.get("stack_trace")
    ]
    try:
        for meta, trace in traced:
            meta["stack_trace"] = short_stack_trace(trace)
        torch.export.save(program, path)
    finally:
        for meta, trace in traced:
            meta["stack_trace"] = trace


def nodes(program: Any) -> Iterator[Any]:
    """Those of the subgraphs too."""
    for module in program.graph_module.modules():
        yield from module.graph.nodes if hasattr(module, "graph") else ()


def has_bfloat16(program: Any) -> bool:
    return any(str(getattr(node.meta.get("val"), "dtype", "")) == "torch.bfloat16" for node in nodes(program))


def operator_modules(program: Any) -> list[str]:
    """The modules that a child must import, because they register operators that the program calls."""
    import torch

    defined = getattr(getattr(torch._library, "custom_ops", None), "OPDEFS", {})
    found = set()
    for node in nodes(program):
        if (namespace := getattr(node.target, "namespace", "aten")) != "aten":
            function = getattr(defined.get(node.target.name()), "_init_fn", None)
            found.add(getattr(function, "__module__", namespace))  # torchvision::nms is torchvision's
    return sorted(name for name in found if name in sys.modules and name != "__main__")


def of_job(job: Job) -> tuple[Any, tuple[Any, ...]]:
    """The ExportedProgram and its arguments, on the device, with threads set and gradients off.

    The program takes a flat tuple and returns one, whatever the user's model takes and returns.
    This changes torch's global settings, so only a child calls it.
    """
    job.step("loading")
    import torch

    for module in job.imports:
        import_module(module)
    torch.set_grad_enabled(False)
    if job.threads:
        torch.set_num_threads(job.threads)
    target = torch.empty(0, device=job.device).device
    if target.type == "cuda":  # torch's profiler waits only for the current GPU
        torch.cuda.set_device(target)
    program = _load(job.model, target)
    args = tuple(program.example_inputs[0])
    tensors = [value for value in (*args, *program.state_dict.values()) if isinstance(value, torch.Tensor)]
    if any(tensor.device != target for tensor in tensors):
        from torch.export.passes import move_to_device_pass

        program = move_to_device_pass(program, target)
        args = tuple(value.to(target) if isinstance(value, torch.Tensor) else value for value in args)
    job.keep_counters((*args, *program.state_dict.values(), *program.constants.values()))
    return program, args


def _load(path: Path, target: Any) -> Any:
    """With what was saved from a GPU on `target` at once, since the caller's model may fill that GPU.

    `torch.export.load` has no `map_location`, so its ways to learn of a device are given this one.
    """
    import torch
    from torch._export.serde import serialize

    saved_on, unpickle = serialize.deserialize_device, torch.load

    def device(saved: Any) -> Any:
        return saved_on(saved) if saved.type in ("cpu", "meta") else target

    def place(storage: Any, saved: str) -> Any:
        return storage if saved == "cpu" else storage.to(device=target)

    def load(*args: Any, **kwargs: Any) -> Any:
        return unpickle(*args, **{"map_location": place, **kwargs})

    readers = [serialize]
    if find_spec("torch.export.pt2_archive"):
        readers.append(import_module("torch.export.pt2_archive._package"))
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(torch, "load", load))
        for module in readers:
            stack.enter_context(mock.patch.object(module, "deserialize_device", device, create=True))
        return torch.export.load(path)


# The source behind a live model's stack traces. A notebook's exists only in the running process.


@lru_cache(maxsize=4096)
def short_stack_trace(trace: str) -> str:
    return _FILE.sub(lambda match: f'File "{shown_name(match[1])}"', trace)


def functions(traces: Iterable[str]) -> list[dict[str, Any]]:
    """The whole text of each function that these stack traces pass through, for `About.sources`."""
    frames = {frame for trace in set(traces) for frame in stacks.parse(trace)}
    found: dict[tuple[str, int], str] = {}
    for file, line, function, code in frames:
        linecache.checkcache(file)
        lines = linecache.getlines(file)
        # A file that was edited since, or another machine's, would show the wrong code.
        if not (code and 0 < line <= len(lines) and lines[line - 1].strip() == code):
            continue
        header = re.compile(rf"\s*(async\s+)?def\s+{re.escape(function.rpartition('.')[2])}\b")
        first = next((i for i in reversed(range(line)) if header.match(lines[i])), None)
        if first is None or (shown_name(file), first + 1) in found:
            continue
        try:
            block = inspect.getblock(lines[first:])
        except (SyntaxError, tokenize.TokenError):
            continue
        if first + len(block) >= line:
            found[shown_name(file), first + 1] = "".join(block)
    return [{"file": file, "line": line, "text": text} for (file, line), text in sorted(found.items())]


def shown_name(file: str) -> str:
    """`In[3]` for a notebook's cell, whose file has a random name and does not exist."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    cell = getattr(getattr(shell, "compile", None), "format_code_name", lambda _: None)(file)
    if cell:
        return str(cell[1])
    # Angle brackets mark generated code, which is never taken for the model's own line. These are typed.
    typed = re.fullmatch(r"<(stdin|string|(?:i?python-input|stdin)-[\w-]+)>", file)
    return typed[1] if typed else file
