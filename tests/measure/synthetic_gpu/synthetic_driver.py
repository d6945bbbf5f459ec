"""Stands in for CUDA's driver: two synthetic GPUs, whose memory the host cannot address.

Work that is launched is done only when something waits for it. Each event of note is a line in the file
$GPU_EVENTS.
"""

import ctypes
import json
import os

NAMES = ("Synthetic GPU", "Second synthetic GPU")
STREAM = 77
memory, queue = {}, []
current = None
_ERRORS = {2: b"out of memory", 201: b"invalid device context"}


def note(event, **more):
    with open(os.environ["GPU_EVENTS"], "a") as events:
        print(json.dumps({"event": event, "pid": os.getpid(), **more}), file=events)


def _set(reference, value):
    reference._obj.value = value


def _set_current(context):
    global current
    current = context.value - 100


def _wait(*_):
    while queue:
        queue.pop(0)()


def _allocate(reference, size):
    if current is None or os.environ.get("GPU_FAULT") == "full":
        return 201 if current is None else 2
    _set(reference, address := max(memory, default=0) + (1 << 40))
    memory[address] = bytearray(size)
    return None


def _upload(address, source, size):
    note("upload", size=size)
    memoryview(memory[address])[:size] = ctypes.string_at(source, size)


def _download(target, address, size):
    note("download", size=size)
    assert size <= len(memory[address])
    ctypes.memmove(target, bytes(memory[address]), size)


def _free(address):
    del memory[address]


class _Function:
    """It takes only what ctypes would pass for its `argtypes`."""

    def __init__(self, body):
        self.body = body

    def __call__(self, *arguments):
        for kind, argument in zip(self.argtypes, arguments, strict=True):
            kind.from_param(argument)
        return self.body(*arguments) or 0


class Driver:
    cuInit = _Function(lambda flags: None)
    cuGetErrorString = _Function(lambda status, text: _set(text, _ERRORS[status]))
    cuDeviceGetCount = _Function(lambda count: _set(count, int(os.environ.get("GPU_COUNT", len(NAMES)))))
    cuDeviceGet = _Function(_set)
    cuDeviceGetName = _Function(lambda text, size, gpu: setattr(text, "value", NAMES[gpu.value].encode()))
    cuDevicePrimaryCtxRetain = _Function(lambda context, gpu: _set(context, 100 + gpu.value))
    cuCtxSetCurrent = _Function(_set_current)
    cuCtxSynchronize = _Function(_wait)
    cuStreamCreate = _Function(lambda stream, flags: _set(stream, STREAM))
    cuStreamSynchronize = _Function(_wait)
    cuMemAlloc_v2 = _Function(_allocate)
    cuMemFree_v2 = _Function(_free)
    cuMemcpyHtoD_v2 = _Function(_upload)
    cuMemcpyDtoH_v2 = _Function(_download)


def install():
    load = ctypes.CDLL

    class Loader(load):
        def __new__(cls, name, *args, **kwargs):
            return Driver() if name in ("libcuda.so.1", "nvcuda.dll") else load(name, *args, **kwargs)

    ctypes.CDLL = Loader
