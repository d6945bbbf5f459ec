"""A model together with the inputs that it takes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch

Inputs = Callable[[int], dict[str, torch.Tensor]]


@dataclass(frozen=True)
class Example:
    model: torch.nn.Module
    inputs: Inputs  # from the number of a probe to random inputs by name
    dynamic_axes: tuple[int, ...] = ()


def floats(*shape: int, name: str = "images") -> Inputs:
    return lambda probe: {name: torch.randn(*shape)}


def tokens(batch: int, length: int, dynamic: bool = False) -> Inputs:
    def inputs(probe: int) -> dict[str, torch.Tensor]:
        shape = (batch + probe, length + 2 * probe) if dynamic else (batch, length)
        mask = torch.ones(shape, dtype=torch.long)
        mask[0, -3 - probe :] = 0
        return {"input_ids": torch.randint(2, 128, shape), "attention_mask": mask}

    return inputs
