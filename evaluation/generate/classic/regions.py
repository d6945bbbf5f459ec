"""The parts of a model that go to TensorRT's compiler backend: opaque in version 8, kernels in version 10."""

from __future__ import annotations

import re
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import onnx

from evaluation.engines import log_layers
from evaluation.generate.classic.network import CONVOLUTIONS, POINTWISE, SHUFFLES, Layer, Network

NEVER = ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "GlobalAveragePool", "Resize")
CLASSIC = (
    *NEVER,
    *CONVOLUTIONS,
    *POINTWISE,
    *SHUFFLES,
    *("Concat", "Split", "Slice", "Softmax", "ReduceMean", "BatchNormalization", "InstanceNormalization"),
    *("QuantizeLinear", "DequantizeLinear", "Cast"),
)
ALSO_IN_VERSION_10 = ("Gemm", "Transpose", "Softmax", "InstanceNormalization")


def gather(network: Network, compile_: Callable[[Path], str | None]) -> None:
    backend = _backend_layers(network)
    # Layers with equally many changes between classic and backend above them can run as one region.
    changes: dict[Layer, int] = {}
    regions = defaultdict(list)
    for layer in network.schedule():
        above = [writer for name in layer.inputs if (writer := network.writer(name))]
        counts = [changes[writer] + ((writer in backend) != (layer in backend)) for writer in above]
        changes[layer] = max(counts, default=int(layer in backend))
        if layer in backend:
            regions[changes[layer]].append(layer)
    for members in regions.values():
        region = _region(network, members)
        if network.version >= 10:
            _compile(network, region, compile_)
        region.nodes = []


def _backend_layers(network: Network) -> set[Layer]:
    """What has no classic kernel, and all that is connected to it, up to a convolution or pooling."""
    also = ALSO_IN_VERSION_10 if network.version >= 10 else ()
    waiting = [layer for layer in network.layers if layer.kind not in CLASSIC or layer.kind in also]
    found = set()
    while waiting:
        layer = waiting.pop()
        readers = [reader for name in layer.outputs for reader in network.readers(name)]
        feeds_int8 = layer.kind == "QuantizeLinear" and any(
            each.kind != "DequantizeLinear" for each in readers
        )
        fused = len(layer.nodes) > 1 or len(layer.outputs) > len(layer.nodes[0].output)
        if layer not in found and layer.kind not in NEVER and not feeds_int8 and not fused:
            found.add(layer)
            waiting += [*readers, *filter(None, map(network.writer, layer.inputs))]
    return found


def _region(network: Network, members: list[Layer]) -> Layer:
    network.layers = [layer for layer in network.layers if layer not in members]
    written = [name for layer in members for name in layer.outputs]
    inputs = list(dict.fromkeys(name for layer in members for name in layer.inputs if name not in written))
    outputs = [name for name in written if name in network.outputs or network.readers(name)]
    name = f"{{ForeignNode[{members[0].name}...{members[-1].name}]}}"
    nodes = [layer.nodes[0] for layer in members]
    network.layers.append(Layer(name, "Region", nodes, inputs, outputs, members[-1].position))
    return network.layers[-1]


def _part_of_model(network: Network, region: Layer) -> onnx.ModelProto:
    """The region with the constants that it reads. A size taken from outside it becomes a constant."""
    chosen, constants = {node.name for node in region.nodes}, {}
    waiting = [name for node in region.nodes for name in node.input]
    while waiting:
        if not (name := waiting.pop()) or name in network.data:
            continue
        node = network.node_of.get(name)
        if node is None or node.op_type == "Shape":
            constants[name] = onnx.numpy_helper.from_array(network.values[name], name)
        elif node.name not in chosen:
            chosen.add(node.name)
            waiting += node.input

    def declared(name: str) -> onnx.ValueInfoProto:
        kind = onnx.helper.np_dtype_to_tensor_dtype(network.values[name].dtype)
        return onnx.helper.make_tensor_value_info(name, kind, network.shapes[name])

    nodes = [node for node in network.model.graph.node if node.name in chosen]
    inputs = dict.fromkeys(x for node in region.nodes for x in node.input if x in network.data)
    written = {name for node in region.nodes for name in node.output}
    ports = [declared(name) for name in inputs if name not in written], [*map(declared, region.outputs)]
    graph = onnx.helper.make_graph(nodes, "region", *ports, list(constants.values()))
    model = network.model
    return onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def _compile(network: Network, region: Layer, compile_: Callable[[Path], str | None]) -> None:
    """Give the region its real kernels. One that the compiler refuses on its own stays opaque."""
    with tempfile.TemporaryDirectory() as scratch:
        model, log = Path(scratch, "region.onnx"), Path(scratch, "region.log")
        onnx.save(_part_of_model(network, region), model)
        if listing := compile_(model):
            log.write_text(re.sub(r"_myl0(?!\d)", f"_myl{region.position}", listing))
            hidden = ("Line", "Constants")  # version 10 does not list a kernel's constants
            region.kernels = [{k: v for k, v in each.items() if k not in hidden} for each in log_layers(log)]
