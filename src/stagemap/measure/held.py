"""What a callable works on without being given it: a lambda's model and tokens, or a decoder's cache."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from stagemap.errors import StagemapError
from stagemap.measure import structures
from stagemap.measure.module_state import GENERATORS, is_table, is_the_users


class Held(NamedTuple):
    """Anything else is left alone, such as a list in which the function notes something."""

    models: list[Any]
    owners: list[Any]  # other objects with tensors or models among their attributes, and optimisers' state
    data: list[Any]  # tensors, arrays and their containers, which count as inputs


def held_by(function: Any) -> Held:
    held, seen, waiting = Held([], [], []), dict[int, Any](), [(function, True)]
    module, optimiser = structures.of_torch("nn.Module"), structures.of_torch("optim.Optimizer")
    while waiting:
        item, is_called = waiting.pop()
        if id(item) in seen or inspect.ismodule(item) or inspect.isclass(item):
            continue
        seen[id(item)] = item
        if isinstance(item, module):
            held.models.append(item)
        elif isinstance(item, optimiser):
            held.owners.append((item.state, item.param_groups))
        elif isinstance(item, functools.partial):
            waiting += [
                (item.func, is_called),
                *((each, False) for each in (*item.args, *item.keywords.values())),
            ]
        elif inspect.ismethod(item):
            waiting += [(item.__self__, True), (item.__func__, False)]
        elif inspect.isfunction(item):
            if is_the_users((item := inspect.unwrap(item)).__module__) and inspect.isfunction(item):
                waiting += ((each, False) for each in _named_by(item))
        elif isinstance(item, dict | list | tuple) and (models := _modules_in(item)):
            waiting += ((each, False) for each in models)
        elif _has_tensors(item) and not (is_called or callable(item)):
            held.data.append(item)
        else:
            parts = list(getattr(item, "__dict__", {}).values())
            if any(isinstance(part, module) or _has_tensors(part) for part in parts):
                held.owners.append(item)
                waiting += ((part, False) for part in parts if isinstance(part, (module, optimiser)))
    return held


def checked_tensors(held: Held, call: tuple[tuple[Any, ...], dict[str, Any]]) -> list[Any]:
    """The weights and the inputs, if a callable can run on them again and again."""
    if used_up := next((each for each in (*call[0], *call[1].values()) if isinstance(each, Iterator)), None):
        raise StagemapError(
            f"An input is a {type(used_up).__name__}, which the first run would use up. Pass a list, or "
            "make it within the function."
        )
    weights = [weight for model in held.models for weight in (*model.parameters(), *model.buffers())]
    lazy = structures.of_torch("nn.parameter.UninitializedTensorMixin")
    if any(isinstance(weight, lazy) or weight.is_meta for weight in weights):
        raise StagemapError(
            f"{type(held.models[0]).__name__} has weights without values, lazy or on the meta device. "
            "Load them, or run the model once, before you time it."
        )
    return [*weights, *structures.tensors_in((call, held.data)).values()]


def _named_by(function: Any) -> Iterator[Any]:
    codes = [function.__code__]
    for code in codes:  # with those of its comprehensions and lambdas
        codes += (each for each in code.co_consts if isinstance(each, CodeType))
        yield from (function.__globals__[name] for name in code.co_names if name in function.__globals__)
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # it has no value yet
            yield cell.cell_contents
    yield from function.__defaults__ or ()


def _modules_in(container: Any) -> list[Any]:
    module = structures.of_torch("nn.Module")
    return [
        each
        for each in (container.values() if isinstance(container, dict) else container)
        if isinstance(each, module)
    ]


def _has_tensors(value: Any) -> bool:
    with contextlib.suppress(RecursionError):
        return (
            isinstance(value, (np.ndarray, *GENERATORS))
            or is_table(value)
            or bool(structures.tensors_in(value))
        )
    return False
