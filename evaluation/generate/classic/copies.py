"""A Concat or Split is no layer: its tensors share memory, or Reformat layers copy them."""

from __future__ import annotations

from collections import Counter

from evaluation.generate.classic.network import CONVOLUTIONS, Layer, Network


def elide(network: Network) -> None:
    for layer in network.of_kind("Split", "Slice"):
        _split(network, layer)
    copied: Counter[str] = Counter()
    for layer in network.of_kind("Concat"):
        _concatenate(network, layer, copied)


def _split(network: Network, layer: Layer) -> None:
    """The first copy has the node's name, and the others a number as well."""
    for i, part in enumerate(layer.outputs):
        only_concatenated = all(reader.kind == "Concat" for reader in network.readers(part))
        if part not in network.outputs and (only_concatenated or network.draw.random() < 0.5):
            network.stored_in[part] = layer.inputs[0]
            network.layers.append(Layer(part, "Elided", [], layer.inputs[:1], [part], layer.position))
        else:
            name = f"{layer.name}_{layer.position + 2 * i}" if i else layer.name
            network.layers.append(Layer(name, "SLICE", layer.nodes, layer.inputs[:1], [part], layer.position))
    network.layers.remove(layer)


def _concatenate(network: Network, layer: Layer, copied: Counter[str]) -> None:
    """A kernel can write straight into the result. Any other input gets a layer `<tensor> copy`."""
    result = layer.outputs[0]
    for i, part in enumerate(layer.inputs):
        writer = network.writer(part)
        can = writer and writer.kind in (*CONVOLUTIONS, "PointWise", "MaxPool", "QuantizeLinear")
        chance = 0.85 if len(network.readers(part)) == 1 else 0.5
        free = part not in network.stored_in and part not in network.outputs
        if can and free and network.draw.random() < chance:
            network.stored_in[part] = result
            continue
        name = f"{part} copy ({copied[part]})" if copied[part] else f"{part} copy"
        copied[part] += 1
        layer.inputs[i] = network.twin(part, f"{result} part {i}")
        network.stored_in[layer.inputs[i]] = result
        network.layers.append(Layer(name, "CONCAT", layer.nodes, [part], [layer.inputs[i]], layer.position))
    layer.kind = "Elided"
