"""Synthetic ONNX models and .pt2 archives, small enough to reason about."""

import io
import json
import zipfile

import numpy as np
import onnx
from onnx import helper, numpy_helper


def node(op, inputs, outputs, name=None, **attributes):
    return helper.make_node(op, inputs.split(" ") if inputs else [], outputs.split(), name, **attributes)


def graph(nodes, inputs, outputs, weights=None):
    """`inputs` maps names to a shape or to (type, shape). Outputs are left for the reader to infer."""
    typed = {name: spec if isinstance(spec, tuple) else (1, spec) for name, spec in inputs.items()}
    return helper.make_graph(
        nodes,
        "graph",
        [helper.make_tensor_value_info(name, *spec) for name, spec in typed.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs.split()],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in (weights or {}).items()],
    )


def model(nodes, inputs, outputs, weights=None, *, opset=17, functions=()):
    domains = {each.domain for each in nodes} - {""}
    return helper.make_model(
        graph(nodes, inputs, outputs, weights),
        opset_imports=[helper.make_opsetid("", opset), *(helper.make_opsetid(d, 1) for d in sorted(domains))],
        functions=list(functions),
        ir_version=8,
    )


def convnet(batch=1):
    random = np.random.default_rng(0)
    shapes = {
        "conv1.weight": (16, 3, 3, 3),
        "conv1.bias": (16,),
        "conv2.weight": (16, 16, 3, 3),
        "conv2.bias": (16,),
        "fc.weight": (10, 16),
        "fc.bias": (10,),
    }
    nodes = [
        node("Conv", "x conv1.weight conv1.bias", "c1", "/conv1/Conv", pads=[1] * 4, strides=[1, 1]),
        node("Relu", "c1", "r1", "/Relu"),
        node("Conv", "r1 conv2.weight conv2.bias", "c2", "/conv2/Conv", pads=[1] * 4, strides=[1, 1]),
        node("Sub", "c2 r1", "s", "/Sub"),
        node("LeakyRelu", "s", "r2", "/LeakyRelu", alpha=0.1),
        node("GlobalAveragePool", "r2", "p", "/pool/GlobalAveragePool"),
        node("Flatten", "p", "f", "/Flatten"),
        node("Gemm", "f fc.weight fc.bias", "y", "/fc/Gemm", transB=1),
    ]
    weights = {name: random.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    return model(nodes, {"x": [batch, 3, 8, 8]}, "y", weights)


def branching():
    """An If whose branches reuse one node name and one tensor name, and read the outer `r`."""
    branches = {
        key: graph([node(op, "r", "t", "inner")], {}, "t")
        for key, op in (("then_branch", "Sin"), ("else_branch", "Cos"))
    }
    nodes = [node("Relu", "x", "r", "relu"), node("If", "flag", "y", "if", **branches)]
    return model(nodes, {"x": [2, 3], "flag": (onnx.TensorProto.BOOL, [])}, "y")


def function(name, nodes):
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, ["a"], ["b"], nodes, opsets)


def named(proto, name):
    return next(each for each in (*proto.graph.node, *proto.graph.initializer) if each.name == name)


def change_weight(proto, name, change):
    """Replace a weight by `change` of it. Returns the model."""
    weight = named(proto, name)
    weight.CopyFrom(numpy_helper.from_array(change(numpy_helper.to_array(weight).copy()), name))
    return proto


def with_external_data(proto, path, location):
    """Write the model with every weight said to be in `location`, and return the bytes that belong there."""
    content = b""
    for weight in proto.graph.initializer:
        onnx.external_data_helper.set_external_data(weight, location, len(content), len(weight.raw_data))
        content += weight.raw_data
        weight.ClearField("raw_data")
    path.write_bytes(proto.SerializeToString())
    return content


def call(target, inputs, name, **metadata):
    """A node of torch's export schema that reads tensors and writes one."""
    return {
        "target": f"torch.ops.{target}",
        "name": name,
        "inputs": [{"name": "self", "arg": {"as_tensor": {"name": each}}} for each in inputs.split()],
        "outputs": [{"as_tensor": {"name": name}}],
        "metadata": metadata,
    }


def program(nodes=None, size=None):
    """torch's export schema for nodes that take `x` and whose last result is returned."""
    nodes = nodes or [call("aten.relu.default", "x", "relu"), call("aten.neg.default", "relu", "neg")]
    meta = {"dtype": 7, "sizes": [size or {"as_int": 2}, {"as_int": 4}]}
    first, last = ({"as_tensor": {"name": name}} for name in ("x", nodes[-1]["name"]))
    body = {
        "inputs": [first],
        "outputs": [last],
        "nodes": nodes,
        "tensor_values": dict.fromkeys(["x", *(each["name"] for each in nodes)], meta),
    }
    signature = {
        "input_specs": [{"user_input": {"arg": first}}],
        "output_specs": [{"user_output": {"arg": last}}],
    }
    return {"graph_module": {"graph": body, "signature": signature}}


def zipped(members, method=zipfile.ZIP_STORED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return content.getvalue()


def pt2(document=None):
    return zipped({"m/archive_format": "pt2", "m/models/model.json": json.dumps(document or program())})


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
