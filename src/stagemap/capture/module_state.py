"""Borrowing the user's model: whatever running or tracing it changes is put back."""

from __future__ import annotations

import copy
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def borrowed(model: Any) -> Iterator[None]:
    """Inside, the model is in eval mode without gradients. Afterwards it and the random state are as before.

    A forward may set attributes, add to lists and write to buffers. It is not expected to write to its
    parameters, which are too large to copy.
    """
    import torch

    attributes = [vars(module) for module in model.modules()]
    held = [value for values in attributes for value in values.values()]
    containers = [*attributes, *(value for value in held if type(value) in (dict, OrderedDict, list, set))]
    contents = [copy.copy(container) for container in containers]
    tensors = [*model.buffers(), *(value for value in held if type(value) is torch.Tensor)]
    tensors = [tensor for tensor in tensors if not tensor.is_inference()]  # those cannot be written to here
    # Weights that were made in inference mode can be traced only there.
    with torch.inference_mode(any(weight.is_inference() for weight in model.parameters())), torch.no_grad():
        values = [(tensor._version, tensor.clone()) for tensor in tensors]
        try:
            with random_state_kept():
                model.eval()
                yield
        finally:
            for container, content in zip(containers, contents, strict=True):
                _restore(container, content)
            for tensor, (version, value) in zip(tensors, values, strict=True):
                if tensor._version != version:
                    tensor.resize_as_(value).copy_(value)


def _restore(container: Any, content: Any) -> None:
    if isinstance(container, list):
        container[:] = content
        return
    for added in [key for key in container if key not in content]:
        container.discard(added) if isinstance(container, set) else container.pop(added)
    container.update(content)


def random_state_kept() -> Any:
    import torch

    # Naming a GPU that is not in use would start it.
    return torch.random.fork_rng(range(torch.cuda.device_count()) if torch.cuda.is_initialized() else [])
