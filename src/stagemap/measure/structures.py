"""The tensors inside a model's inputs and outputs, whatever holds them.

torch.export refuses a class that nobody registered with it, such as a KV cache. Any plain object can be
taken apart by its attributes instead, so the exported program takes and returns only tensors.
"""

from __future__ import annotations

import copy
import enum
import inspect
import operator
import sys
from collections.abc import Callable, Mapping
from typing import Any

from stagemap.errors import StagemapError

Path = tuple[Any, ...]  # the keys, positions and attribute names that lead to a tensor


def of_torch(*names: str) -> Any:
    """These classes, for `isinstance`. A program that has not imported torch holds none of its objects."""
    torch = sys.modules.get("torch")
    return operator.attrgetter(*names)(torch) if torch else ()


def call_of(inputs: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if not isinstance(kwargs, Mapping | None):
        raise StagemapError(f"kwargs is a {type(kwargs).__name__}. Give a dict of keyword inputs.")
    if isinstance(inputs, Mapping):
        return (), {**inputs, **(kwargs or {})}
    args = () if inputs is None else tuple(inputs) if type(inputs) in (tuple, list) else (inputs,)
    return args, dict(kwargs or {})


def tensors_in(value: Any) -> dict[Path, Any]:
    """Each tensor under its path, in order. One that occurs twice counts once."""
    found: dict[Path, Any] = {}
    seen: dict[int, Any] = {}  # it holds the objects, so that no id is used again

    def visit(item: Any, path: Path) -> None:
        if id(item) in seen:
            return
        seen[id(item)] = item
        if isinstance(item, of_torch("Tensor")):
            found[path] = item
        for key, part in parts_of(item) or ():
            visit(part, (*path, key))

    visit(value, ())
    return found


def rebuilt(value: Any, replacement: Callable[[Any], Any]) -> Any:
    """A copy with each tensor replaced. A model may change it freely, as it does when it extends a cache."""
    copies: dict[int, Any] = {}

    def rebuild(item: Any) -> Any:
        if id(item) in copies:
            return copies[id(item)]
        parts = parts_of(item)
        if isinstance(item, of_torch("Tensor")):
            copies[id(item)] = replacement(item)
        elif parts is None:
            return item
        elif isinstance(item, tuple):
            items = [rebuild(part) for _, part in parts]
            if all(new is old for new, old in zip(items, item, strict=True)):
                return item
            copies[id(item)] = type(item)(*items) if hasattr(item, "_fields") else type(item)(items)
        else:
            twin = copies[id(item)] = copy.copy(item)
            for key, part in parts:
                (twin if isinstance(item, list | Mapping) else vars(twin))[key] = rebuild(part)
        return copies[id(item)]

    return rebuild(value)


def parts_of(value: Any) -> list[tuple[Any, Any]] | None:
    """What a container holds, or None for anything else."""
    if isinstance(value, Mapping):
        return list(value.items()) if hasattr(value, "__setitem__") else None
    if isinstance(value, list | tuple):
        return list(enumerate(value))
    is_code = callable(value) or inspect.ismodule(value) or isinstance(value, enum.Enum)
    if is_code or isinstance(value, of_torch("Tensor", "SymInt", "SymFloat", "SymBool")):
        return None
    return list(vars(value).items()) if hasattr(value, "__dict__") else None
