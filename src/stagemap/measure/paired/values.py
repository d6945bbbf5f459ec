"""What a call returned, as arrays."""

from __future__ import annotations

import datetime
import enum
import numbers
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stagemap.measure import structures
from stagemap.tools.common import arrays

Outputs = dict[str, NDArray[Any]]
_SCALAR = (numbers.Number, str, bytes, np.generic)
_DEEPEST = 12  # beyond it an object leads into a library's own structures


def values_in(result: Any) -> Outputs:
    """A copy of each tensor, array, number and text in a result, by its path."""
    return {".".join(map(str, path)) or "output": value for path, value in _values(result, (), set())}


def _values(item: Any, path: structures.Path, above: set[int]) -> Iterator[tuple[Any, NDArray[Any]]]:
    if isinstance(item, structures.of_torch("Tensor")):
        if not (item.is_nested or item.is_meta):
            yield path, arrays.to_numpy(item.dequantize() if item.is_quantized else item.to_dense())
    elif isinstance(item, set | frozenset):
        yield path, np.array(sorted(map(repr, item)), str)
    elif hasattr(item, "iloc"):  # of pandas. A table's columns differ in type.
        parts = [*item.items()] if item.ndim > 1 else [("values", item.to_numpy())]
        parts += [] if list(item.index) == list(range(len(item))) else [("index", list(item.index))]
        for key, part in parts:
            yield from _values(
                np.asarray(part) if item.ndim > 1 and key != "index" else part, (*path, key), above
            )
    elif getattr(item, "dtype", None) == np.dtype(object) and hasattr(item, "ravel"):
        yield from _values(item.ravel().tolist(), path, above)
    elif isinstance(item, _SCALAR) or hasattr(item, "__array__") or _is_plain_list(item):
        yield path, arrays.to_numpy(item)
    elif isinstance(item, datetime.date | datetime.timedelta | enum.Enum | os.PathLike):
        yield path, np.array(str(item))
    elif id(item) not in above and len(path) < _DEEPEST:
        for key, part in structures.parts_of(item) or ():
            yield from _values(part, (*path, key), above | {id(item)})


def _is_plain_list(item: Any) -> bool:
    if not isinstance(item, list | tuple):
        return False
    kinds = set(map(type, item))
    return any(all(issubclass(kind, family) for kind in kinds) for family in (numbers.Number, str, bytes))
