"""One-stage detectors: many splits, concatenations and sibling convolutions."""

# mypy: allow-subclassing-any
from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from evaluation.generate.models.example import Example, floats

SIZE = 128
STRIDES = (8, 16)
CLASSES = 16


class Conv(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        self.bn = nn.BatchNorm2d(outputs)
        self.act = nn.SiLU()

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.bn(self.conv(x)))


class Bottleneck(nn.Module):
    def __init__(self, width: int, kernel: int, residual: bool) -> None:
        super().__init__()
        self.cv1, self.cv2, self.residual = Conv(width, width, kernel), Conv(width, width, 3), residual

    def forward(self, x: Tensor) -> Tensor:
        y = self.cv2(self.cv1(x))
        return x + y if self.residual else y


class SplitBlock(nn.Module):
    """Halves the channels, and concatenates every intermediate result (C2f)."""

    def __init__(self, inputs: int, outputs: int, depth: int, residual: bool) -> None:
        super().__init__()
        self.cv1, self.cv2 = Conv(inputs, outputs), Conv((2 + depth) * outputs // 2, outputs)
        self.m = nn.ModuleList(Bottleneck(outputs // 2, 3, residual) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.cv1(x).chunk(2, 1))
        for block in self.m:
            parts.append(block(parts[-1]))
        return self.cv2(torch.cat(parts, 1))


class CrossStageBlock(nn.Module):
    """Two sibling convolutions, one of which bypasses the bottlenecks (C3)."""

    def __init__(self, inputs: int, outputs: int, depth: int, residual: bool) -> None:
        super().__init__()
        half = outputs // 2
        self.cv1, self.cv2, self.cv3 = Conv(inputs, half), Conv(inputs, half), Conv(outputs, outputs)
        self.m = nn.Sequential(*(Bottleneck(half, 1, residual) for _ in range(depth)))

    def forward(self, x: Tensor) -> Tensor:
        return self.cv3(torch.cat([self.m(self.cv1(x)), self.cv2(x)], 1))


class AggregationBlock(nn.Module):
    """Two sibling convolutions and a chain, all concatenated (ELAN)."""

    def __init__(self, inputs: int, outputs: int, depth: int, residual: bool) -> None:
        super().__init__()
        half = outputs // 2
        self.left, self.right = Conv(inputs, half), Conv(inputs, half)
        self.chain = nn.ModuleList(Conv(half, half, 3) for _ in range(depth + 1))
        self.merge = Conv((3 + depth) * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.left(x), self.right(x)]
        for step in self.chain:
            parts.append(step(parts[-1]))
        return self.merge(torch.cat(parts[::-1], 1))


class PoolPyramid(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.cv1, self.cv2, self.m = Conv(width, width // 2), Conv(2 * width, width), nn.MaxPool2d(5, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.cv1(x)]
        for _ in range(3):
            parts.append(self.m(parts[-1]))
        return self.cv2(torch.cat(parts, 1))


def branch(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(Conv(inputs, 64, 3), nn.Conv2d(64, outputs, 1))


class DistributionHead(nn.Module):
    """Each side of a box is the mean of a predicted distribution (DFL)."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.box = nn.ModuleList(branch(width, 64) for width in widths)
        self.cls = nn.ModuleList(branch(width, CLASSES) for width in widths)
        self.dfl = nn.Conv2d(16, 1, 1, bias=False)
        cells = sum((SIZE // stride) ** 2 for stride in STRIDES)
        self.register_buffer("anchors", torch.empty(1, 2, cells))
        self.register_buffer("strides", torch.empty(1, cells))

    def forward(self, *levels: Tensor) -> Tensor:
        maps = [torch.cat([self.box[i](x), self.cls[i](x)], 1) for i, x in enumerate(levels)]
        box, scores = torch.cat([x.view(1, 64 + CLASSES, -1) for x in maps], 2).split([64, CLASSES], 1)
        before, after = self.dfl(box.view(1, 4, 16, -1).transpose(1, 2).softmax(1)).view(1, 4, -1).chunk(2, 1)
        low, high = self.anchors - before, self.anchors + after
        return torch.cat([torch.cat([(low + high) / 2, high - low], 1) * self.strides, scores.sigmoid()], 1)


class AnchorHead(nn.Module):
    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.m = nn.ModuleList(nn.Conv2d(width, 3 * (5 + CLASSES), 1) for width in widths)
        self.grids = nn.ParameterList(torch.empty(1, 1, SIZE // s, SIZE // s, 2) for s in STRIDES)
        self.anchors = nn.ParameterList(torch.empty(1, 3, 1, 1, 2) for _ in STRIDES)

    def forward(self, *levels: Tensor) -> Tensor:
        found = []
        for i, stride in enumerate(STRIDES):
            y = self.m[i](levels[i]).view(1, 3, 5 + CLASSES, SIZE // stride, SIZE // stride)
            centre, size, scores = y.permute(0, 1, 3, 4, 2).sigmoid().split([2, 2, 1 + CLASSES], 4)
            parts = [(centre * 2 + self.grids[i]) * stride, (size * 2) ** 2 * self.anchors[i], scores]
            found.append(torch.cat(parts, 4).view(1, -1, 5 + CLASSES))
        return torch.cat(found, 1)


class DecoupledHead(nn.Module):
    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.stems = nn.ModuleList(Conv(width, 64) for width in widths)
        self.cls = nn.ModuleList(branch(64, CLASSES) for _ in widths)
        self.reg = nn.ModuleList(Conv(64, 64, 3) for _ in widths)
        self.box = nn.ModuleList(nn.Conv2d(64, 4, 1) for _ in widths)
        self.objectness = nn.ModuleList(nn.Conv2d(64, 1, 1) for _ in widths)

    def forward(self, *levels: Tensor) -> Tensor:
        found = []
        for i, level in enumerate(levels):
            x = self.stems[i](level)
            scores, y = self.cls[i](x), self.reg[i](x)
            parts = [self.box[i](y), self.objectness[i](y).sigmoid(), scores.sigmoid()]
            found.append(torch.cat(parts, 1).flatten(2))
        return torch.cat(found, 2).permute(0, 2, 1)


class Yolo(nn.Module):
    def __init__(self, block: Callable[[int, int, int, bool], nn.Module], head: type[nn.Module]) -> None:
        super().__init__()
        self.stem = nn.Sequential(Conv(3, 32, 3, 2), Conv(32, 64, 3, 2), block(64, 64, 1, True))
        self.stage3 = nn.Sequential(Conv(64, 64, 3, 2), block(64, 64, 2, True))
        self.stage4 = nn.Sequential(Conv(64, 128, 3, 2), block(128, 128, 1, True), PoolPyramid(128))
        self.up, self.top_down = nn.Upsample(scale_factor=2), block(192, 64, 1, False)
        self.down, self.bottom_up = Conv(64, 64, 3, 2), block(192, 128, 1, False)
        self.head = head((64, 128))

    def forward(self, images: Tensor) -> Tensor:
        fine = self.stage3(self.stem(images))
        coarse = self.stage4(fine)
        fine = self.top_down(torch.cat([self.up(coarse), fine], 1))
        return self.head(fine, self.bottom_up(torch.cat([self.down(fine), coarse], 1)))


def conv_relu(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.reduce, self.spatial = conv_relu(inputs, 32, 1), conv_relu(32, 32, 3, 2)
        self.expand = nn.Sequential(nn.Conv2d(32, outputs, 1, bias=False), nn.BatchNorm2d(outputs))
        self.shortcut = nn.Sequential(nn.Conv2d(inputs, outputs, 1, 2, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.expand(self.spatial(self.reduce(x))) + self.shortcut(x))


class FeaturePyramid(nn.Module):
    """A pyramid whose levels share one pair of heads, as in RetinaNet."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(conv_relu(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1))
        self.stages = nn.ModuleList([Residual(64, 64), Residual(64, 128), Residual(128, 256)])
        self.lateral = nn.ModuleList(nn.Conv2d(width, 64, 1) for width in (64, 128, 256))
        self.smooth = nn.ModuleList(nn.Conv2d(64, 64, 3, padding=1) for _ in range(3))
        self.cls, self.box = (
            nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, outputs, 3, padding=1))
            for outputs in (3 * CLASSES, 12)
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        x, levels = self.stem(images), []
        for stage, lateral in zip(self.stages, self.lateral, strict=True):
            x = stage(x)
            levels.append(lateral(x))
        for i in (1, 0):
            levels[i] = levels[i] + F.interpolate(levels[i + 1], scale_factor=2.0)
        levels = [smooth(level) for smooth, level in zip(self.smooth, levels, strict=True)]
        scores = [self.cls(level).permute(0, 2, 3, 1).reshape(1, -1, CLASSES) for level in levels]
        boxes = [self.box(level).permute(0, 2, 3, 1).reshape(1, -1, 4) for level in levels]
        return torch.cat(scores, 1).sigmoid(), torch.cat(boxes, 1)


class CentreHeads(nn.Module):
    """Many small heads on one map, as in CenterNet."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(conv_relu(3, 32, 3, 2), conv_relu(32, 64, 3, 2), conv_relu(64, 64))
        self.coarse = nn.Sequential(conv_relu(64, 128, 3, 2), conv_relu(128, 128))
        self.keep = conv_relu(64, 64, 1)
        self.up = nn.Sequential(nn.ConvTranspose2d(128, 64, 2, 2, bias=False), nn.BatchNorm2d(64), nn.ReLU())
        self.shared = conv_relu(128, 64)
        self.heads = nn.ModuleList(
            nn.Sequential(conv_relu(64, 64), nn.Conv2d(64, outputs, 3, padding=1)) for outputs in (8, 2, 2, 3)
        )

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        x = self.fine(images)
        x = self.shared(torch.cat([self.keep(x), self.up(self.coarse(x))], 1))
        heat, offset, turn, size = (head(x) for head in self.heads)
        return heat.sigmoid(), offset, turn, size.exp()


IMAGES = floats(1, 3, SIZE, SIZE)
MODELS: dict[str, Callable[[], Example]] = {
    "yolo-c2f": lambda: Example(Yolo(SplitBlock, DistributionHead), IMAGES),
    "yolo-c3": lambda: Example(Yolo(CrossStageBlock, AnchorHead), IMAGES),
    "yolo-elan": lambda: Example(Yolo(AggregationBlock, DecoupledHead), IMAGES),
    "retinanet": lambda: Example(FeaturePyramid(), IMAGES),
    "centernet": lambda: Example(CentreHeads(), IMAGES),
}
