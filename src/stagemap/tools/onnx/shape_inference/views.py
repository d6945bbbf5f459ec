"""Result shapes of the operators that select, rearrange or create elements."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from stagemap.ir.graph import Dim, Shape
from stagemap.tools.onnx.shape_inference.step import Operation, Rule, broadcast, product, register, total

RULES: dict[str, Rule] = {}
rule = partial(register, RULES)
_TO_THE_END = 2**31 - 1


@rule("Reshape")
def _reshape(o: Operation) -> Shape:
    source, wanted = o.tensors[o.step.operands[0]].shape, list(o.setting("shape", 1) or ())
    for axis, size in enumerate(wanted):
        if size == 0 and not o.get("allowzero"):
            wanted[axis] = source and source[axis]
    free = [axis for axis, size in enumerate(wanted) if size in (-1, None)]
    if len(free) == 1 and source is not None:
        wanted[free[0]] = product(source, over=wanted[: free[0]] + wanted[free[0] + 1 :])
    return tuple(wanted)


@rule("Flatten")
def _flatten(o: Operation) -> Shape:
    axis = o.get("axis", 1)
    return product(o.shape()[:axis]), product(o.shape()[axis:])


@rule("Squeeze")
def _squeeze(o: Operation) -> Shape | None:
    shape, axes = o.shape(), o.setting("axes", 1)
    if axes is None:
        return tuple(dim for dim in shape if dim != 1) if all(isinstance(dim, int) for dim in shape) else None
    dropped = {axis % len(shape) for axis in axes}
    return tuple(dim for axis, dim in enumerate(shape) if axis not in dropped)


@rule("Unsqueeze")
def _unsqueeze(o: Operation) -> Shape:
    shape, axes = list(o.shape()), o.setting("axes", 1) or ()
    for axis in sorted([axis % (len(shape) + len(axes)) for axis in axes]):
        shape.insert(axis, 1)
    return tuple(shape)


@rule("Transpose")
def _transpose(o: Operation) -> Shape:
    shape = o.shape()
    return tuple(shape[axis] for axis in o.get("perm")) if o.get("perm") else shape[::-1]


@rule("Concat")
def _concat(o: Operation) -> Shape:
    columns = list(zip(*o.shapes(), strict=True))
    shape = [min(dims, key=lambda dim: (not isinstance(dim, int), dim is None)) for dims in columns]
    shape[o.get("axis")] = total(columns[o.get("axis")])
    return tuple(shape)


@rule("Split")
def _split(o: Operation) -> list[Shape]:
    shape, count = o.shape(), len(o.step.results)
    axis = o.get("axis", 0) % len(shape)
    sizes, whole = o.setting("split", 1), shape[axis]
    if not sizes and isinstance(whole, int):
        part = -(-whole // count)
        sizes = (*[part] * (count - 1), whole - part * (count - 1))
    return [
        (*shape[:axis], size, *shape[axis + 1 :]) for size in sizes or [product([whole], [count])] * count
    ]


def slices(o: Operation) -> list[tuple[Any, ...]]:
    """Axis, start, end and step of each axis that a Slice cuts."""
    starts, ends = o.setting("starts", 1) or (), o.setting("ends", 2) or ()
    axes, steps = o.setting("axes", 3) or range(len(starts)), o.setting("steps", 4) or [1] * len(starts)
    return list(zip(axes, starts, ends, steps, strict=True))


@rule("Slice")
def _slice(o: Operation) -> Shape:
    shape = list(o.shape())
    for axis, start, end, step in slices(o):
        size = shape[axis]
        if all(isinstance(value, int) for value in (size, start, end, step)):
            shape[axis] = len(range(size)[start:end:step])
        elif (start, step) != (0, 1) or not (end == size or (isinstance(end, int) and end >= _TO_THE_END)):
            # A table cut to the input's length: the model cannot work unless the table is long enough.
            shape[axis] = end if (start, step) == (0, 1) and isinstance(end, str) else None
    return tuple(shape)


@rule("Gather")
def _gather(o: Operation) -> Shape:
    data = o.shape()
    axis = o.get("axis", 0) % len(data)
    return *data[:axis], *o.shape(1), *data[axis + 1 :]


@rule("GatherElements")
def _gather_elements(o: Operation) -> Shape:
    return o.shape(1)


@rule("GatherND")
def _gather_nd(o: Operation) -> Shape:
    *outer, depth = o.shape(1)
    return *outer, *o.shape()[o.get("batch_dims", 0) + depth :]


@rule("Expand")
def _expand(o: Operation) -> Shape:
    return broadcast([o.shape(), o.values(1)])


@rule("Tile")
def _tile(o: Operation) -> Shape:
    return tuple(product(pair) for pair in zip(o.shape(), o.values(1), strict=True))


@rule("Pad")
def _pad(o: Operation) -> Shape:
    shape, pads = list(o.shape()), o.setting("pads", 1) or ()
    axes = o.setting("axes", 3) or range(len(shape))
    for i, axis in enumerate(axes):
        shape[axis] = total([shape[axis], pads[i], pads[i + len(axes)]])
    return tuple(shape)


@rule("DepthToSpace SpaceToDepth")
def _shuffle(o: Operation) -> Shape:
    (batch, channels, *sizes), block = o.shape(), o.get("blocksize")
    if o.step.node.op == "DepthToSpace":
        return batch, product([channels], [block, block]), *(product([size, block]) for size in sizes)
    return batch, product([channels, block, block]), *(product([size], [block]) for size in sizes)


@rule("Shape")
def _shape(o: Operation) -> Shape:
    return (len(o.shape()[o.get("start") : o.get("end")]),)


@rule("Size")
def _size(o: Operation) -> Shape:
    return ()


@rule("ConstantOfShape")
def _constant_of_shape(o: Operation) -> Shape:
    return o.values()


@rule("Range")
def _range(o: Operation) -> tuple[Dim]:
    start, limit, step = (o.values(position)[0] for position in range(3))
    if all(isinstance(value, int | float) for value in (start, limit, step)):
        return (max(0, math.ceil((limit - start) / step)),)
    return (limit if (start, step) == (0, 1) else None,)


@rule("NonZero")
def _non_zero(o: Operation) -> Shape:
    return len(o.shape()), None


@rule("OneHot")
def _one_hot(o: Operation) -> Shape:
    shape, depth = list(o.shape()), o.values(1)[0]
    shape.insert(o.get("axis", -1) % (len(shape) + 1), int(depth) if isinstance(depth, float) else depth)
    return tuple(shape)
