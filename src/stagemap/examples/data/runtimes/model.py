"""The small image tokenizer behind the "runtimes" example."""

from torch import nn


class Encoder(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 16, 3, stride=2, padding=1)
        self.norm = nn.BatchNorm2d(16)
        self.pool = nn.MaxPool2d(2)
        self.conv2 = nn.Conv2d(16, width, 3, stride=2, padding=1)

    def forward(self, image):
        x = self.conv1(image)
        x = self.norm(x).relu()
        x = self.pool(x)
        x = self.conv2(x)
        return x.flatten(2).transpose(1, 2)


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.up = nn.Linear(width, 2 * width)
        self.down = nn.Linear(2 * width, width)

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).chunk(3, -1)
        scores = q @ k.transpose(1, 2) * q.shape[-1] ** -0.5
        x = x + scores.softmax(-1) @ v
        hidden = nn.functional.gelu(self.up(x))
        return x + self.down(hidden)


class Quantizer(nn.Module):
    def __init__(self, codes, width):
        super().__init__()
        self.codebook = nn.Embedding(codes, width)

    def forward(self, x):
        distances = (x.unsqueeze(2) - self.codebook.weight).square().sum(-1)
        weights = (-distances).softmax(-1)
        return weights @ self.codebook.weight


class Tokenizer(nn.Module):
    def __init__(self, width=32, codes=256):
        super().__init__()
        self.encoder = Encoder(width)
        self.block = Block(width)
        self.quantizer = Quantizer(codes, width)

    def forward(self, image):
        x = self.encoder(image)
        x = self.block(x)
        return self.quantizer(x)
