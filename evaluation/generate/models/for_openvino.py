"""Small models with the operators that OpenVINO rewrites, and that the exported cases lack."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class Segmenter(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3)
        self.norm = nn.GroupNorm(2, 8)
        self.depthwise = nn.Conv2d(8, 8, 3, stride=2, padding=1, groups=8)
        self.gate = nn.Conv2d(8, 8, 1)
        self.instance = nn.InstanceNorm2d(8, affine=True)
        self.up = nn.ConvTranspose2d(8, 4, 2, stride=2)
        self.head = nn.Conv2d(20, 8, 1)

    def forward(self, image: Tensor) -> Tensor:
        x = functional.pad(image, (1, 1, 1, 1), mode="reflect")
        skip = functional.silu(self.norm(self.stem(x)))
        x = functional.hardswish(self.depthwise(skip))
        x = x * self.gate(x.mean((2, 3), keepdim=True)).sigmoid()
        x = self.instance(x)
        wide = functional.interpolate(x, scale_factor=2.0, mode="bilinear")
        x = torch.cat([functional.mish(self.up(x)), wide, skip], 1)
        x = functional.pixel_shuffle(self.head(x), 2)
        return x.log_softmax(1)


class Tagger(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv1d(8, 16, 3, padding=1)
        self.lstm = nn.LSTM(16, 16, batch_first=True)
        self.norm = nn.RMSNorm(16)
        self.qkv = nn.Linear(16, 48)
        self.out = nn.Linear(16, 12)

    def forward(self, audio: Tensor) -> tuple[Tensor, Tensor]:
        x = functional.gelu(self.conv(audio), approximate="tanh").transpose(1, 2)
        x = self.norm(self.lstm(x)[0])
        q, k, v = self.qkv(x).chunk(3, -1)
        weights = torch.einsum("bqc,bkc->bqk", q, k).softmax(-1)
        x = functional.normalize(weights @ v, dim=-1).cumsum(1)
        a, b = self.out(x).split(6, -1)
        scores = torch.where(a > 0, a, b.exp()) / (1 + x.var(-1, keepdim=True))
        return scores.topk(2).values, scores.argmax(-1)


def models() -> dict[str, tuple[Any, Tensor]]:
    torch.manual_seed(0)
    made: dict[str, tuple[Any, Tensor]] = {
        "segmenter": (Segmenter(), torch.randn(1, 3, 64, 64)),
        "tagger": (Tagger(), torch.randn(2, 8, 48)),
    }
    for model, _ in made.values():
        for parameter in model.eval().parameters():
            nn.init.normal_(parameter, std=0.3)  # so that no scale is one, and no bias zero
    return made
