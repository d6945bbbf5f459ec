"""Accuracy on the corpus, by the scorer that lies beside it."""

import re
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("arguments", "right", "wrong"),
    [("export", 99, 0.5), ("export --blind", 98, 1), ("tensorrt", 99.5, 0.1), ("tensorrt --blind", 95, 1.5)],
)
def test_score(corpus, arguments, right, wrong):
    command = [sys.executable, "-B", corpus.parent / "score.py", *arguments.split()]
    last = subprocess.check_output(command, text=True).splitlines()[-1]
    figures = {name: float(value) for name, value in re.findall(r"(\w+) +([\d.]+)%", last)}
    assert figures["right"] >= right
    assert figures["wrong"] <= wrong
    assert figures.get("placed", 100) >= 97
