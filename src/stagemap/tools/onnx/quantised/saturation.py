"""Whether a model, run on this CPU in an ordinary session, meets the kernels that saturate."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from stagemap.ir.graph import Graph
from stagemap.tools.common.weights import read_weight
from stagemap.tools.onnx.quantised import forms
from stagemap.tools.onnx.running import runtime

_SAFE = 64  # twice 255 times this fits in 16 bits
_FUSED = ("Conv", "MatMul", "Gemm")  # with the Q/DQ nodes around them


def caveat(graph: Graph) -> str | None:
    weights = list(_signed_weights(graph))
    for name in weights if weights and cpu_saturates() else ():
        values = read_weight(graph, name)
        if values is not None and max(int(values.max(initial=0)), -int(values.min(initial=0))) > _SAFE:
            return (
                f"has int8 weights, such as {name!r}, that can saturate ONNX Runtime's kernels on this CPU. "
                "The table is computed without saturation, so the model may be less accurate in your own "
                "session here. For such CPUs, quantise with reduce_range=True."
            )
    return None


@cache
def cpu_saturates() -> bool:
    x, w = np.full((4, 16), 255, np.uint8), np.full((16, 4), 127, np.int8)
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "w"], ["y"])],
        "probe",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.INT32, None)],
        [numpy_helper.from_array(w, "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    ort = runtime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return not np.array_equal(session.run(None, {"x": x})[0], x.astype(np.int32) @ w)


def _signed_weights(graph: Graph) -> Iterator[str]:
    """Those that the runtime multiplies by unsigned activations."""
    for node in graph.nodes:
        names: list[str] = []
        if form := forms.integer_product(node.op):
            # ConvInteger's kernel takes the weights on the side that does not saturate.
            if node.op != "ConvInteger" and node.inputs and graph.tensors[node.inputs[0]].dtype != "int8":
                names = [name for i, (at, *_) in form.operands.items() if i for name in node.inputs[at:][:1]]
        elif node.op in _FUSED:  # on x86, the runtime makes int8 activations between Q and DQ unsigned
            writers = [graph.nodes[i] for name in node.inputs[:2] for i in graph.writers.get(name, ())]
            if [writer.op for writer in writers] == [forms.DEQUANTISE] * 2:
                names = list(writers[1].inputs[:1])
        tensors = (graph.tensors[name] for name in names)
        yield from (tensor.name for tensor in tensors if (tensor.role, tensor.dtype) == ("weight", "int8"))
