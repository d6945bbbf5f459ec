"""Inferred shapes and types, held against what the operators really return."""

import warnings

import numpy as np
import onnx
import pytest
from small_models import model, node

import stagemap


def agrees(shape, array):
    return len(shape) == array.ndim and all(
        size == real for size, real in zip(shape, array.shape, strict=True) if isinstance(size, int)
    )


def test_no_result_of_onnx_s_own_operator_tests_is_inferred_wrongly():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    right, wrong = 0, []
    for case in cases:
        if "_expanded" in case.name:
            continue
        proto, (inputs, outputs) = case.model, case.data_sets[0]
        for value, array in zip(proto.graph.input, inputs, strict=False):
            if isinstance(array, np.ndarray | np.generic) and array.size <= 16 and array.dtype.kind in "if":
                proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), value.name))
        for value in proto.graph.output:
            value.ClearField("type")
        tensors = stagemap.load(proto)._graph.tensors  # a table for each case would double the time
        for value, array in zip(proto.graph.output, outputs, strict=False):
            found = tensors[value.name]
            if isinstance(array, np.ndarray) and found.shape is not None:
                plain = array.dtype.name.startswith(("float32", "float64", "int", "bool"))
                if agrees(found.shape, array) and (found.dtype in (None, array.dtype.name) or not plain):
                    right += 1
                else:
                    wrong.append(case.name)
    assert wrong == []
    assert right > 700


@pytest.mark.parametrize("case", ["resnet18", "bert", "gpt2", "llama"])
def test_a_legacy_export_gets_the_shapes_that_it_has_when_run(cases, case):
    onnxruntime = pytest.importorskip("onnxruntime")
    path = cases / "export" / case / "legacy.onnx"
    tensors, proto = stagemap.load(path).tensors.set_index("tensor"), onnx.load(path)
    names = tensors.index[tensors.role == "activation"].tolist()
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    feeds = {
        name: np.ones([size if isinstance(size, int) else 5 for size in row["shape"]], row["dtype"])
        for name, row in tensors[tensors.role == "input"].iterrows()
    }
    results = onnxruntime.InferenceSession(proto.SerializeToString()).run(names, feeds)
    for name, array in zip(names, results, strict=True):
        assert tensors["dtype"][name] == array.dtype.name, name
        assert agrees(tensors["shape"][name], array), name
    assert np.mean([None not in shape for shape in tensors["shape"][names]]) > 0.9


def test_symbols_pass_through_size_arithmetic():
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape zero", "batch"),
        node("Concat", "batch rest", "wanted", axis=0),
        node("Reshape", "x wanted", "y"),
    ]
    proto = model(nodes, {"x": ["n", "length", 8]}, "y", {"zero": [0], "rest": [-1, 2]})
    assert stagemap.load(proto).tensors.set_index("tensor")["shape"]["y"] == ("n", "4*length", 2)


def test_nothing_is_guessed_after_an_unknown_operator():
    nodes = [node("Relu", "x", "t", domain="mine"), node("Neg", "t", "y")]
    tensors = stagemap.load(model(nodes, {"x": [2]}, "y")).tensors.set_index("tensor")
    assert tensors.loc[["t", "y"], ["shape", "dtype"]].isna().all().all()
