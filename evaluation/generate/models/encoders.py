"""Encoders written out in the way that ONNX Runtime's transformer optimiser recognises."""

# mypy: allow-subclassing-any
from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from evaluation.generate.models.example import Example, tokens

WIDTH, HEADS = 256, 4


class SelfAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH) for _ in range(3))

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        def heads(projected: Tensor) -> Tensor:
            return projected.view(*x.shape[:2], HEADS, WIDTH // HEADS).permute(0, 2, 1, 3)

        query = heads(self.query(x))
        key = heads(self.key(x))
        value = heads(self.value(x))
        scores = query @ key.transpose(-1, -2) / (WIDTH // HEADS) ** 0.5
        context = (scores if mask is None else scores + mask).softmax(-1) @ value
        return context.permute(0, 2, 1, 3).reshape(*x.shape[:2], WIDTH)


class Block(nn.Module):
    def __init__(self, norm_first: bool) -> None:
        super().__init__()
        self.attention, self.project, self.norm_first = SelfAttention(), nn.Linear(WIDTH, WIDTH), norm_first
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        if self.norm_first:
            x = self.norm1(x)
            x = self.project(self.attention(x, mask)) + x
            return self.down(F.gelu(self.up(self.norm2(x)), approximate="tanh")) + x
        x = self.norm1(self.project(self.attention(x, mask)) + x)
        return self.norm2(self.down(F.gelu(self.up(x))) + x)


class Encoder(nn.Module):
    def __init__(self, depth: int, norm_first: bool) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(512, WIDTH), nn.Embedding(128, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)
        self.blocks = nn.ModuleList(Block(norm_first) for _ in range(depth))

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        x = self.norm(self.words(input_ids) + self.positions(torch.arange(input_ids.shape[1])[None]))
        mask = None if attention_mask is None else (1.0 - attention_mask[:, None, None].float()) * -10000.0
        for block in self.blocks:
            x = block(x, mask)
        return x


def unmasked(probe: int) -> dict[str, Tensor]:
    """The optimiser fuses the attention of a dynamo export only where it has no mask."""
    return {"input_ids": torch.randint(2, 128, (2, 32))}


MODELS: dict[str, Callable[[], Example]] = {
    "bert-plain": lambda: Example(Encoder(2, norm_first=False), tokens(1, 64)),
    "encoder-plain": lambda: Example(Encoder(3, norm_first=True), unmasked),
    "bert-unmasked": lambda: Example(Encoder(2, norm_first=False), unmasked),
}
