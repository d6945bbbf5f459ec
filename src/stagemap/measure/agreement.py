"""Whether a runtime computed what the model computes. The times of a wrong build are of no use."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stagemap.analysis.outputs import TOLERANCE


class Expected(NamedTuple):
    outputs: dict[str, NDArray[Any]]  # by a name that the user knows, in order
    whose: str  # "the model's"
    tolerance: float = TOLERANCE


def checked(expected: Expected, outputs: list[NDArray[Any]]) -> tuple[float, str | None]:
    """The largest error of any output and, if that is beyond the tolerance, a sentence on what differs."""
    wanted = list(expected.outputs.values())
    # An exporter may put the new values of buffers or inputs before or after the model's own outputs.
    starts = range(len(outputs) - len(wanted) + 1)
    if not starts:
        return np.inf, f"It has {len(outputs)} outputs, and {expected.whose} are {len(wanted)}."
    errors = min(([*map(error_of, wanted, outputs[start:])] for start in starts), key=sum)
    wrong = {name: e for name, e in zip(expected.outputs, errors, strict=True) if e > expected.tolerance}
    if not wrong:
        return max(errors, default=0.0), None
    worst, error = max(wrong.items(), key=lambda item: item[1])
    how = "in its shape or in values that are not finite" if error == np.inf else f"by {error:.1%}"
    others = f", the most of {len(wrong)} outputs that differ" if len(wrong) > 1 else ""
    return error, f"Its output {worst!r} differs from {expected.whose} {how}{others}."


def error_of(wanted: NDArray[Any], got: NDArray[Any], floor: float = 1e-4) -> float:
    """The relative L2 error, or for whole numbers the share that differ."""
    if wanted.squeeze().shape != got.squeeze().shape:
        return np.inf
    wanted, got = wanted.ravel(), got.ravel()
    if not wanted.size:
        return 0.0
    if wanted.dtype.kind not in "fc":
        return float(np.mean(wanted != got))
    finite = np.isfinite(wanted)
    if not (np.isfinite(got[finite]).all() and np.array_equal(wanted[~finite], got[~finite], equal_nan=True)):
        return np.inf
    wanted = wanted[finite].astype(np.result_type(wanted, np.float64))
    # The floor keeps rounding noise in an output of zeros from counting as an error.
    scale = max(float(np.linalg.norm(wanted)), floor * wanted.size**0.5, 1e-30)
    return float(np.linalg.norm(got[finite] - wanted)) / scale
