"""The rewrites of an ONNX file for TensorRT, to another precision and to opset 17, on synthetic models."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T
from onnx import helper, numpy_helper
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator

from stagemap.tools.common import arrays
from stagemap.tools.onnx import opset, retype

X = np.random.default_rng(0).standard_normal((4, 32), np.float32)
WEIGHT = np.random.default_rng(1).standard_normal((32, 32), np.float32)
PRODUCT = make_node("MatMul", ["x", "w"], ["a"], "product")


def port(name, kind=T.FLOAT, shape=(None, None)):
    return helper.make_tensor_value_info(name, kind, shape)


def saved(path, nodes, outputs=("y",), version=17, **weights):
    tensors = [numpy_helper.from_array(np.asarray(v), name) for name, v in {"w": WEIGHT, **weights}.items()]
    graph = helper.make_graph(nodes, "g", [port("x", shape=X.shape)], list(map(port, outputs)), tensors)
    opsets = [helper.make_opsetid("", version), helper.make_opsetid("own", 1)]
    model = onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=opsets, ir_version=8))
    onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data")
    return path


def results(path):
    return ReferenceEvaluator(onnx.load(path)).run(None, {"x": X})


def narrow_nodes(path, code=T.FLOAT16):
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    graphs = list(retype.graphs_in(model.graph))
    narrow = {v.name for g in graphs for v in g.value_info if v.type.tensor_type.elem_type == code}
    return [n.name for g in graphs for n in g.node if n.output[0] in narrow and n.op_type != "Cast"]


def halved(source):
    target = source.with_name("half.onnx")
    assert retype.convert(source, target, "float16")
    onnx.checker.check_model(str(target), full_check=True)
    for wanted, got in zip(results(source), results(target), strict=True):
        assert got.dtype == np.float32
        assert np.linalg.norm(got - wanted) < 2e-3 * np.linalg.norm(wanted)
    return target


def test_a_norm_s_squares_and_its_epsilon_stay_wide(tmp_path):
    nodes = [
        PRODUCT,
        make_node("Mul", ["a", "gain"], ["b"], "gain"),  # whose squares overflow
        make_node("Pow", ["b", "two"], ["c"], "square"),
        make_node("ReduceMean", ["c"], ["d"], "mean", axes=[1]),
        make_node("Add", ["d", "epsilon"], ["e"], "epsilon"),
        make_node("Sqrt", ["e"], ["f"], "root"),
        make_node("Div", ["b", "f"], ["y"], "scale"),
    ]
    constants = {"gain": np.float32(100), "two": np.float32(2), "epsilon": np.float32(1e-12)}
    target = halved(saved(tmp_path / "m.onnx", nodes, ("y", "a"), **constants))
    assert narrow_nodes(target) == ["product", "gain", "scale"]
    assert [t.data_type for t in onnx.load(target).graph.initializer if len(t.dims) == 2] == [T.FLOAT16]
    assert not retype.convert(target, tmp_path / "again.onnx", "float16")


def test_a_mask_s_constant_and_the_arithmetic_of_sizes_stay_wide(tmp_path):
    nodes = [
        PRODUCT,
        make_node("Constant", [], ["lowest"], value_float=-3e38),
        make_node("Greater", ["a", "x"], ["keep"], "compare"),
        make_node("Where", ["keep", "a", "lowest"], ["b"], "mask"),
        make_node("Softmax", ["b"], ["c"], "softmax"),
        make_node("MatMul", ["c", "w"], ["d"], "second"),
        make_node("Shape", ["d"], ["size"], "shape"),
        make_node("Cast", ["size"], ["real"], "cast", to=T.FLOAT),
        make_node("Div", ["real", "real"], ["scales"], "ratio"),
        make_node("Resize", ["d", "", "scales"], ["y"], "resize"),
    ]
    assert narrow_nodes(halved(saved(tmp_path / "m.onnx", nodes))) == ["product", "second", "resize"]


def test_a_branch_is_converted_with_what_it_captures(tmp_path):
    def branch(name):
        return helper.make_graph(
            [make_node("MatMul", ["a", "w"], [f"{name}_y"], name)], name, [], [port(f"{name}_y")]
        )

    nodes = [
        PRODUCT,
        make_node("If", ["yes"], ["y"], "if", then_branch=branch("then"), else_branch=branch("else")),
    ]
    assert set(narrow_nodes(halved(saved(tmp_path / "m.onnx", nodes, yes=True)))) == {
        "product",
        "then",
        "else",
    }


def test_a_plugin_keeps_float32_and_what_follows_it_does_not(tmp_path):
    nodes = [
        PRODUCT,
        make_node("Mine", ["a"], ["b"], "plugin", domain="own"),
        make_node("MatMul", ["b", "w"], ["y"], "second"),
    ]
    retype.convert(saved(tmp_path / "m.onnx", nodes), tmp_path / "half.onnx", "float16")
    written = [(n.op_type, *(a.i for a in n.attribute)) for n in onnx.load(tmp_path / "half.onnx").graph.node]
    narrow, wide = ("Cast", T.FLOAT16), ("Cast", T.FLOAT)
    assert written == [narrow, ("MatMul",), wide, ("Mine",), narrow, ("MatMul",), wide]


def test_bfloat16_there_and_back(tmp_path):
    source = saved(tmp_path / "m.onnx", [PRODUCT, make_node("HardSwish", ["a"], ["y"], "act")])
    assert not retype.convert(source, tmp_path / "same.onnx", "float32")
    assert retype.convert(source, tmp_path / "narrow.onnx", "bfloat16")
    assert narrow_nodes(tmp_path / "narrow.onnx", T.BFLOAT16) == ["product"]
    assert retype.convert(tmp_path / "narrow.onnx", tmp_path / "back.onnx", "float32")
    np.testing.assert_allclose(results(tmp_path / "back.onnx")[0], results(source)[0], atol=0.06)


def test_bfloat16_rounds_to_the_nearest_even():
    values = np.array([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, -np.inf, np.nan], np.float32)
    rounded = arrays.from_raw(arrays.to_raw(values, "bfloat16"), "bfloat16")
    np.testing.assert_array_equal(rounded, [1, 1 + 2**-6, 1 + 2**-7, -np.inf, np.nan])
    assert arrays.from_raw(arrays.to_raw(np.array(2.0), "bfloat16"), "bfloat16").tolist() == 2


def test_opset_17_computes_what_18_does(tmp_path):
    nodes = [
        PRODUCT,
        make_node("Split", ["a"], ["b", "c", "d"], axis=-1, num_outputs=3),
        make_node("ReduceMax", ["d", "axes"], ["y"], noop_with_empty_axes=0),
    ]
    path = saved(tmp_path / "m.onnx", nodes, ("y", "c"), 18, axes=np.array([1]))
    before = results(path)
    assert opset.lower_to_17(path) is None
    onnx.checker.check_model(str(path), full_check=True)
    assert onnx.load(path).opset_import[0].version == 17
    assert [each.tolist() for each in results(path)] == [each.tolist() for each in before]


@pytest.mark.parametrize(
    "node", [make_node("Mish", ["x"], ["y"]), make_node("Resize", ["x", "", "s"], ["y"], antialias=1)]
)
def test_what_17_cannot_express_stays_as_it_is(tmp_path, node):
    path = saved(tmp_path / "m.onnx", [node], version=18, s=np.ones(2, "f"))
    before = path.read_bytes()
    assert (opset.lower_to_17(path), path.read_bytes()) == (node.op_type, before)
