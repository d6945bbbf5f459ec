"""Small programs to record. A comment names each line that a test looks for."""

import inspect
import time
from pathlib import Path

import torch
from torch import nn


def line(name):
    """The location of the line that ends in `# name`, in the caller's file or else in this one."""
    for file in map(Path, (inspect.stack(0)[1].filename, __file__)):
        for number, text in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
            if text.endswith(f"  # {name}"):
                return f"{file.name}:{number}"
    raise LookupError(name)


def lines(ws, stage=None):
    return ws.timings(stage, by="location").set_index("location")


def attend(x):
    both = torch.cat(  # cat
        [x, x],
        0,
    )
    return both @ both.T  # product


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(32, 32), nn.ReLU())
        self.head = nn.Linear(16, 4)

    def forward(self, x):
        for _ in range(2):  # loop
            x = self.layers(x)  # layers
        with torch.profiler.record_function("mix"):
            scores = attend(x)  # attend
        return self.head(scores)  # head


def nap(seconds):
    time.sleep(seconds)  # nap
