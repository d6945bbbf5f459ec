"""What each choice in a replay costs. The unit is roughly the logarithm of how surprising it is."""

from __future__ import annotations

from typing import NamedTuple

from stagemap.ir import ops
from stagemap.mapping.dataflow.primitives import Primitives
from stagemap.mapping.schedule.tasks import INPUT, RESCALE

DISCONNECTED = 0.8  # a step performs a task that has nothing to do with its others
OUT_OF_ORDER = 0.15  # within a step, a task is listed after one that needs it
TOO_LATE = 3.0  # a task runs after a step that needed it
COMMUTED = 0.9  # the same, for one that gives the same result after a quantiser or a view as before
NOT_URGENT = 0.25  # at most: no seeded step needs the task soon
NOT_FRESH = 0.1  # the step before did not make its operand
OTHER_SHAPE = 1.5
OTHER_MODULE = 2.0

_COMMUTES = ops.VIEWS | ops.QUANTIZING | {"maxpool", "concat", "resize", "pad", "select", "clip"}
_NEVER_MISSED = frozenset({INPUT, RESCALE, "identity", "dequantize"})


class Reading(NamedTuple):
    """One way to read the next primitives of a step: as a task of this primitive."""

    length: int
    primitive: str
    cost: float = 0.0


def unspelt(primitive: str) -> float:
    """For a task that must have run, though no step lists it."""
    if primitive in _NEVER_MISSED:
        return 0.0
    if primitive in ops.HEAVY:
        return 5.0
    if primitive in ops.VIEWS:
        return 0.3 if primitive == "transpose" else 0.1
    return {"bias": 0.2, "affine": 0.2, "quantize": 0.6}.get(primitive, 1.0)


def unexplained(listed: Primitives, position: int) -> float:
    """For a primitive of a step that no task accounts for."""
    primitive = listed[position]
    if primitive in ops.HEAVY:
        return 0.8 if is_merged(listed, position) else 5.0  # one product may be run as several
    if primitive in ("identity", "cast", "dequantize"):
        return 0.05
    if primitive in ops.VIEWS:
        return 0.3 if primitive == "reshape" else 0.6
    return 1.5


def too_late(primitive: str) -> float:
    return COMMUTED if primitive in _COMMUTES else TOO_LATE + unspelt(primitive)


def is_merged(listed: Primitives, position: int) -> bool:
    """Whether this is one more product beside the one before, rather than behind it."""
    return position > 0 and listed[position] in ops.HEAVY and listed[position - 1] == listed[position]


def readings(listed: Primitives, position: int) -> list[Reading]:
    primitive, pair = listed[position], listed[position : position + 2]
    found = [] if primitive == "identity" else [Reading(1, primitive)]
    if primitive == "add":
        found += [Reading(1, "bias", 0.1), Reading(1, "affine", 0.5)]
    elif primitive == "bias":
        found.append(Reading(1, "add", 0.1))
    elif primitive in ("mul", "dequantize"):
        found.append(Reading(1, RESCALE, 0.3))
    elif primitive == "slice":
        found.append(Reading(1, "gather", 0.3))
    elif primitive in ops.HEAVY:  # a 1x1 convolution and a product are run as each other
        found.append(Reading(1, "conv" if primitive == "matmul" else "matmul", 1.5))
    if pair == ("mul", "sum"):
        found.append(Reading(2, "matmul", 0.5))
    elif pair == ("mul", "add"):
        found.append(Reading(2, "affine"))
        if len(listed) == 2:
            found.append(Reading(2, RESCALE, 0.2))
    return found
