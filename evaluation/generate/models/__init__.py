"""Architectures with random weights: few layers, but wide enough for compilers to fuse as they do in use."""

from __future__ import annotations

from collections.abc import Callable

import torch

from evaluation.generate.models import convnets, detectors, encoders, library
from evaluation.generate.models.example import Example

MODELS = {**detectors.MODELS, **convnets.MODELS, **encoders.MODELS, **library.MODELS}


def build(make: Callable[[], Example]) -> Example:
    torch.manual_seed(0)
    example = make()
    randomize(example.model.eval())
    return example


def randomize(model: torch.nn.Module) -> None:
    """Make weights look trained: default zeros and ones would be merged or optimised away."""
    for name, tensor in model.state_dict().items():
        if not tensor.is_floating_point():
            continue
        if tensor.ndim > 1:
            tensor.normal_(0, tensor[0].numel() ** -0.5)
        elif name.endswith(("bias", "running_mean")):
            tensor.normal_(0, 0.2)
        else:
            tensor.uniform_(0.7, 1.3)
