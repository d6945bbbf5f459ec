"""Convolutional networks with skips, branches and gates."""

# mypy: allow-subclassing-any
from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from evaluation.generate.models.detectors import conv_relu
from evaluation.generate.models.example import Example, floats


def classifier(*blocks: nn.Module, width: int) -> Example:
    model = nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 100))
    return Example(model, floats(1, 3, 96, 96))


class NormBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.norm1, self.conv1 = nn.GroupNorm(32, inputs), nn.Conv2d(inputs, outputs, 3, padding=1)
        self.time = nn.Linear(128, outputs)
        self.norm2, self.conv2 = nn.GroupNorm(32, outputs), nn.Conv2d(outputs, outputs, 3, padding=1)
        self.skip = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        y = self.conv1(F.silu(self.norm1(x))) + self.time(F.silu(time))[:, :, None, None]
        return self.skip(x) + self.conv2(F.silu(self.norm2(y)))


class SpatialAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(32, width)
        self.q, self.k, self.v, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(x).flatten(2).transpose(1, 2)
        q, k, v = (each(y).unflatten(2, (-1, 64)).transpose(1, 2) for each in (self.q, self.k, self.v))
        y = self.out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + y.transpose(1, 2).reshape(x.shape)


class DiffusionUNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(32, 128), nn.SiLU(), nn.Linear(128, 128))
        self.conv_in, self.down = nn.Conv2d(4, 64, 3, padding=1), NormBlock(64, 64)
        self.reduce, self.middle = nn.Conv2d(64, 64, 3, 2, 1), NormBlock(64, 128)
        self.attention = SpatialAttention(128)
        self.up1, self.up2 = NormBlock(192, 64), NormBlock(128, 64)
        self.out = nn.Sequential(nn.GroupNorm(32, 64), nn.SiLU(), nn.Conv2d(64, 4, 3, padding=1))

    def forward(self, latent: Tensor, step: Tensor) -> Tensor:
        time, first = self.embed(torch.cat([step.sin(), step.cos()], 1)), self.conv_in(latent)
        second = self.down(first, time)
        x = F.interpolate(self.attention(self.middle(self.reduce(second), time)), scale_factor=2.0)
        x = self.up1(torch.cat([x, second], 1), time)
        return self.out(self.up2(torch.cat([x, first], 1), time))


def double_conv(inputs: int, outputs: int) -> nn.Module:
    first, second = nn.Conv2d(inputs, outputs, 3, padding=1), nn.Conv2d(outputs, outputs, 3, padding=1)
    return nn.Sequential(first, nn.GroupNorm(8, outputs), nn.LeakyReLU(0.1), second, nn.LeakyReLU(0.1))


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([double_conv(3, 32), double_conv(32, 64)])
        self.bottom = double_conv(64, 128)
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in (64, 32))
        self.up = nn.ModuleList(double_conv(2 * width, width) for width in (64, 32))
        self.out = nn.Conv2d(32, 4, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = F.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([skips.pop(), grow(x)], 1))
        return self.out(x).softmax(1)


class Branches(nn.ModuleList):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self], 1)


def inception(inputs: int) -> nn.Module:
    narrow = nn.Sequential(conv_relu(inputs, 48, 1), conv_relu(48, 64))
    deep = nn.Sequential(conv_relu(inputs, 16, 1), conv_relu(16, 32), conv_relu(32, 32))
    pooled = nn.Sequential(nn.AvgPool2d(3, 1, 1), conv_relu(inputs, 32, 1))
    return Branches([conv_relu(inputs, 64, 1), narrow, deep, pooled])


def inception_net() -> Example:
    stem = conv_relu(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)
    reduction = Branches([conv_relu(192, 64, 3, 2), nn.MaxPool2d(3, 2, 1)])
    return classifier(*stem, inception(64), inception(192), reduction, inception(256), width=192)


class DenseBlock(nn.ModuleList):
    def __init__(self, inputs: int) -> None:
        super().__init__(
            nn.Sequential(
                nn.BatchNorm2d(width), nn.ReLU(), conv_relu(width, 64, 1), nn.Conv2d(64, 32, 3, padding=1)
            )
            for width in range(inputs, inputs + 96, 32)
        )

    def forward(self, x: Tensor) -> Tensor:
        for layer in self:
            x = torch.cat([x, layer(x)], 1)
        return x


def dense_net() -> Example:
    stem = conv_relu(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)
    transition = nn.Sequential(nn.BatchNorm2d(160), nn.ReLU(), nn.Conv2d(160, 64, 1), nn.AvgPool2d(2))
    return classifier(*stem, DenseBlock(64), transition, DenseBlock(64), nn.BatchNorm2d(160), width=160)


def depthwise(width: int, stride: int) -> nn.Module:
    conv = nn.Conv2d(width, width, 3, stride, 1, groups=width, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(width))


class InvertedResidual(nn.Module):
    """With a squeeze-and-excitation gate, as in MobileNetV3."""

    def __init__(self, inputs: int, outputs: int, activation: type[nn.Module]) -> None:
        super().__init__()
        wide, self.residual = 4 * inputs, inputs == outputs
        self.expand = nn.Sequential(
            nn.Conv2d(inputs, wide, 1, bias=False), nn.BatchNorm2d(wide), activation()
        )
        self.spatial = nn.Sequential(depthwise(wide, 1 if self.residual else 2), activation())
        squeeze, excite = nn.Conv2d(wide, inputs, 1), nn.Conv2d(inputs, wide, 1)
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), squeeze, nn.ReLU(), excite, nn.Hardsigmoid())
        self.project = nn.Sequential(nn.Conv2d(wide, outputs, 1, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        y = self.spatial(self.expand(x))
        y = self.project(y * self.gate(y))
        return x + y if self.residual else y


def mobile_net() -> Example:
    plan = (16, 32, nn.ReLU6), (32, 32, nn.ReLU), (32, 64, nn.Hardswish), (64, 64, nn.Hardswish)
    return classifier(conv_relu(3, 16, 3, 2), *(InvertedResidual(*each) for each in plan), width=64)


class ShuffleUnit(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.branch = nn.Sequential(conv_relu(half, half, 1), depthwise(half, 1), conv_relu(half, half, 1))

    def forward(self, x: Tensor) -> Tensor:
        kept, changed = x.chunk(2, 1)
        return torch.cat([kept, self.branch(changed)], 1).unflatten(1, (2, -1)).transpose(1, 2).flatten(1, 2)


def shuffle_net() -> Example:
    reduction = Branches(nn.Sequential(depthwise(64, 2), conv_relu(64, 64, 1)) for _ in range(2))
    early, late = (nn.Sequential(ShuffleUnit(width), ShuffleUnit(width)) for width in (64, 128))
    return classifier(conv_relu(3, 64, 3, 2), nn.MaxPool2d(3, 2, 1), early, reduction, late, width=128)


MODELS: dict[str, Callable[[], Example]] = {
    "diffusion-unet": lambda: Example(
        DiffusionUNet(), lambda probe: {"latent": torch.randn(1, 4, 32, 32), "step": torch.randn(1, 16)}
    ),
    "unet": lambda: Example(UNet(), floats(1, 3, 64, 64)),
    "inception": inception_net,
    "densenet": dense_net,
    "mobilenet-se": mobile_net,
    "shufflenet": shuffle_net,
}
