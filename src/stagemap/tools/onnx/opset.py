"""From opset 18, the oldest that torch's exporter writes, down to 17.

ONNX's own converter fails on most exports, at the first ReduceMean or Split.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from stagemap.tools.onnx.retype import graphs_in

_SINCE_18 = {"antialias": 0, "keep_aspect_ratio_policy": b"stretch"}  # with the values that 17 assumes


def lower_to_17(path: Path) -> str | None:
    """Rewrite the file, but not that of its weights. Or else return an operator that 17 cannot express."""
    model = onnx.load(path, load_external_data=False)
    graphs = list(graphs_in(model.graph))
    constants = {tensor.name: tensor for graph in graphs for tensor in graph.initializer}
    nodes = [(graph, node) for graph in graphs for node in graph.node if not node.domain]
    constants |= {n.output[0]: n.attribute[0].t for _, n in nodes if n.op_type == "Constant"}
    shapes = {v.name: v.type.tensor_type.shape for g in graphs for v in (*g.input, *g.value_info, *g.output)}
    for graph, node in nodes:
        if node.op_type.startswith("Reduce") and node.op_type != "ReduceSum":
            _axes_as_attribute(node, constants)
        elif node.op_type == "Split":
            _sizes_as_input(node, graph, shapes)
        _drop(node, _SINCE_18)
        if not _is_of_17(node):
            return str(node.op_type)
    used = {name for graph in graphs for node in graph.node for name in node.input}
    used |= {value.name for graph in graphs for value in (*graph.input, *graph.output)}
    for graph in graphs:
        for tensor in [tensor for tensor in graph.initializer if tensor.name not in used]:
            graph.initializer.remove(tensor)
    next(each for each in model.opset_import if not each.domain).version = 17
    path.write_bytes(model.SerializeToString())
    return None


def _attributes(node: Any) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _drop(node: Any, values: dict[str, Any]) -> None:
    for each in [each for each in node.attribute if each.name in values]:
        if helper.get_attribute_value(each) == values[each.name]:
            node.attribute.remove(each)


def _axes_as_attribute(node: Any, constants: dict[str, Any]) -> None:
    _drop(node, {"noop_with_empty_axes": 0})
    axes = constants.get(node.input[1]) if node.input[1:] else None
    if axes is not None and axes.data_type and not axes.external_data:
        if values := numpy_helper.to_array(axes).ravel().tolist():
            node.attribute.append(helper.make_attribute("axes", values))
        del node.input[1]


def _sizes_as_input(node: Any, graph: Any, shapes: dict[str, Any]) -> None:
    """Before 18 the parts are equal unless their sizes are given. Since then the last may be smaller."""
    given = _attributes(node)
    if (count := given.get("num_outputs")) and node.input[0] in shapes:
        size = shapes[node.input[0]].dim[given.get("axis", 0)].dim_value  # 0 if it is open
        if size % count:
            part = -(-size // count)
            sizes = np.array([part] * (count - 1) + [size - part * (count - 1)], np.int64)
            graph.initializer.append(numpy_helper.from_array(sizes, f"{node.output[0]}_sizes"))
            node.input.append(f"{node.output[0]}_sizes")
    _drop(node, {"num_outputs": count})


def _is_of_17(node: Any) -> bool:
    if not onnx.defs.has(node.op_type, 17):
        return False
    schema, given = onnx.defs.get_schema(node.op_type, 17), _attributes(node)
    count = max((i for i, name in enumerate(node.input, 1) if name), default=0)
    is_new_scatter = node.op_type.startswith("Scatter") and given.get("reduction") in (b"max", b"min")
    return bool(count <= schema.max_input and given.keys() <= schema.attributes.keys() and not is_new_scatter)
