"""A PyTorch model, made ready for the runners: run once for its outputs, exported and saved."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from stagemap import loading
from stagemap.analysis.outputs import TOLERANCE_16_BITS
from stagemap.errors import StagemapError
from stagemap.ir.graph import Function
from stagemap.measure import agreement, structures
from stagemap.measure.child import ModelError, cause_of
from stagemap.measure.export import Call, export
from stagemap.measure.module_state import borrowed, state_kept
from stagemap.measure.onnx_source import fitted_inputs
from stagemap.tools.common import arrays
from stagemap.tools.torch import programs


class TorchSource(NamedTuple):
    program: Any  # flat
    expected: agreement.Expected | None  # None for a model that draws random numbers
    device: str
    shapes: dict[str, tuple[int, ...]]  # of the inputs
    sources: list[Function]
    imports: list[str]


def prepare(
    model: Any, call: Call, dynamic_shapes: Any, file: Path, step: Callable[[str], None]
) -> TorchSource:
    """`model` is an nn.Module, an ExportedProgram or the path of one that the user trusts."""
    if isinstance(model, torch.nn.Module):
        if not structures.tensors_in(call):
            raise StagemapError(f"The inputs of {type(model).__name__} hold no tensor, so it has no export.")
        step("running the model")
        with borrowed(model, call):
            expected = _expected(model, call)
        step("exporting")
        program = export(model, call, dynamic_shapes)
        program = programs.flattened(program, program.example_inputs)
    else:
        if dynamic_shapes is not None:
            raise StagemapError("dynamic_shapes has no effect on a program that is exported. Leave it out.")
        step("loading")
        program = model if isinstance(model, torch.export.ExportedProgram) else _load(model)
        program = programs.flattened(program, _program_call(program, call))
        step("running the model")
        with torch.no_grad(), state_kept(program.state_dict, program.constants):
            module = program.module()
            expected = _expected(module, program.example_inputs)
    step("saving")
    try:
        programs.save(program, file)
    except Exception as error:
        raise StagemapError(
            f"torch cannot save the exported program, and the runtimes read it from a file. {cause_of(error)}"
        ) from error
    named = zip(program.graph_signature.user_inputs, program.example_inputs[0], strict=True)
    tensors = {name: value for name, value in named if torch.is_tensor(value)}
    everything = [*program.state_dict.values(), *tensors.values()]
    if expected and any(value.dtype in (torch.bfloat16, torch.float16) for value in everything):
        expected = expected._replace(tolerance=TOLERANCE_16_BITS)
    traces = (node.meta.get("stack_trace") or "" for node in programs.nodes(program))
    return TorchSource(
        program,
        expected,
        device=next((str(value.device) for value in everything if value.device.type != "cpu"), "cpu"),
        shapes={name: tuple(value.shape) for name, value in tensors.items()},
        sources=[Function(**function) for function in programs.functions(traces)],
        imports=programs.operator_modules(program),
    )


def _expected(model: Any, call: Call) -> agreement.Expected | None:
    args, kwargs = structures.rebuilt(call, lambda tensor: tensor.detach().clone())
    expected, is_random = first_outputs(lambda: model(*args, **kwargs))
    if not expected.outputs:
        raise StagemapError("The model returns no tensor, so a compiler would remove all of it. Return one.")
    return None if is_random else expected


def first_outputs(run: Callable[[], object]) -> tuple[agreement.Expected, bool]:
    """The tensors that one run returns, and whether it drew random numbers."""

    def random_state() -> list[bytes]:
        on_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else ()
        return [state.numpy().tobytes() for state in (torch.get_rng_state(), *on_gpus)]

    before = random_state()
    try:
        result = run()
    except Exception as error:  # the model's own code may raise anything
        raise ModelError(
            f"The model itself fails on these inputs. {cause_of(error)}\nA tuple is passed as "
            "model(*inputs) and a dict as model(**inputs). For both, add kwargs=."
        ) from error
    return agreement.Expected(named_outputs(result), "the model's"), random_state() != before


def named_outputs(result: object) -> dict[str, Any]:
    """Those that are plain tensors, as arrays."""
    tensors = structures.tensors_in(result).items()
    plain = (
        (path, t)
        for path, t in tensors
        if t.layout == torch.strided and not (t.is_nested or t.is_quantized or t.is_meta)
    )
    return {".".join(map(str, path)) or "output": arrays.to_numpy(value) for path, value in plain}


def _load(path: str | os.PathLike[str]) -> Any:
    try:
        return torch.export.load(os.path.expanduser(path))
    except MemoryError:
        raise
    except Exception as error:
        raise StagemapError(
            f"torch {torch.__version__} cannot load {Path(path).name}. {cause_of(error)}\n"
            "If it needs a package's classes or operators, import that in Python and pass the loaded program."
        ) from error


def _program_call(program: Any, call: Call) -> Call:
    """The user's inputs, or else the program's examples, or else random ones."""
    given = [*call[0], *call[1].values()]
    if not given and program.example_inputs:
        return tuple(program.example_inputs[0]), dict(program.example_inputs[1])
    if given and not all(isinstance(value, np.ndarray | str | os.PathLike) for value in given):
        return call
    graph = loading.load_graph(program)
    feeds = fitted_inputs(graph, call[1] or call[0] or None)
    tensors = (torch.tensor(feeds[n]).to(getattr(torch, str(graph.tensors[n].dtype))) for n in graph.inputs)
    return tuple(tensors), {}
