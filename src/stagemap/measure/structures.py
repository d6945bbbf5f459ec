"""The tensors inside a model's inputs and outputs, whatever holds them.

torch.export refuses a class that nobody registered with it, such as a KV cache. Any plain object can be
taken apart by its attributes instead, so the exported program takes and returns only tensors.
"""

from __future__ import annotations

import copy
import enum
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch

Path = tuple[Any, ...]  # the keys, positions and attribute names that lead to a tensor


def tensors_in(value: Any) -> dict[Path, Any]:
    """Each tensor under its path, in order. One that occurs twice counts once."""
    found: dict[Path, Any] = {}
    seen: dict[int, Any] = {}  # it holds the objects, so that no id is used again

    def visit(item: Any, path: Path) -> None:
        if id(item) in seen:
            return
        seen[id(item)] = item
        if torch.is_tensor(item):
            found[path] = item
        for key, part in _parts(item) or ():
            visit(part, (*path, key))

    visit(value, ())
    return found


def rebuilt(value: Any, replacement: Callable[[Any], Any]) -> Any:
    """A copy with each tensor replaced. A model may change it freely, as it does when it extends a cache."""
    copies: dict[int, Any] = {}

    def rebuild(item: Any) -> Any:
        if id(item) in copies:
            return copies[id(item)]
        parts = _parts(item)
        if torch.is_tensor(item):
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


def _parts(value: Any) -> list[tuple[Any, Any]] | None:
    """What a container holds, or None for anything else."""
    if isinstance(value, Mapping):
        return list(value.items()) if hasattr(value, "__setitem__") else None
    if isinstance(value, list | tuple):
        return list(enumerate(value))
    is_code = callable(value) or inspect.ismodule(value) or isinstance(value, enum.Enum)
    if is_code or isinstance(value, torch.Tensor | torch.SymInt | torch.SymFloat | torch.SymBool):
        return None
    return list(vars(value).items()) if hasattr(value, "__dict__") else None
