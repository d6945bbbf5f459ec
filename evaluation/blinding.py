"""An ONNX file without the names, metadata and order that give its nodes away."""

from __future__ import annotations

import random
from pathlib import Path

import networkx
import onnx


def shuffle(graph: onnx.GraphProto) -> None:
    """Put the nodes in another valid order."""
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in graph.node]
    writer = {name: i for i, node in enumerate(nodes) for name in node.output if name}
    flow: networkx.DiGraph[int] = networkx.DiGraph()
    flow.add_nodes_from(range(len(nodes)))
    flow.add_edges_from((writer[x], i) for i, node in enumerate(nodes) for x in node.input if x in writer)
    draw = random.Random(0)
    keys = [draw.random() for _ in nodes]
    del graph.node[:]
    graph.node.extend(nodes[i] for i in networkx.lexicographical_topological_sort(flow, key=keys.__getitem__))


def anonymize(path: Path, target: Path) -> dict[str, str]:
    """Write the model, which must have no subgraphs, to `target`. Returns each node's new name by its old."""
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    shuffle(graph)
    kept = {"", *(value.name for value in [*graph.input, *graph.output])}
    tensors: dict[str, str] = {}
    nodes = {node.name: f"n~{i}" for i, node in enumerate(graph.node)}

    def rename(name: str) -> str:
        return name if name in kept else tensors.setdefault(name, f"t~{len(tensors)}")

    for i, node in enumerate(graph.node):
        node.name = f"n~{i}"
        node.input[:] = map(rename, node.input)
        node.output[:] = map(rename, node.output)
    for value in [*graph.initializer, *graph.value_info]:
        value.name = rename(value.name)
    for item in [graph, *graph.node, *graph.initializer, *graph.value_info, *graph.input, *graph.output]:
        item.ClearField("metadata_props")
        item.ClearField("doc_string")
    target.write_bytes(model.SerializeToString())
    return nodes
