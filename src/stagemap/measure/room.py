"""Room on the GPU for a child's copy of the model, while the caller's own lies there too."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from stagemap.errors import warn

_COPIES = 2  # of the weights. A runtime holds a second one while it converts them.


@contextmanager
def made_for(program: Any, device: str) -> Iterator[None]:
    """torch gives back the memory that it only keeps. If that is too little, the weights wait on the host."""
    if not torch.cuda.is_initialized():
        yield
        return
    gpu = torch.device(device if device.startswith("cuda:") else "cuda:0")
    torch.cuda.empty_cache()
    tensors = [
        each for each in (*program.state_dict.values(), *program.constants.values()) if _is_on(each, gpu)
    ]
    storages = {tensor.untyped_storage().data_ptr(): tensor.untyped_storage() for tensor in tensors}
    size = sum(storage.nbytes() for storage in storages.values())
    if not size or torch.cuda.mem_get_info(gpu)[0] >= _COPIES * size:
        yield
        return
    try:
        with ExitStack() as stack:
            for storage in (each for each in storages.values() if each.resizable()):
                # Emptying the memory itself keeps every view of it, and every tie between weights.
                stack.callback(_put_back, storage, _bytes(storage).to("cpu", copy=True), tensors)
                storage.resize_(0)
            torch.cuda.empty_cache()
            yield
    finally:
        if any(storage.data_ptr() != address for address, storage in storages.items()):
            warn(
                "The GPU has no room for the model twice, so its weights waited on the host. They are back, "
                "at other addresses: capture any CUDA graph of the model anew."
            )


def _is_on(value: Any, gpu: Any) -> bool:
    is_plain = type(value) in (torch.Tensor, torch.nn.Parameter) and value.layout == torch.strided
    return bool(is_plain and value.device == gpu)


def _bytes(storage: Any) -> Any:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def _put_back(storage: Any, saved: Any, tensors: list[Any]) -> None:
    try:
        storage.resize_(saved.numel())
    except torch.cuda.OutOfMemoryError:
        for tensor in (each for each in tensors if each.untyped_storage() is storage):
            view = tensor.storage_offset(), tensor.shape, tensor.stride()
            tensor.data = torch.empty(0, dtype=tensor.dtype).set_(saved.untyped_storage(), *view)
        warn("Another program took the GPU's memory, so some weights stay on the host. Move the model back.")
    else:
        _bytes(storage).copy_(saved)
