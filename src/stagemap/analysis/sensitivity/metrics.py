"""How far a model's outputs are from those of the float model."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stagemap.errors import StagemapError
from stagemap.tools.common.running import Array

# Of the float model's output and the changed one. For a model with several outputs, each is a tuple.
Metric = Callable[[Any, Any], Any]


def relative_error(reference: Sequence[Any], outputs: Sequence[Any]) -> float:
    """The mean over the outputs, so that a large one does not drown the others."""
    return sum(map(_distance, reference, outputs)) / len(reference)


def by_user(metric: Metric, reference: Sequence[Any], outputs: Sequence[Any]) -> float:
    """The user's metric. It gets copies, since it may change what it is given."""
    given = [[np.copy(x) if isinstance(x, np.ndarray) else x for x in side] for side in (reference, outputs)]
    what = "two arrays" if len(reference) == 1 else f"two tuples of the model's {len(reference)} outputs"
    try:
        result = metric(*(side[0] if len(side) == 1 else tuple(side) for side in given))
        value = float(np.mean(np.asarray(result, np.float64))) if result is not None else None
    except Exception as error:
        raise StagemapError(
            f"metric= failed ({type(error).__name__}: {error}). It is called with {what}, the float model's "
            "first, and must return a number."
        ) from error
    if value is None:
        raise StagemapError("metric= returned None. It must return a number, larger for a worse output.")
    return math.inf if math.isnan(value) else value


def has_nan(output: Any) -> bool:
    return _is_float(output) and bool(np.isnan(output).any())


def is_void(output: Any) -> bool:
    """Whether it holds no number, and is not just a mask of minus infinity."""
    return _is_float(output) and not (np.isfinite(output).any() or np.isneginf(output).all())


def _is_float(output: Any) -> bool:
    return isinstance(output, np.ndarray) and output.dtype.kind == "f"


def _distance(reference: Any, output: Any) -> float:
    """For floats, the norm of the difference over the reference's. For others, the share that differs."""
    if isinstance(reference, list):  # a sequence, or scores by label
        if len(reference) != len(output):
            return 1.0
        return relative_error(reference, output) if reference else 0.0
    if isinstance(reference, dict):
        return _distance(np.array([*reference.values()]), np.array([*output.values()]))
    if reference.shape != output.shape:  # other detections, say
        return 1.0
    if reference.dtype.kind != "f":
        return float(np.mean(reference != output)) if reference.size else 0.0
    x: Array = reference.astype(np.float64).ravel()
    y: Array = output.astype(np.float64).ravel()
    if not np.isfinite(x).all():  # masked logits are minus infinity on both sides
        left_out = (np.isinf(x) & (x == y)) | np.isnan(x)
        x, y = x[~left_out], y[~left_out]
    with np.errstate(all="ignore"):
        gap = float(np.linalg.norm(x - y))
        ratio = gap and gap / float(np.linalg.norm(x) or np.linalg.norm(y))
    return ratio if math.isfinite(ratio) else math.inf
