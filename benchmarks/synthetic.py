"""Synthetic inputs that are too large to keep: a chained language model, a long profile, many weights."""

from __future__ import annotations

import json
import re
from pathlib import Path

import networkx
import numpy as np
import onnx
from onnx import helper, numpy_helper

WIDTH, LAYERS = 4096, 24  # 1.6 GB of float32
_BLOCK = re.compile(r"(?<=layers\.)\d+")


def chain(source: Path, target: Path, copies: int, *, names: bool) -> None:
    """Write `copies` of a tokens-to-logits model, each fed the best tokens of the one before.

    Every copy has its own weights, names and block numbers, as a deeper model would.
    """
    model = onnx.load(source)
    original = onnx.GraphProto()
    original.CopyFrom(model.graph)
    scopes = {entry.value for node in original.node for entry in node.metadata_props}
    blocks = 1 + max(int(n) for scope in scopes for n in _BLOCK.findall(scope))
    graph = model.graph
    for field in ("node", "initializer", "value_info", "input", "output"):
        graph.ClearField(field)
    for number in range(copies):
        part = _copy(original, number, blocks)
        if number:
            logits, tokens = graph.output.pop().name, part.input[0].name
            graph.node.append(helper.make_node("ArgMax", [logits], [tokens], tokens, axis=-1, keepdims=0))
            part.value_info.append(part.input.pop())
        for field in ("node", "initializer", "value_info", "input", "output"):
            getattr(graph, field).extend(getattr(part, field))
    if not names:
        _anonymise(graph)
    onnx.save(model, target)


def _copy(original: onnx.GraphProto, number: int, blocks: int) -> onnx.GraphProto:
    def renumber(text: str) -> str:
        return _BLOCK.sub(lambda block: str(int(block[0]) + number * blocks), text)

    def rename(name: str) -> str:
        return renumber(name) if not name or _BLOCK.search(name) else f"{name}_c{number}"

    graph = onnx.GraphProto()
    graph.CopyFrom(original)
    for node in graph.node:
        node.name = rename(node.name)
        node.input[:], node.output[:] = map(rename, node.input), map(rename, node.output)
        calls = [entry.value.split()[0][1:] for entry in node.metadata_props if entry.key.endswith("fx_node")]
        for entry in node.metadata_props:
            entry.value = renumber(entry.value)
            for call in calls:
                for form in ("%{} :", "'{}']", "/{}: "):
                    entry.value = entry.value.replace(form.format(call), form.format(rename(call)))
    for value in (*graph.input, *graph.output, *graph.value_info):
        value.name = rename(value.name)
    for weight in graph.initializer:
        values = numpy_helper.to_array(weight)
        if values.dtype == np.float32 and values.size > 16:
            values = values * np.float32(1 + number / 7)
        weight.CopyFrom(numpy_helper.from_array(values, rename(weight.name)))
    return graph


def _anonymise(graph: onnx.GraphProto) -> None:
    """Take away every name and all metadata, and put the nodes in another valid order."""
    numbers = {value.name: value.name for value in (*graph.input, *graph.output)} | {"": ""}

    def rename(name: str) -> str:
        return numbers.setdefault(name, f"t{len(numbers)}")

    writers = {name: i for i, node in enumerate(graph.node) for name in node.output}
    flow: networkx.DiGraph[int] = networkx.DiGraph()
    flow.add_nodes_from(range(len(graph.node)))
    flow.add_edges_from((writers[x], i) for i, n in enumerate(graph.node) for x in n.input if x in writers)
    keys = np.random.default_rng(0).random(len(graph.node)).tolist()
    nodes = [graph.node[i] for i in networkx.lexicographical_topological_sort(flow, key=keys.__getitem__)]
    for i, node in enumerate(nodes):
        node.name = f"n{i}"
        node.input[:], node.output[:] = map(rename, node.input), map(rename, node.output)
        node.ClearField("metadata_props")
    for value in (*graph.initializer, *graph.value_info):
        value.name = rename(value.name)
        value.ClearField("metadata_props")
    shuffled = onnx.GraphProto(node=nodes)
    graph.ClearField("node")
    graph.node.extend(shuffled.node)


def long_profile(source: Path, target: Path, megabytes: int) -> None:
    """Repeat the runs of a real ONNX Runtime profile until the file has that size."""
    events = json.loads(source.read_text())
    first = next(i for i, event in enumerate(events) if event["cat"] == "Node")
    period = events[-1]["ts"] + events[-1]["dur"] + 1
    with target.open("w") as file:
        file.write("[\n" + ",\n".join(map(json.dumps, events[:first])))
        start = 0
        while file.tell() < megabytes * 1e6:
            file.writelines(",\n" + json.dumps(each | {"ts": start + each["ts"]}) for each in events[first:])
            start += period
        file.write("\n]\n")


def heavy_onnx(target: Path) -> None:
    draw = np.random.default_rng(0)
    ends = [helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, [1, WIDTH]) for i in (0, LAYERS)]
    model = helper.make_model(helper.make_graph([], "heavy", ends[:1], ends[1:]))
    for i in range(LAYERS):
        model.graph.initializer.append(
            numpy_helper.from_array(draw.random((WIDTH, WIDTH), np.float32), f"w{i}")
        )
        model.graph.node.append(helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"], f"matmul{i}"))
    onnx.save(model, target)


def heavy_pt2(target: Path) -> None:
    import torch

    model = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(LAYERS)))
    torch.export.save(torch.export.export(model, (torch.zeros(1, WIDTH),)), target)
