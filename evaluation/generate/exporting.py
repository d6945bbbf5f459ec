"""From a live model to the files that its owner would have, free of this machine's paths."""

# mypy: allow-subclassing-any
from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from torch import nn

from evaluation.generate.models.example import Example
from evaluation.generate.running import Feed


def without_folders(trace: str) -> str:
    trace = re.sub(r'File "[^"]*/site-packages/', 'File "site-packages/', trace)
    return re.sub(r'File "/[^"]*/', 'File "', trace)


def dynamic_shapes(example: Example, count: int) -> Any:
    axes = dict.fromkeys(example.dynamic_axes, torch.export.Dim.DYNAMIC)
    return (tuple(dict(axes) for _ in range(count)),) if axes else None


def program(example: Example, inputs: Feed) -> torch.export.ExportedProgram:
    shapes = dynamic_shapes(example, len(inputs))
    exported = torch.export.export(example.model, tuple(inputs.values()), dynamic_shapes=shapes)
    for module in exported.graph_module.modules():
        for node in module.graph.nodes:
            if trace := node.meta.get("stack_trace"):
                node.meta["stack_trace"] = without_folders(trace)
    return exported


def legacy(model: nn.Module, inputs: Feed, path: Path, axes: tuple[int, ...] = (), **options: Any) -> None:
    """Export with the TorchScript exporter."""
    dynamic = {name: {axis: f"dim{axis}" for axis in axes} for name in inputs} if axes else None
    arguments = tuple(inputs.values())
    torch.onnx.export(
        model, arguments, path, dynamo=False, input_names=list(inputs), dynamic_axes=dynamic, **options
    )


def half(source: Path, target: Path) -> None:
    """FP16 inside and FP32 at the model's inputs and outputs."""
    converted = OnnxModel(convert_float_to_float16(onnx.load(source), keep_io_types=True))
    converted.topological_sort(is_deterministic=True)
    onnx.save(converted.model, target)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feed: Feed) -> None:
        self.feeds: Iterator[Feed] = iter([feed])

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def quantized_after_training(source: Path, target: Path, feed: Feed) -> None:
    """Symmetric Q/DQ on the inputs of every convolution and product, with float biases, as TensorRT wants."""
    heavy = ["Conv", "Gemm", "MatMul"]
    options = {
        "ActivationSymmetric": True,
        "WeightSymmetric": True,
        "QuantizeBias": False,
        "AddQDQPairToWeight": True,
        "OpTypesToExcludeOutputQuantization": heavy,
    }
    quantization.quantize_static(
        source, target, Calibration(feed), op_types_to_quantize=heavy, extra_options=options
    )


class FakeQuantizer(nn.Module):
    """Takes its range from the first tensor that it sees, so the readers of one tensor share a scale."""

    def __init__(self, per_channel: bool) -> None:
        super().__init__()
        self.per_channel = per_channel
        self.step: Any = None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.step is None:
            size = x.detach().abs().clamp(min=1e-3)
            self.step = size.flatten(1).amax(1) / 127 if self.per_channel else float(size.max()) / 127
        if not self.per_channel:
            return torch.fake_quantize_per_tensor_affine(x, self.step, 0, -128, 127)
        zeros = torch.zeros_like(self.step, dtype=torch.int32)
        return torch.fake_quantize_per_channel_affine(x, self.step, zeros, 0, -128, 127)


def with_fake_quantizers(model: nn.Module, inputs: Feed) -> nn.Module:
    """A copy as quantisation-aware training leaves it: each layer has its own input and weight quantiser."""

    def forward(layer: nn.Module, x: torch.Tensor) -> torch.Tensor:
        x, weight = layer._input_quantizer(x), layer._weight_quantizer(layer.weight)
        if isinstance(layer, nn.Linear):
            return nn.functional.linear(x, weight, layer.bias)
        return layer._conv_forward(x, weight, layer.bias)

    model = copy.deepcopy(model)
    for layer in list(model.modules()):
        if type(layer) in (nn.Conv1d, nn.Conv2d, nn.Linear):
            layer._input_quantizer, layer._weight_quantizer = FakeQuantizer(False), FakeQuantizer(True)
            layer.forward = forward.__get__(layer)
    model(*inputs.values())
    return model
