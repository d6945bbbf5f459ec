"""Inputs and outputs on their way: to another process as .npz files without a pickle, or to a buffer."""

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


def raw_type(dtype: str) -> np.dtype[Any]:
    """What holds the bytes of such elements. NumPy has no bfloat16."""
    return np.dtype("uint16" if dtype == "bfloat16" else dtype)


def to_raw(value: NDArray[Any], dtype: str) -> NDArray[Any]:
    """The values as a buffer of `dtype` holds them, in row-major order."""
    if dtype == "bfloat16":  # the upper half of a float32, rounded to the nearest even
        bits = value.astype(np.float32).view(np.uint32).astype(np.int64)
        value = np.where(np.isnan(value), 0x7FC0, (bits + 0x7FFF + (bits >> 16) % 2) >> 16)
    return np.array(value, raw_type(dtype), order="C")


def from_raw(raw: NDArray[Any], dtype: str) -> NDArray[Any]:
    return np.array(raw.astype(np.uint32) << 16, np.uint32).view(np.float32) if dtype == "bfloat16" else raw
