"""A GPU through CUDA's driver, which every machine with one has. Running an engine needs no more."""

from __future__ import annotations

import ctypes
import sys
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache
from typing import Any

from numpy.typing import NDArray

from stagemap.errors import StagemapError

# The parameters of each function, as in cuda.h. scripts/tensorrt_names.py checks them.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuGetErrorString": (c_int, POINTER(c_char_p)),
    "cuDeviceGetCount": (POINTER(c_int),),
    "cuDeviceGet": (POINTER(c_int), c_int),
    "cuDeviceGetName": (c_char_p, c_int, c_int),
    "cuDevicePrimaryCtxRetain": (POINTER(c_void_p), c_int),
    "cuCtxSetCurrent": (c_void_p,),
    "cuCtxSynchronize": (),
    "cuStreamCreate": (POINTER(c_void_p), c_uint),
    "cuStreamSynchronize": (c_void_p,),
    "cuMemAlloc_v2": (POINTER(c_uint64), c_size_t),
    "cuMemFree_v2": (c_uint64,),
    "cuMemcpyHtoD_v2": (c_uint64, c_void_p, c_size_t),
    "cuMemcpyDtoH_v2": (c_void_p, c_uint64, c_size_t),
}


def index_of(device: str) -> int:
    """1 for "cuda:1". For any other kind of device, the first GPU."""
    kind, _, index = device.partition(":")
    return int(index) if kind == "cuda" and index else 0


def count() -> int:
    found = c_int()
    _call("cuDeviceGetCount", byref(found))
    return found.value


def name(index: int) -> str:
    text = ctypes.create_string_buffer(256)
    _call("cuDeviceGetName", text, len(text), _device(index))
    return text.value.decode(errors="replace")


class Gpu:
    """Becomes the GPU that this thread's libraries use. Only a child makes one, since little is freed."""

    def __init__(self, index: int) -> None:
        self.name = name(index)
        context, stream = c_void_p(), c_void_p()
        _call("cuDevicePrimaryCtxRetain", byref(context), _device(index))
        _call("cuCtxSetCurrent", context)
        _call("cuStreamCreate", byref(stream), 0)  # with no flag, it waits for the copies below
        self.stream = stream.value or 0

    def allocate(self, size: int) -> int:
        address = c_uint64()
        _call("cuMemAlloc_v2", byref(address), max(size, 1))  # an empty tensor needs an address too
        return address.value

    def free(self, address: int) -> None:
        _call("cuMemFree_v2", address)

    def upload(self, array: NDArray[Any]) -> int:
        address = self.allocate(array.nbytes)
        if array.nbytes:
            _call("cuMemcpyHtoD_v2", address, array.ctypes.data, array.nbytes)
        return address

    def download(self, address: int, into: NDArray[Any]) -> None:
        """Once all the GPU's work is done."""
        _call("cuCtxSynchronize")
        if into.nbytes:
            _call("cuMemcpyDtoH_v2", into.ctypes.data, address, into.nbytes)

    def wait(self) -> None:
        _call("cuStreamSynchronize", self.stream)


def _device(index: int) -> c_int:
    if not 0 <= index < count():
        raise StagemapError(
            f"There is no cuda:{index}: CUDA counts {count()}. Give another device, "
            "or check CUDA_VISIBLE_DEVICES."
        )
    device = c_int()
    _call("cuDeviceGet", byref(device), index)
    return device


@cache
def _driver() -> Any:
    library = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
    try:
        driver = ctypes.CDLL(library)
    except OSError as error:
        raise StagemapError(
            f"NVIDIA's driver ({library}) is not installed, so there is no GPU to run on. Install it, or in "
            "a container pass the GPU in."
        ) from error
    for function, parameters in PROTOTYPES.items():
        getattr(driver, function).argtypes = parameters
    _check(driver, "cuInit", driver.cuInit(0))
    return driver


def _call(function: str, *arguments: Any) -> None:
    driver = _driver()
    _check(driver, function, getattr(driver, function)(*arguments))


def _check(driver: Any, function: str, status: int) -> None:
    if status:
        text = c_char_p()
        driver.cuGetErrorString(status, byref(text))
        cause = (text.value or b"unknown error").decode(errors="replace")
        raise StagemapError(f"CUDA failed in {function}: {cause}. See whether nvidia-smi shows a free GPU.")
