"""What one run of a stage yields."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass
class Values:
    tensors: dict[str, Array]
    # By a result's name: the values on the way to it, which its one operation does not show.
    steps: dict[str, list[Array]] = field(default_factory=dict)


def to_array(value: Any) -> Array:
    """A copy of an array, a torch tensor on any device, or nested lists."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        narrow = (
            value.is_floating_point()
            and "float16" not in str(value.dtype).split(".")
            and value.element_size() < 4
        )
        value = (value.float() if narrow else value).numpy()  # NumPy has no bfloat16 and no float8
    return np.array(value)
