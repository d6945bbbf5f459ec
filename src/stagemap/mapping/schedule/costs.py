"""What each choice in a replay costs. The unit is roughly the logarithm of how surprising it is."""

from __future__ import annotations

from typing import NamedTuple

from stagemap.ir import ops
from stagemap.mapping.dataflow.primitives import Primitives
from stagemap.mapping.schedule.tasks import INPUT, RESCALE

# For giving a task to a step.
DISCONNECTED = 1.2  # it has nothing to do with the step's other tasks
OUT_OF_TURN = 0.4  # at most: the tool would rather have run other tasks first
OUT_OF_ORDER = 0.3  # the step lists it after one that needs it
COMMUTED = 0.4  # it runs after a view or a quantiser of its result, which comes to the same
MOVED_LATE = 1.5  # it is a view or a quantiser, and runs after a step that needed it
TOO_LATE = 3.0  # it computes, and runs after a step that needed it
OPTIONAL = 0.2
OTHER_SHAPE = 1.5
OTHER_MODULE = 2.0

# For a task that must have run, though no step lists it.
_UNSPELT = {
    **dict.fromkeys((INPUT, RESCALE, "identity", "dequantize"), 0.0),
    **dict.fromkeys(("reshape", "slice", "expand", "cast"), 0.1),
    **dict.fromkeys(("bias", "affine", "transpose"), 0.3),
    **dict.fromkeys(ops.HEAVY, 5.0),
    "quantize": 0.6,
    "light": 0.7,
}
# For a primitive of a step that no task accounts for.
_UNEXPLAINED = {
    **dict.fromkeys(("identity", "cast", "dequantize"), 0.05),
    "reshape": 0.2,
    **dict.fromkeys(("transpose", "slice", "expand"), 0.6),
    **dict.fromkeys(ops.HEAVY, 5.0),
    "merged": 0.8,  # one product may be run as several
    "alone": 0.8,  # at least, if the step lists nothing else
    "light": 1.2,
}


class Reading(NamedTuple):
    """One way to read the next primitives of a step: as a task of this primitive."""

    length: int
    primitive: str
    cost: float = 0.0


# How kernels spell a task, where that is not its own primitive.
_SPELLINGS: dict[Primitives, list[tuple[str, float]]] = {
    ("add",): [("bias", 0.0), ("affine", 0.5)],
    ("bias",): [("add", 0.1)],
    ("slice",): [("gather", 0.3)],
    ("maxpool",): [("sum", 1.0)],  # a name may say only that it pools
    ("conv",): [("matmul", 1.5)],  # a 1x1 convolution and a product are run as each other
    ("matmul",): [("conv", 1.5)],
    ("mul", "sum"): [("matmul", 0.5)],
    ("mul", "add"): [("affine", 0.0)],
    ("cast", "mul"): [("dequantize", 0.1)],
    ("clip", "clip"): [("clip", 0.0)],
    ("clip", "clip", "round", "cast"): [("quantize", 0.0)],
    ("mul", "add", "clip", "clip"): [("hardsigmoid", 0.0)],
}


def unspelt(primitive: str) -> float:
    return _UNSPELT.get(primitive, _UNSPELT["light"])


def unexplained(listed: Primitives, position: int) -> float:
    kind = "merged" if is_merged(listed, position) else listed[position]
    cost = _UNEXPLAINED.get(kind, _UNEXPLAINED["light"])
    return max(cost, _UNEXPLAINED["alone"]) if len(listed) == 1 else cost


def is_merged(listed: Primitives, position: int) -> bool:
    """Whether this is one more product beside the one before, rather than behind it."""
    return position > 0 and listed[position] in ops.HEAVY and listed[position - 1] == listed[position]


def readings(listed: Primitives, position: int) -> list[Reading]:
    found = [] if listed[position] == "identity" else [Reading(1, listed[position])]
    for length in (1, 2, 4):
        spelt = listed[position : position + length]
        found += [Reading(length, *meaning) for meaning in _SPELLINGS.get(spelt, ()) if len(spelt) == length]
    # A kernel scales its integer operands before it does anything else.
    if listed[position] == "mul" and set(listed[:position]) <= {"mul", "transpose"}:
        found.append(Reading(1, RESCALE, -0.2))
    if listed == ("mul", "add") and position == 0:
        found.append(Reading(2, RESCALE, -0.5))
    return found
