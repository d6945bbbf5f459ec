"""From a live nn.Module to an ExportedProgram that takes and returns plain tensors."""

from __future__ import annotations

import inspect
import io
import keyword
import logging
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, suppress
from typing import Any
from unittest import mock

import torch

from stagemap.errors import StagemapError, suggestion, warn
from stagemap.ir import stacks
from stagemap.ir.graph import Frame
from stagemap.measure import structures
from stagemap.measure.child import cause_of
from stagemap.measure.module_state import borrowed
from stagemap.measure.recorder import followed

Call = tuple[tuple[Any, ...], dict[str, Any]]  # a model's positional and keyword arguments


def export(model: Any, call: Call, dynamic_shapes: Any) -> Any:
    arguments = _by_parameter(model, call)
    tensors = structures.tensors_in(arguments)
    shapes = _dynamic_shapes(dynamic_shapes, list(arguments), list(tensors))

    def attempt(exporter: Any) -> Any:
        with _quiet(), _every_line(), borrowed(model, call, with_globals=True):
            examples = tuple(tensor.detach().clone() for tensor in tensors.values())
            return exporter(_flat(model, call, tensors), examples, dynamic_shapes=shapes, strict=False)

    try:
        return attempt(torch.export.export)
    except Exception as error:  # the model's own code may raise anything
        failure = error
    if "DataDependent" in type(failure).__name__ and hasattr(torch.export, "draft_export"):
        try:
            program = attempt(torch.export.draft_export)
        except Exception as error:
            failure = error
        else:
            warn(
                f"The model branches on the values of a tensor{_place(failure)}. Its export has only the "
                "path that these inputs take, and the runtimes that read ONNX are timed on that."
            )
            return program
    raise StagemapError(
        f"torch.export cannot trace {type(model).__name__}{_place(failure)}. {cause_of(failure)} "
        "Change that line, or profile a submodule."
    ) from failure


def check_shapes(model: Any, call: Call, dynamic_shapes: Any) -> None:
    """Refuse now what `export` would refuse after the first runtime."""
    _dynamic_shapes(dynamic_shapes, list(_by_parameter(model, call)), [])


def input_shapes(function: Any, call: Call) -> dict[str, tuple[int, ...]]:
    """Under the names that an export would give them."""
    tensors = structures.tensors_in(_by_parameter(function, call))
    return {
        name: tuple(t.shape)
        for name, t in zip(_names(tensors), tensors.values(), strict=True)
        if not t.is_nested
    }


@contextmanager
def _every_line() -> Iterator[None]:
    """torch keeps only the frames that are named `forward`, and no setting changes that. Keep helpers too."""
    tracer = torch.fx.proxy.TracerBase

    def model_frames(_: Any, summary: Any) -> traceback.StackSummary:
        kept, frame = [], sys._getframe(1)
        while (module := frame.f_globals.get("__name__")) != __name__ and frame.f_back:
            code = frame.f_code
            if code.co_name == "forward" or not followed.is_hidden(code.co_filename, str(module)):
                kept.append(traceback.FrameSummary(code.co_filename, frame.f_lineno, followed.name_of(code)))
            frame = frame.f_back
        return traceback.StackSummary.from_list(
            [each for each in kept[::-1] if "<eval_with_key>" not in each.filename]
        )

    with mock.patch.object(tracer, "_filter_traceback_frames", model_frames, create=True):
        yield


def _flat(model: Any, call: Call, tensors: Mapping[structures.Path, Any]) -> Any:
    """A module that calls `model` with plain tensors.

    It has the model's children, not the model as a child, so module paths and weights keep their names.
    """

    def run(*values: Any) -> tuple[Any, ...]:
        traced = {id(tensor): value for tensor, value in zip(tensors.values(), values, strict=True)}
        args, kwargs = structures.rebuilt(call, lambda tensor: traced[id(tensor)])
        return tuple(structures.tensors_in(model(*args, **kwargs)).values())

    parameters = [
        inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in _names(tensors)
    ]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    kind = type(model)
    shell = type(kind.__name__, (torch.nn.Module,), {"__module__": kind.__module__})()
    shared = ("_modules", "_parameters", "_buffers", "_non_persistent_buffers_set")
    vars(shell).update({name: vars(model)[name] for name in shared}, forward=run, training=False)
    return shell


def _by_parameter(model: Any, call: Call) -> dict[str, Any]:
    """The arguments under the names of the forward's parameters."""
    args, kwargs = call
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    names = []
    with suppress(ValueError, TypeError):  # a built-in function tells none
        parameters = inspect.signature(getattr(model, "forward", model)).parameters
        names = [p.name for p in parameters.values() if p.kind in positional]
    return {names[i] if i < len(names) else f"args_{i}": value for i, value in enumerate(args)} | kwargs


def _names(paths: Mapping[structures.Path, Any]) -> list[str]:
    """Distinct identifiers, such as past_key_values_layers_0_keys."""
    names: list[str] = []
    for path in paths:
        name = re.sub(r"\W", "_", "_".join(map(str, path)), flags=re.ASCII)
        name = name if name.isidentifier() else f"input_{name}"
        while name in names or keyword.iskeyword(name):
            name += "_"
        names.append(name)
    return names


def _dynamic_shapes(
    given: Any, parameters: list[str], paths: list[structures.Path]
) -> tuple[Any, ...] | None:
    """torch.export's `dynamic_shapes`, for the flat tensors."""
    if given is None:
        return None
    if isinstance(given, list | tuple) and len(given) <= len(parameters):
        given = dict(zip(parameters, given, strict=False))
    if not isinstance(given, Mapping):
        raise StagemapError(
            "dynamic_shapes must be a dict by argument, or a tuple with at most one item for each, "
            "such as {'x': {0: 'batch'}}."
        )
    for name in given:
        if name not in parameters:
            raise StagemapError(
                f"dynamic_shapes names {name!r}, which is no input.{suggestion(str(name), parameters)} "
                f"The inputs are {', '.join(parameters)}."
            )

    def axes_at(path: structures.Path) -> dict[int, Any] | None:
        spec: Any = given
        for key in path:
            if isinstance(spec, Mapping) and all(isinstance(axis, int) for axis in spec):
                break  # axes that are given for a container hold for every tensor in it
            if isinstance(spec, list | tuple):
                spec = dict(enumerate(spec))
            spec = spec.get(key) if isinstance(spec, Mapping) else None
        axes = enumerate(spec) if isinstance(spec, list | tuple) else dict(spec or {}).items()
        return {axis: torch.export.Dim.DYNAMIC if isinstance(dim, str) else dim for axis, dim in axes} or None

    return tuple(map(axes_at, paths))


def _place(error: BaseException) -> str:
    """' at file:line' of the innermost line of the model that the error passed through."""
    passed = (
        (frame.f_code.co_filename, frame.f_globals.get("__name__"), n)
        for frame, n in traceback.walk_tb(error.__traceback__)
    )
    place = stacks.location(
        tuple(
            Frame(file, n, "", "") for file, module, n in passed if not followed.is_hidden(file, str(module))
        )
    )
    return f" at {place}" if place else ""


@contextmanager
def _quiet() -> Iterator[None]:
    """On a failure torch prints the whole graph so far and pages of advice. The cause is told in a line."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)
