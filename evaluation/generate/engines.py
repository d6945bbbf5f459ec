"""Four ONNX files of an architecture, and the layers that TensorRT-RTX compiles each of them to."""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

import torch

from evaluation.generate import exporting
from evaluation.generate.models.example import Example

VARIANTS = ("legacy", "dynamo-fp16", "legacy-int8", "dynamo-int8")


def export(example: Example, folder: Path) -> None:
    inputs = example.inputs(0)
    program = exporting.program(example, inputs)
    torch.export.save(program, folder / "model.pt2")
    exported = torch.onnx.export(program, dynamo=True, input_names=list(inputs), verbose=False)
    exported.save(folder / "dynamo.onnx", external_data=False)
    exporting.half(folder / "dynamo.onnx", folder / "dynamo-fp16.onnx")
    feed = {name: tensor.numpy() for name, tensor in inputs.items()}
    exporting.quantized_after_training(folder / "dynamo.onnx", folder / "dynamo-int8.onnx", feed)
    exporting.legacy(example.model, inputs, folder / "legacy.onnx", opset_version=17)
    quantized = exporting.with_fake_quantizers(example.model)
    exporting.legacy(quantized, inputs, folder / "legacy-int8.onnx", opset_version=17)


def compile_all(folder: Path, python: str) -> None:
    """Keep the end of each log, which lists the layers. A model that the compiler refuses gets no log."""
    for variant in VARIANTS:
        command = [python, str(Path(__file__).with_name("rtx_build.py")), str(folder / f"{variant}.onnx")]
        build = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        log = build.stdout
        if build.returncode or "] Layers:" not in log:
            reason = re.search(r"\[E\].*|\w*Error.*", log)
            print(f"{folder.name} {variant} did not build: {reason and reason[0][:300]}", file=sys.stderr)
            continue
        listing = re.split(r"\n\[\d\d/", log[log.rindex("] Layers:") + 2 :])[0]
        (folder / f"{variant}.rtx.log").write_text(listing + "\n")
