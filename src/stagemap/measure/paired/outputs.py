"""Whether two versions compute the same."""

from __future__ import annotations

import contextlib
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
    before: Sequence[Outputs], after: Sequence[Outputs], tolerance: float | None, is_narrow: bool
) -> Agreement:
    """Each side has the outputs of several runs. Those that the old one does not repeat can show nothing."""
    if tolerance is None:
        tolerance = TOLERANCE_16_BITS if is_narrow else TOLERANCE
    first, *again = before
    if not (first or after[0]):
        return Agreement(
            None, tolerance, ["The outputs are not compared: they hold no tensor, number or text."]
        )
    repeats = [_errors(first, run) for run in again]
    steady = {name for name in first if all(run[name] <= tolerance for run in repeats)}
    # The first runs of both sides drew the same random numbers. A later run may show state that has built up.
    errors, *later = (_errors(first, run) for run in after)
    errors |= {name: max(run[name] for run in (errors, *later)) for name in steady}
    random = [name for name in first if name not in steady and errors[name] > tolerance]
    errors = {
        name: error
        for name, error in errors.items()
        if name not in random and (steady or name in first or not first)
    }
    remarks = [f"The output {name!r} changes from run to run, so it is not compared." for name in random[:3]]
    if len(errors) > 1 and max(errors.values()) > tolerance:
        remarks.append(f"The output that differs most is {max(errors, key=errors.__getitem__)!r}.")
    return Agreement(max(errors.values(), default=None), tolerance, remarks)


def _errors(before: Outputs, after: Outputs) -> dict[str, float]:
    """For each output of either side. One that the other lacks is infinitely far off."""
    is_listed = [all(name == "output" or name[:1].isdecimal() for name in side) for side in (before, after)]
    if len(before) == len(after) and (sum(is_listed) == 1 or "output" in (*before, *after)):
        after = dict(zip(before, after.values(), strict=True))  # a tuple in place of a dict
    elif all(is_listed) and len(before) != len(after) and "output" in (*before, *after):
        # A loop that became one call returns one array in place of a list of them.
        with contextlib.suppress(ValueError, TypeError):
            ours, theirs = (
                np.concatenate([each.ravel() for each in side.values()]) for side in (before, after)
            )
            return dict.fromkeys(before, _error(ours, theirs))
    both = before.keys() & after.keys()
    return {name: _error(before[name], after[name]) if name in both else np.inf for name in before | after}


def _error(before: NDArray[Any], after: NDArray[Any]) -> float:
    if not all(each.dtype.kind in "biufc" for each in (before, after)):
        return error_of(before.astype(str), after.astype(str))
    # Whole numbers must be equal, unless one side gives them as floats.
    common = np.result_type(before, after)
    return error_of(before.astype(common), after, float(np.finfo(common).eps) if common.kind in "fc" else 0.0)
