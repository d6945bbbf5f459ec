"""What a call returned, as arrays."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stagemap.measure import structures
from stagemap.tools.common import arrays

Outputs = dict[str, NDArray[Any]]
_SCALAR = (numbers.Number, str, bytes, np.generic)


def values_in(result: Any) -> Outputs:
    """A copy of each tensor, array, number and text in a result, by its path."""
    return {".".join(map(str, path)) or "output": value for path, value in _values(result, (), set())}


def _values(item: Any, path: structures.Path, above: set[int]) -> Iterator[tuple[Any, NDArray[Any]]]:
    if isinstance(item, structures.of_torch("Tensor")):
        if not (item.is_nested or item.is_meta):
            yield path, arrays.to_numpy(item.dequantize() if item.is_quantized else item.to_dense())
    elif isinstance(item, set | frozenset):
        yield path, np.array(sorted(map(repr, item)), str)
    elif hasattr(item, "columns") and hasattr(item, "items"):  # a DataFrame, whose columns differ in type
        yield from (found for key, part in item.items() for found in _values(part, (*path, key), above))
    elif isinstance(item, _SCALAR) or hasattr(item, "__array__") or _is_plain_list(item):
        yield path, arrays.to_numpy(item)
    elif id(item) not in above:
        for key, part in structures.parts_of(item) or ():
            yield from _values(part, (*path, key), above | {id(item)})


def _is_plain_list(item: Any) -> bool:
    kinds = set(map(type, item)) if isinstance(item, list | tuple) else set()
    return len(kinds) == 1 and issubclass(kinds.pop(), _SCALAR)
