"""Whether two versions compute the same."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stagemap.measure import structures
from stagemap.measure.agreement import error_of
from stagemap.tools.common import arrays

Outputs = dict[str, NDArray[Any]]
_SCALAR = (numbers.Number, str, bytes, np.generic)


class Agreement(NamedTuple):
    error: float | None
    remarks: list[str]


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


def agreement(before: Sequence[Outputs], after: Outputs, tolerance: float) -> Agreement:
    """`before` has the outputs of several runs. Those that differ among them can show nothing."""
    first, *again = before
    if not first:
        return Agreement(None, ["The outputs are not compared, since they hold no tensor, number or text."])
    # One side may return a dict where the other returns a tuple.
    theirs = after if first.keys() <= after.keys() else dict(zip(first, after.values(), strict=False))
    if len(theirs) < len(first):
        return Agreement(np.inf, [f"There were {len(first)} outputs before, and are {len(after)} after."])
    errors = {name: _error(value, theirs[name]) for name, value in first.items()}
    random = [
        name
        for name, error in errors.items()
        if error > tolerance
        and any(name not in run or _error(first[name], run[name]) > tolerance for run in again)
    ]
    remarks = [f"The output {name!r} changes from run to run, so it is not compared." for name in random[:3]]
    errors = {name: error for name, error in errors.items() if name not in random}
    if errors[worst := max(errors, key=errors.__getitem__)] > tolerance if errors else False:
        remarks += [f"The output that differs most is {worst!r}."] * (len(first) > 1)
    return Agreement(max(errors.values(), default=None), remarks)


def _error(before: NDArray[Any], after: NDArray[Any]) -> float:
    is_number = [each.dtype.kind in "biufc" for each in (before, after)]
    if is_number[0] != is_number[1]:
        return np.inf
    # Whole numbers must be equal, unless one side gives them as floats.
    return error_of(before.astype(np.result_type(before, after)) if all(is_number) else before, after)
