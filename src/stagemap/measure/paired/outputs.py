"""Whether two versions compute the same."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stagemap.analysis.outputs import TOLERANCE, TOLERANCE_16_BITS
from stagemap.measure.agreement import error_of
from stagemap.measure.paired.values import Outputs


class Agreement(NamedTuple):
    error: float | None
    tolerance: float
    remarks: list[str]


def agreement(
    before: Sequence[Outputs], after: Outputs, tolerance: float | None, is_narrow: bool
) -> Agreement:
    """`before` has the outputs of several runs. Those that differ among them can show nothing."""
    if tolerance is None:
        tolerance = TOLERANCE_16_BITS if is_narrow else TOLERANCE
    first, *again = before
    if not first:
        return Agreement(
            None, tolerance, ["The outputs are not compared, since they hold no tensor, number or text."]
        )
    # One side may return a dict where the other returns a tuple.
    theirs = after if first.keys() <= after.keys() else dict(zip(first, after.values(), strict=False))
    if len(theirs) < len(first):
        return Agreement(
            np.inf, tolerance, [f"There were {len(first)} outputs before, and are {len(after)} after."]
        )
    errors = {name: _error(value, theirs[name]) for name, value in first.items()}
    random = [
        name
        for name, error in errors.items()
        if error > tolerance
        and any(name not in run or _error(first[name], run[name]) > tolerance for run in again)
    ]
    remarks = [f"The output {name!r} changes from run to run, so it is not compared." for name in random[:3]]
    errors = {name: error for name, error in errors.items() if name not in random}
    if len(first) > 1 and max(errors.values(), default=0) > tolerance:
        remarks.append(f"The output that differs most is {max(errors, key=errors.__getitem__)!r}.")
    return Agreement(max(errors.values(), default=None), tolerance, remarks)


def _error(before: NDArray[Any], after: NDArray[Any]) -> float:
    is_number = [each.dtype.kind in "biufc" for each in (before, after)]
    if is_number[0] != is_number[1]:
        return np.inf
    # Whole numbers must be equal, unless one side gives them as floats.
    return error_of(before.astype(np.result_type(before, after)) if all(is_number) else before, after)
