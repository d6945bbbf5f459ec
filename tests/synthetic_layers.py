"""Synthetic engines and ONNX models for the analysis tests. Their timings are made up."""

import json
from math import prod

from onnx import TensorProto, helper

FP32 = "Row major linear FP32"
FP16 = "Row major linear FP16 format"
HWC8 = "Channel major FP16 format where channel % 8 == 0"
INT8 = "Thirty-two wide channel vectorized row major Int8 format"
TENSOR_CORES = "sm80_xmma_fprop_implicit_gemm_f16f16_f16f16_f16_tensor16x8x16"
IMAGE = (1, 32, 16, 16)


def tensor(name, spelling=HWC8, shape=IMAGE):
    return {"Name": name, "Dimensions": list(shape), "Format/Datatype": spelling}


def layer(name, kind, inputs, outputs, cites=(), ms=0.1, **keys):
    """Tensors given as plain names are FP16 images."""
    inputs, outputs = ([tensor(t) if isinstance(t, str) else t for t in side] for side in (inputs, outputs))
    metadata = "\x1e".join(f"[ONNX Layer: {node}]" for node in cites)
    return {
        "Name": name,
        "LayerType": kind,
        "Inputs": inputs,
        "Outputs": outputs,
        "Metadata": metadata,
        "ms": ms,
        **keys,
    }


def conv(name, source, result, *residual, **keys):
    channels = [IMAGE[1] if isinstance(t, str) else t["Dimensions"][1] for t in (source, result)]
    defaults = {
        "ParameterType": "Convolution",
        "Kernel": [3, 3],
        "OutMaps": channels[1],
        "Groups": 1,
        "Weights": {"Type": "Half", "Count": 9 * prod(channels) // keys.get("Groups", 1)},
        "Activation": "NONE",
        "TacticName": TENSOR_CORES,
    }
    return layer(name, "CaskConvolution", [source, *residual], [result], **(defaults | keys))


def reformat(consumer, source, result, **keys):
    name = f"Reformatting CopyNode for Input Tensor 0 to {consumer}"
    return layer(name, "Reformat", [source], [result], **({"Origin": "REFORMAT"} | keys))


def engine(folder, layers, name="engine", *, timed=True, runs=100, extra_rows=()):
    """The source of a stage: a layer file, with its profile if it is timed. The bindings are x and y."""
    listed = [{key: value for key, value in each.items() if key not in ("ms", "median")} for each in layers]
    graph, profile = folder / f"{name}.layers.json", folder / f"{name}.profile.json"
    graph.write_text(json.dumps({"Layers": listed, "Bindings": ["x", "y"]}))
    rows = [
        {
            "name": row["Name"],
            "timeMs": row["ms"] * runs,
            "averageMs": row["ms"],
            "medianMs": row.get("median", row["ms"]),
            "percentage": 0,
        }
        for row in (*layers, *extra_rows)
    ]
    profile.write_text(json.dumps([{"count": runs}, *rows]))
    return (graph, profile) if timed else graph


def node(op, name, inputs, output, **attributes):
    return helper.make_node(op, inputs, [output], name=name, **attributes)


def model(nodes, weights=None, shape=IMAGE):
    """An ONNX model from x to y. `weights` gives the shape of each initializer."""
    initializers = [
        helper.make_tensor(name, TensorProto.FLOAT, dims, [0.5] * prod(dims))
        for name, dims in (weights or {}).items()
    ]
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in (("x", shape), ("y", None)))
    graph = helper.make_graph(nodes, "synthetic", [x], [y], initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def onnx_conv(name, source, result, weight="w"):
    return node("Conv", name, [source, weight], result, pads=[1, 1, 1, 1])


def two_blocks():
    """Conv and Relu in each of the modules `net.a` and `net.b`."""
    nodes = [
        onnx_conv("/net/a/conv/Conv", "x", "t1"),
        node("Relu", "/net/a/act/Relu", ["t1"], "t2"),
        onnx_conv("/net/b/conv/Conv", "t2", "t3"),
        node("Relu", "/net/b/act/Relu", ["t3"], "y"),
    ]
    return model(nodes, {"w": (32, 32, 3, 3)})


def fused_blocks(first_ms=0.2, second_ms=0.3):
    """The layers of an engine for `two_blocks`, with a reformat of 0.05 ms before the second."""
    first, second = ([f"/net/{block}/conv/Conv", f"/net/{block}/act/Relu"] for block in "ab")
    return [
        conv(" + ".join(first), "x", tensor("t2", FP16), cites=first, ms=first_ms, Activation="RELU"),
        reformat(" + ".join(second), tensor("t2", FP16), "r", ms=0.05),
        conv(" + ".join(second), "r", "y", cites=second, ms=second_ms, Activation="RELU"),
    ]
