"""The small image classifier behind the "precisions" example."""

from torch import nn


class Residual(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv1 = nn.Conv2d(channels, channels, 3, padding=1)
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x):
        y = self.conv1(x).relu()
        y = self.conv2(y)
        return (x + y).relu()


class Separable(nn.Module):
    def __init__(self, channels, hidden, out):
        super().__init__()
        self.expand = nn.Conv2d(channels, hidden, 1)
        self.depthwise = nn.Conv2d(hidden, hidden, 3, stride=2, padding=1, groups=hidden)
        self.act = nn.GELU()
        self.project = nn.Conv2d(hidden, out, 1)

    def forward(self, x):
        x = self.expand(x)
        x = self.act(x)
        x = self.depthwise(x).relu()
        return self.project(x)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, stride=2, padding=1), nn.BatchNorm2d(16), nn.ReLU())
        self.residual = Residual(16)
        self.separable = Separable(16, 64, 32)
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.head = nn.Linear(32, 10)

    def forward(self, image):
        x = self.stem(image)
        x = self.residual(x)
        x = self.separable(x)
        x = self.pool(x).flatten(1)
        return self.head(x)
