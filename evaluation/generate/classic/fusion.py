"""Vertical, horizontal, pointwise and Q/DQ fusions, and the names that TensorRT gives them."""

from __future__ import annotations

from collections import defaultdict

import onnx

from evaluation.generate.classic.network import CONVOLUTIONS, POINTWISE, SHUFFLES, Layer, Network


def fuse_convolutions(network: Network) -> None:
    _merge_equal_quantizers(network)
    for layer in network.of_kind("Conv", "ConvTranspose", *(["Gemm"] if network.version < 10 else [])):
        _absorb_quantized_inputs(network, layer)
        _absorb_epilogue(network, layer)
    _fuse_siblings(network)


def fuse_the_rest(network: Network) -> None:
    _fuse_pointwise(network)
    for layer in network.of_kind("Conv"):
        after = network.only_reader(layer)
        alone = after and after.kind == "PointWise" and len(after.inputs) == 1 and layer.activation == "NONE"
        if after and alone and (layer.inputs[0] in network.int8 or network.draw.random() < 0.8):
            network.merge(layer, after, f"{layer.name} + {after.name}")
    for layer in network.of_kind(*SHUFFLES)[::-1]:
        if (after := network.only_reader(layer)) and after.kind in SHUFFLES:
            network.merge(layer, after, f"{layer.name} + {after.name}")
    for layer in network.of_kind("QuantizeLinear"):
        _move_quantizer_up(network, layer)


def _merge_equal_quantizers(network: Network) -> None:
    first: dict[tuple[str, bytes], Layer] = {}
    for layer in network.of_kind("QuantizeLinear"):
        kept = first.setdefault((layer.inputs[0], network.values[layer.nodes[0].input[1]].tobytes()), layer)
        if kept is not layer:
            network.replace_tensor(layer.outputs[0], kept.outputs[0])
            network.layers.remove(layer)


def _absorb_quantized_inputs(network: Network, layer: Layer) -> None:
    """`conv.weight + QuantizeLinear + Conv`: the name has the weight's Q, but neither DQ."""
    weight, before = network.node_of.get(layer.nodes[0].input[1]), network.writer(layer.inputs[0])
    if not (weight and before and weight.op_type == before.kind == "DequantizeLinear"):
        return
    quantize = network.node_of[weight.input[0]]
    layer.name = f"{quantize.input[0]} + {quantize.name} + {layer.name}"
    layer.nodes += [quantize, *before.nodes, weight]
    layer.inputs = list(before.inputs)
    if not network.readers(before.outputs[0]):
        network.layers.remove(before)


def _absorb_epilogue(network: Network, layer: Layer) -> None:
    """BatchNorm, a residual sum and ReLU. An INT8 layer names its ReLU only after a sum."""
    quantized, summed = layer.inputs[0] in network.int8, False
    if (after := network.only_reader(layer)) and after.kind == "BatchNormalization":
        network.merge(layer, after, layer.name if quantized else f"{layer.name} + {after.name}")
    if (after := network.only_reader(layer)) and after.kind == "Add" and layer.kind == "Conv":
        summed = [network.shapes[name] for name in after.inputs] == [network.shapes[layer.outputs[0]]] * 2
        if summed:
            network.merge(layer, after, f"{layer.name} + {after.name}")
    activations = ("Relu",) if quantized else ("Relu", "Clip")
    if (after := network.only_reader(layer)) and after.kind in activations:
        layer.activation = after.kind.upper()
        network.merge(
            layer, after, layer.name if quantized and not summed else f"{layer.name} + {after.name}"
        )


def _fuse_siblings(network: Network) -> None:
    """`a || b`: equal convolutions of one tensor. The readers take their slices of one result."""
    siblings = defaultdict(list)
    for layer in network.of_kind("Conv", "Gemm"):
        if len(layer.inputs) == 1 and layer.outputs[0] not in network.outputs:
            settings = tuple(each.SerializeToString() for each in layer.nodes[0].attribute)
            siblings[layer.inputs[0], layer.activation, settings].append(layer)
    for (source, _, _), (first, *others) in siblings.items():
        grouped = any(each.name == "group" and each.i > 1 for each in first.nodes[0].attribute)
        if not others or grouped or source in network.int8 or network.draw.random() < 0.15:
            continue
        for other in others:
            first.name += f" || {other.name}"
            first.nodes += other.nodes
            first.outputs += other.outputs
            network.layers.remove(other)
        batch, _, *rest = network.shapes[first.outputs[0]]
        network.shapes[first.name] = [batch, sum(network.shapes[name][1] for name in first.outputs), *rest]
        network.stored_in |= dict.fromkeys(first.outputs, first.name)


def _pointwise_name(network: Network, node: onnx.NodeProto, position: int) -> str:
    """Version 8 leaves a binary operator bare, and version 10 wraps every operator."""
    binary = node.op_type in ("Add", "Sub", "Mul", "Div", "Pow")
    name: str = node.name if binary and network.version < 10 else f"PWN({node.name})"
    for constant in node.input if binary else ():
        if constant not in network.data and network.values[constant].size == 1:
            if network.version < 10:
                return f"PWN({constant} + (Unnamed Layer* {position + 7}) [Shuffle], {name})"
            return f"PWN({constant} + ONNXTRT_Broadcast_{2 * position}, {name})"
    return name


def _fuse_pointwise(network: Network) -> None:
    for layer in network.of_kind(*POINTWISE):
        layer.kind, layer.name = "PointWise", _pointwise_name(network, layer.nodes[0], layer.position)
    merged = True
    while merged:
        merged = False
        for layer in network.of_kind("PointWise"):
            after = network.only_reader(layer) if layer in network.layers else None
            if after and after.kind == "PointWise":
                same_size = network.shapes[layer.outputs[0]] == network.shapes[after.outputs[0]]
                if same_size:
                    network.merge(layer, after, f"PWN({layer.name}, {after.name})")
                    merged = True


def _move_quantizer_up(network: Network, layer: Layer) -> None:
    """A Q moves up through poolings, is cloned for each input of a Concat, and ends in its producer."""
    before = network.writer(layer.inputs[0])
    if before is None or network.only_reader(before) is not layer:
        return
    if before.kind in (*CONVOLUTIONS, "PointWise"):
        network.merge(before, layer, before.name)
    elif before.kind in ("MaxPool", "Resize", "Concat"):
        network.layers.remove(layer)
        before.outputs = layer.outputs
        for i, tensor in enumerate(before.inputs):
            cloned = before.kind == "Concat"
            result = f"{before.name}_{tensor}_clone_{i}" if cloned else f"{layer.nodes[0].input[0]}_{i}"
            network.int8.add(network.twin(tensor, result))
            name = f"{layer.name}_clone_{i}" if cloned else layer.name
            clone = Layer(name, layer.kind, list(layer.nodes), [tensor], [result], before.position)
            before.inputs[i] = result
            network.layers.append(clone)
            _move_quantizer_up(network, clone)
