"""The forms in which a user gives inputs and saved outputs. Importing these needs no NumPy."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, TypeAlias


class TensorLike(Protocol):
    """A NumPy array, or a torch tensor on any device."""

    @property
    def shape(self) -> tuple[int, ...]: ...


class DataReader(Protocol):
    """ONNX Runtime's `CalibrationDataReader`."""

    def get_next(self) -> Mapping[str, TensorLike] | None: ...


Named: TypeAlias = "Mapping[str, TensorLike | Named]"
File: TypeAlias = str | os.PathLike[str]
Sample: TypeAlias = "TensorLike | Named | Sequence[TensorLike | Named] | File"
Inputs: TypeAlias = "Sample | Iterable[Sample] | DataReader"
Saved: TypeAlias = "File | Named | Sequence[Named] | None"
Outputs: TypeAlias = "Saved | Sequence[Saved] | Mapping[str, Saved]"
