"""An ONNX model as a list of layers, one for each node that computes on data, ready to be fused."""

from __future__ import annotations

import random
from dataclasses import dataclass, field
from typing import Any

import onnx

from evaluation.generate.running import all_values

CONVOLUTIONS = ("Conv", "ConvTranspose", "Gemm")  # classic TensorRT runs a Gemm as a 1x1 convolution
SHUFFLES = ("Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze")
# The steps that a pointwise kernel lists for each operator.
POINTWISE = {
    "Add": "Plus",
    "Sub": "Minus",
    "Mul": "Mul",
    "Div": "Div",
    "Pow": "Pow",
    "Exp": "Exp",
    "Sin": "Sin",
    "Cos": "Cos",
    "Sqrt": "Sqrt",
    "Tanh": "Tanh",
    "Relu": "Max",
    "Clip": "Max Min",
    "Sigmoid": "Neg Exp Plus Rcp",
    "LeakyRelu": "CmpLT Mul Select",
    "HardSigmoid": "Mul Plus Max Min",
    "HardSwish": "Mul Plus Max Min Mul",
}


@dataclass(eq=False)
class Layer:
    name: str
    kind: str  # an ONNX operator, or one of PointWise, Region, and a Reformat's origin in capitals
    nodes: list[onnx.NodeProto]  # what its Metadata cites
    inputs: list[str]
    outputs: list[str]
    position: int
    activation: str = "NONE"
    kernels: list[dict[str, Any]] = field(default_factory=list)  # of a region that the backend compiled


class Network:
    def __init__(
        self, model: onnx.ModelProto, feed: dict[str, Any], version: int, draw: random.Random
    ) -> None:
        self.model, self.version, self.draw = model, version, draw
        self.values = all_values(model, feed)
        self.shapes = {name: list(value.shape) for name, value in self.values.items()}
        self.int8 = {name for name, value in self.values.items() if value.dtype == "int8"}
        self.inputs, self.outputs = list(feed), [value.name for value in model.graph.output]
        self.node_of = {name: node for node in model.graph.node for name in node.output}
        self.stored_in: dict[str, str] = {}  # a tensor that is only a part of another one's memory
        self.data = set(feed)
        self.layers: list[Layer] = []
        for position, node in enumerate(model.graph.node):
            inputs = [name for name in node.input if name in self.data]
            if inputs and node.op_type != "Shape":
                self.data.update(node.output)
                self.layers.append(Layer(node.name, node.op_type, [node], inputs, [*node.output], position))

    def of_kind(self, *kinds: str) -> list[Layer]:
        return [layer for layer in self.layers if layer.kind in kinds]

    def writer(self, tensor: str) -> Layer | None:
        return next((layer for layer in self.layers if tensor in layer.outputs), None)

    def readers(self, tensor: str) -> list[Layer]:
        return [layer for layer in self.layers if tensor in layer.inputs]

    def only_reader(self, layer: Layer) -> Layer | None:
        readers = self.readers(layer.outputs[0])
        alone = len(readers) == len(layer.outputs) == 1 and layer.outputs[0] not in self.outputs
        return readers[0] if alone else None

    def merge(self, first: Layer, second: Layer, name: str) -> None:
        """`first` takes over the work of `second`, its only reader."""
        first.inputs += [x for x in second.inputs if x not in first.outputs and x not in first.inputs]
        first.name, first.outputs, first.position = name, second.outputs, max(first.position, second.position)
        first.nodes += second.nodes
        self.layers.remove(second)

    def replace_tensor(self, old: str, new: str) -> None:
        for layer in self.readers(old):
            layer.inputs = [new if name == old else name for name in layer.inputs]

    def twin(self, tensor: str, name: str) -> str:
        """Declare a tensor of the same shape."""
        self.shapes[name] = self.shapes[tensor]
        if tensor in self.int8:
            self.int8.add(name)
        return name

    def schedule(self, breadth_first: bool = False) -> list[Layer]:
        """An order of execution: near to the file's, or each layer as soon as it can run."""
        waiting, order = sorted(self.layers, key=lambda layer: layer.position), list[Layer]()
        while waiting:
            unwritten = {name for layer in waiting for name in layer.outputs}
            ready = [layer for layer in waiting if unwritten.isdisjoint(layer.inputs)]
            assert ready, "a fusion made a cycle"
            order += ready if breadth_first else ready[:1]
            waiting = [layer for layer in waiting if layer not in order[-len(ready) :]]
        return order
