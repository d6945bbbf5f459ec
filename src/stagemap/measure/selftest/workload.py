"""A model whose time is known by construction, as a module and as an ONNX file.

Its layers are equal products, so the three quarters of them that are in `heavy` take that share of the time.
Each is large enough for its launch not to count, and the input for a copy of it to show. The output is
only each column's largest value, so that reading it is quick.
"""

from __future__ import annotations

from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LAYERS = {"heavy": 6, "light": 2}
HEAVY_SHARE = _LAYERS["heavy"] / sum(_LAYERS.values())
SIZES = {"cuda": (16384, 2048), "cpu": (512, 512)}  # the input's rows, and each layer's width


@dataclass
class Bench:
    """One device, and the workload on it."""

    device: str
    gpu: str | None  # its name
    folder: Path

    @property
    def threads(self) -> int | None:
        """One on a CPU, where more would make the times unsteady."""
        return None if self.gpu else 1

    @cached_property
    def array(self) -> NDArray[Any]:
        return np.random.default_rng(0).standard_normal(SIZES[self.device.partition(":")[0]], np.float32)

    @cached_property
    def weights(self) -> dict[str, list[NDArray[Any]]]:
        """Scaled so that the values keep their size from layer to layer."""
        width, random = self.array.shape[1], np.random.default_rng(1)
        return {
            name: list(random.standard_normal((count, width, width), np.float32) * (2 / width) ** 0.5)
            for name, count in _LAYERS.items()
        }

    @cached_property
    def tensor(self) -> Any:
        import torch

        torch.set_num_threads(self.threads or torch.get_num_threads())
        return torch.from_numpy(self.array).to(self.device)

    @cached_property
    def module(self) -> Any:
        import torch
        from torch import nn

        class Largest(nn.Module):  # type: ignore[misc, unused-ignore]
            def forward(self, rows: Any) -> Any:
                return rows.amax(0, keepdim=True)

        parts: Any = OrderedDict((name, nn.Sequential()) for name in self.weights)
        for name, weights in self.weights.items():
            for weight in weights:
                layer = nn.Linear(*weight.shape, bias=False, device="meta")
                layer.weight = nn.Parameter(torch.from_numpy(weight.T.copy()), requires_grad=False)
                parts[name].extend([layer, nn.ReLU()])
        parts["last"] = Largest()
        return nn.Sequential(parts).eval().to(self.device)

    @cached_property
    def file(self) -> Path:
        import onnx
        from onnx import helper, numpy_helper

        nodes, weights, last = [], [], "input"
        for name, own in self.weights.items():
            for i, weight in enumerate(own):
                weights.append(numpy_helper.from_array(weight, f"{name}.{i}.weight"))
                product, relu = (f"/{name}/{name}.{i}/{op}" for op in ("MatMul", "Relu"))
                nodes.append(
                    helper.make_node("MatMul", [last, weights[-1].name], [f"{product}_out"], product)
                )
                nodes.append(helper.make_node("Relu", nodes[-1].output, [last := f"{relu}_out"], relu))
        nodes.append(helper.make_node("ReduceMax", [last], ["output"], "/last/ReduceMax", axes=[0]))
        first, result = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
            for name, shape in (("input", self.array.shape), ("output", self.array[:1].shape))
        )
        graph = helper.make_graph(nodes, "selftest", [first], [result], weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        onnx.save(model, self.folder / "workload.onnx")
        return self.folder / "workload.onnx"
