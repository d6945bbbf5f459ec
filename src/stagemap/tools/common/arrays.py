"""Inputs and outputs on their way between processes, as .npz files that hold no pickle."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def to_array(value: Any) -> NDArray[Any]:
    """A copy of an array, a tensor on any device, or lists. Floats that NumPy lacks become float32."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if value.is_floating_point() and str(value.dtype) not in ("torch.float16", "torch.float64"):
            value = value.float()
        value = value.resolve_conj().numpy()
    return np.array(value)


def to_numpy(value: Any) -> NDArray[Any]:
    """A copy that can be saved without a pickle."""
    array = to_array(np.nan if value is None else value)
    return array.astype(str) if array.dtype == object else array


def save(path: Path, named: Mapping[str, NDArray[Any]]) -> None:
    # np.savez takes the names as keywords, so it cannot save an input called "file".
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in named.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(path: Path) -> dict[str, NDArray[Any]]:
    with np.load(path, allow_pickle=False) as archive:
        return {name: archive[name] for name in archive.files}
