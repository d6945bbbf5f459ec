"""The files of one wide architecture: its exports, what two compilers make of them, and the truth."""

from __future__ import annotations

import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import onnx
import torch

from evaluation.generate import classic, exporting, models, rewrites, running, truth, values

ENGINES = ("legacy", "dynamo-fp16", "legacy-int8", "dynamo-int8")
SYNTHETIC = (("legacy", 8), ("legacy-int8", 8), ("legacy", 10), ("legacy-int8", 10), ("dynamo-int8", 10))
REWRITTEN = ("bert-plain", "bert-unmasked", "encoder-plain", "bert-wide", "distilbert", "vit", "opt")
COMPARED = (
    ("model.pt2", "dynamo.onnx"),
    ("model.pt2", "legacy.onnx"),
    ("dynamo.onnx", "ort.onnx"),
    ("legacy.onnx", "legacy-ort.onnx"),
)


def compile_with_rtx(python: str, model: Path) -> str | None:
    """The end of the build log, which lists the layers. None if the compiler refuses the model."""
    command = [python, str(Path(__file__).with_name("rtx_build.py")), str(model)]
    build = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    log = build.stdout
    if build.returncode or "] Layers:" not in log:
        reason = re.search(r"\[E\].*|\w*Error.*", log)
        print(f"{model} did not build: {reason[0] if reason else log[-200:]}", file=sys.stderr)
        return None
    return re.split(r"\n\[\d\d/", log[log.rindex("] Layers:") + 2 :])[0] + "\n"


def make(name: str, folder: Path, rtx_python: str) -> None:
    example = models.build(models.MODELS[name])
    probes = [example.inputs(0), example.inputs(1)]
    feeds = [{key: tensor.numpy() for key, tensor in probe.items()} for probe in probes]

    program = exporting.program(example, probes[0])
    torch.export.save(program, folder / "model.pt2")
    exported = torch.onnx.export(program, dynamo=True, input_names=list(feeds[0]), verbose=False)
    exported.save(folder / "dynamo.onnx", external_data=False)
    exporting.half(folder / "dynamo.onnx", folder / "dynamo-fp16.onnx")
    exporting.quantized_after_training(folder / "dynamo.onnx", folder / "dynamo-int8.onnx", feeds[0])
    exporting.legacy(example.model, probes[0], folder / "legacy.onnx", opset_version=17)
    quantized = exporting.with_fake_quantizers(example.model, probes[0])
    exporting.legacy(quantized, probes[0], folder / "legacy-int8.onnx", opset_version=17)

    for model, prefix in (("dynamo.onnx", ""), ("legacy.onnx", "legacy-")):
        written = folder / f"{prefix}ort.onnx", folder / f"{prefix}ort_profile.json"
        running.profile(folder / model, *written, feeds[0], runs=2)
    runs = {"model.pt2": values.run_program(program, probes)}
    for a, b in COMPARED:
        runs[b] = values.run_onnx(folder / b, feeds)
        truth.write_pairs(folder, a, b, values.match_values(runs[a], runs[b]))
    for a in ("dynamo.onnx", "legacy.onnx") if name in REWRITTEN else ():
        for path in rewrites.write(folder / a, heads=4, width=256):
            runs[path.name] = values.run_onnx(path, feeds)
            truth.write_pairs(folder, a, path.name, rewrites.match_tensors(runs[a], runs[path.name]))
    truth.write_roles(folder, runs)

    compile_ = partial(compile_with_rtx, rtx_python)
    for variant in ENGINES:
        if listing := compile_(folder / f"{variant}.onnx"):
            (folder / f"{variant}.rtx.log").write_text(listing)
    # A model with hardly a convolution is one backend region in classic TensorRT too.
    if sum(node.op_type == "Conv" for node in onnx.load(folder / "legacy.onnx").graph.node) >= 3:
        for variant, version in SYNTHETIC:
            classic.write(folder / f"{variant}.onnx", version, feeds[0], compile_)
