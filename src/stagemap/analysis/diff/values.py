"""What differs between two weights. This is the one place that reads them whole."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from stagemap.analysis.diff.entry import dtype_change, shape_change
from stagemap.ir.graph import Graph, Tensor
from stagemap.tools.common.weights import read_weight

if TYPE_CHECKING:
    from numpy.typing import NDArray

NOT_COMPARED = "values not compared"
_CHUNK = 1 << 22
_ROUNDING = {"bfloat16": 2.0**-8, "float16": 2.0**-11, "float32": 2.0**-24, "float64": 0.0}
_FAMILIES = (set(_ROUNDING), {"int64", "int32", "bool"})  # a cast within one keeps the numbers' meaning


def weight_changes(a: Graph, x: Tensor, b: Graph, y: Tensor) -> tuple[list[str], bool]:
    """The changes, and whether the values could be compared."""
    changes = dtype_change(x, y)
    # Each format stores a matrix or a bias the way that its operators want it.
    respelt = a.format != b.format
    if x.shape is not None and y.shape is not None and x.shape != y.shape:
        if sizes(x) != sizes(y):
            return [*changes, shape_change(x.shape, y.shape)], True
        if not respelt:
            changes.append(shape_change(x.shape, y.shape))
    recast = x.dtype and y.dtype and x.dtype != y.dtype
    if recast and not any({x.dtype, y.dtype} <= family for family in _FAMILIES):
        return changes, False  # quantised: the numbers mean something else
    first, second = _content(a, x), _content(b, y)
    if first is None or second is None:
        differ = bool(x.fingerprint and y.fingerprint and x.fingerprint != y.fingerprint)
        return changes + ["values differ"] * differ, differ
    rounding = max(_ROUNDING.get(tensor.dtype or "", 0.0) for tensor in (x, y)) if x.dtype != y.dtype else 0.0
    return changes + _value_changes(first, second, rounding, respelt), True


def sizes(tensor: Tensor) -> tuple[str, ...] | None:
    """The shape, whatever the order of the axes and those of size 1."""
    return None if tensor.shape is None else tuple(sorted(str(dim) for dim in tensor.shape if dim != 1))


def _content(graph: Graph, tensor: Tensor) -> NDArray[Any] | None:
    import numpy as np

    array = read_weight(graph, tensor.name)
    if array is None and tensor.value is not None and tensor.shape is not None:
        with suppress(TypeError, ValueError):  # a log or a bundle may give a shape that is not the value's
            return np.array(tensor.value).reshape(tensor.shape)  # type: ignore[arg-type]
    return array


def _value_changes(first: NDArray[Any], second: NDArray[Any], rounding: float, respelt: bool) -> list[str]:
    first, second = first.squeeze(), second.squeeze()
    layouts = [second, second.T] if second.ndim == 2 else [second]
    errors = [
        (*_error(first, layout, rounding), i)
        for i, layout in enumerate(layouts)
        if layout.shape == first.shape
    ]
    if not errors:
        return ["values laid out differently"]
    count, largest, transposed = min(errors)
    changes = ["transposed"] if transposed and not respelt and first.shape == second.shape else []
    if count and first.size == 1:
        return [f"value: {first.item():.7g} -> {second.item():.7g}"]
    if count:
        changes.append(f"values: {count:,} of {first.size:,} differ, by at most {largest:.3g}")
    return changes


def _error(first: NDArray[Any], second: NDArray[Any], rounding: float) -> tuple[int, float]:
    """How many elements differ by more than a cast explains, and the largest difference among them."""
    import numpy as np

    count, largest = 0, 0.0
    xs, ys = first.ravel(), second.ravel()
    for start in range(0, xs.size, _CHUNK):
        x, y = xs[start : start + _CHUNK], ys[start : start + _CHUNK]
        with np.errstate(all="ignore"):
            unequal = (x != y) & ((x == x) | (y == y))  # NaN equals itself here
            x, y = x[unequal].astype(np.float64), y[unequal].astype(np.float64)
            gaps = np.abs(x - y)
            if rounding:  # float16 has no fine steps near zero
                gaps = gaps[~(gaps <= rounding * np.maximum(np.abs(x), 2.0**-12))]
        count += gaps.size
        largest = max(largest, float(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max(initial=0)))
    return count, largest
