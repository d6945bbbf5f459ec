"""Integer products are exact, also on CPUs whose kernels for uint8 times int8 saturate."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from small_models import graph, model, node, with_external_data

import stagemap
from stagemap.tools.onnx.quantised import saturation

ort = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore:.*can saturate")

K, N = 32, 6
PRODUCTS = {
    "MatMulInteger", "ConvInteger", "QLinearConv", "QLinearMatMul", "QGemm", "QAttention",
    "DynamicQuantizeMatMul", "MatMulIntegerToFloat", "DynamicQuantizeLSTM",
}  # fmt: skip
MICROSOFT = {"domain": "com.microsoft"}
U8, S8 = np.uint8, np.int8


def extreme(dtype, rows, columns):
    """A row and a column of the largest value, one of the smallest, and a mixture."""
    limits = np.iinfo(dtype)
    values = np.random.default_rng(rows).choice([limits.min, limits.max, 100], (rows, columns))
    lines = values if columns == K else values.T
    lines[0], lines[1] = limits.max, limits.min
    return values.astype(dtype)


def signed_operands(body, outer=()):
    """The int8 tensors that integer products read."""
    declared = (*body.input, *body.value_info, *body.output)
    signed = {each.name for each in declared if each.type.tensor_type.elem_type == TensorProto.INT8}
    signed |= {*outer, *(each.name for each in body.initializer if each.data_type == TensorProto.INT8)}
    for each in body.node:
        yield from signed.intersection(each.input) if each.op_type in PRODUCTS else ()
        for attribute in each.attribute:
            yield from signed_operands(attribute.g, signed)


@pytest.fixture(autouse=True)
def no_signed_operand_reaches_the_runtime(monkeypatch):
    """On a CPU with VNNI the values are right either way, so they alone would prove nothing there."""
    saturation.cpu_saturates()  # which does multiply signed weights, once
    real, found = ort.InferenceSession, []

    def session(data, *args, **options):
        proto = onnx.shape_inference.infer_shapes(onnx.load_from_string(data))
        found.extend(signed_operands(proto.graph))
        found.extend(each.name for body in proto.functions for each in body.node if each.op_type in PRODUCTS)
        return real(data, *args, **options)

    monkeypatch.setattr(ort, "InferenceSession", session)
    yield
    assert found == []


def of(nodes, x, weights, **options):
    inputs = {"x": (helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)}
    return model(nodes, inputs, "y", weights, **options)


def gap(source, x, expected):
    table = stagemap.Workspace([source, source]).accuracy(0, 1, inputs=x, outputs=({"y": expected}, None))
    return table.set_index("tensor").max_abs["y"]


def sums(x, w, x_zero=0, w_zero=0):
    return (x.astype(np.int32) - x_zero) @ (w.astype(np.int32) - w_zero)


def as_image(rows):
    return rows.T[None, :, :, None].copy()


def as_filters(w):
    return w.T[:, :, None, None].copy()


@pytest.mark.parametrize("zero_points", [True, False])
@pytest.mark.parametrize(("a", "b"), [(U8, S8), (S8, U8), (S8, S8), (U8, U8)])
@pytest.mark.parametrize("op", ["MatMulInteger", "ConvInteger"])
def test_integer_sums(op, a, b, zero_points):
    x, w = extreme(a, 4, K), extreme(b, K, N)
    zeros = {"xz": a(3), "wz": b(5)} if zero_points else {}
    expected = sums(x, w, *zeros.values())
    if op == "ConvInteger":
        x, w, expected = as_image(x), as_filters(w), as_image(expected)
    assert gap(of([node(op, " ".join(["x w", *zeros]), "y")], x, {"w": w, **zeros}), x, expected) == 0


@pytest.mark.parametrize("a", [U8, S8])
@pytest.mark.parametrize("op", ["QLinearMatMul", "QLinearConv", "QGemm"])
def test_requantised_results_keep_their_type(op, a):
    x, w = extreme(a, 4, K), extreme(S8, K, N)
    scales, limits = np.float32([1, 2, 1, 0.5, 1, 4]), np.iinfo(a)
    expected = np.clip(np.rint(sums(x, w, 3) * scales / 8192) + 100, limits.min, limits.max).astype(a)
    if op == "QLinearConv":
        x, w, expected = as_image(x), as_filters(w), as_image(expected)
    weights = {"one": np.float32(1), "xz": a(3), "w": w, "ws": scales, "wz": np.zeros(N, S8)}
    weights |= {"ys": np.float32(8192), "yz": a(100)}
    product = node(op, "x one xz w ws wz ys yz", "y")
    if op == "QGemm":
        product = node(op, "x one xz w ws wz  ys yz", "y", **MICROSOFT)
    assert gap(of([product], x, weights), x, expected) == 0


@pytest.mark.parametrize(
    ("op", "operands", "dtype"),
    [
        ("MatMulIntegerToFloat", "x w one ws", U8),
        ("DynamicQuantizeMatMul", "x w ws", np.float32),
        ("QGemm", "x one xz w ws wz", U8),
    ],
)
def test_float_results(op, operands, dtype):
    x, w, scales = extreme(U8, 4, K), extreme(S8, K, N), np.float32([1, 2, 1, 0.5, 1, 4])
    weights = {"w": w, "ws": scales, "wz": np.zeros(N, S8), "one": np.float32(1), "xz": U8(0)}
    source = of([node(op, operands, "y", **MICROSOFT)], x.astype(dtype), weights)
    assert gap(source, x, np.float32(sums(x, w) * scales)) == 0


def test_attention():
    """A single token attends to itself, so the result is its value."""
    x, w = extreme(U8, 4, K)[:, None], np.tile(extreme(S8, K, N), 3)
    weights = {"w": w, "b": np.zeros(3 * N, "f"), "one": np.float32(1)}
    source = of([node("QAttention", "x w b one one", "y", num_heads=1, **MICROSOFT)], x, weights)
    assert gap(source, x, np.float32(sums(x, w[:, :N]))) == 0


def test_a_recurrent_layer():
    x, w, scale = extreme(U8, 4, K), np.tile(extreme(S8, K, N), 4), np.float32([2**-20])
    weights = {"w": w[None], "r": np.full((1, N, 4 * N), 127, S8), "s": scale, "z": np.zeros(1, S8)}
    lstm = node("DynamicQuantizeLSTM", "x w r      s z s z", "y", hidden_size=N, **MICROSOFT)
    gates = sums(x, w[:, :N]) * scale
    sigmoid = 1 / (1 + np.exp(-gates))
    expected = sigmoid * np.tanh(sigmoid * np.tanh(gates))
    assert gap(of([lstm], np.float32(x[None]), weights), x[None], expected[None, None]) < 1e-6


def in_a_branch(w):
    body = graph([node("MatMulInteger", "x w", "t")], {}, "t", {"w": w})
    return [node("If", "yes", "y", then_branch=body, else_branch=body)], {"yes": np.array(True)}, ()


def in_a_loop(w):
    nodes = [node("Transpose", "stored", "w"), node("MatMulInteger", "x w", "t"), node("Not", "go", "stop")]
    body = graph(nodes, {"i": (TensorProto.INT64, []), "go": (TensorProto.BOOL, [])}, "stop t")
    return [node("Loop", "once yes", "y", body=body)], {"once": 1, "yes": np.array(True), "stored": w.T}, ()


def in_a_function(w):
    nodes = [node("MatMulInteger", "a b", "c")]
    body = helper.make_function("local", "Product", ["a", "b"], ["c"], nodes, [helper.make_opsetid("", 17)])
    return [node("Product", "x w", "y", domain="local")], {"w": w}, [body]


@pytest.mark.parametrize("place", [in_a_branch, in_a_loop, in_a_function])
def test_nested_products(place):
    x, w = extreme(U8, 4, K), extreme(S8, K, N)
    nodes, weights, functions = place(w)
    assert gap(of(nodes, x, weights, functions=functions), x, sums(x, w)) == 0


def test_external_weights(tmp_path):
    x, w = extreme(U8, 4, K), extreme(S8, K, N)
    source = of([node("MatMulInteger", "x w", "y")], x, {"w": w})
    (tmp_path / "w.bin").write_bytes(with_external_data(source, tmp_path / "m.onnx", "w.bin"))
    assert gap(tmp_path / "m.onnx", x, sums(x, w)) == 0


def float_and_quantised(w, form="dynamic"):
    inputs, weights = {"x": [4, K]}, {"w": w, "one": np.float32(1), "zero": U8(0), "wz": S8(0)}
    nodes = [node("DynamicQuantizeMatMul", "x w one wz", "y", "product", **MICROSOFT)]
    if form != "dynamic":
        nodes = [node("DequantizeLinear", "w one wz", "v"), node("MatMul", "x v", "y", "product")]
    if form == "qdq":
        nodes[:0] = [node("QuantizeLinear", "x one zero", "q"), node("DequantizeLinear", "q one zero", "d")]
        nodes[-1].input[0] = "d"
    plain = model([node("MatMul", "x w", "y", "product")], inputs, "y", {"w": np.float32(w)})
    return stagemap.Workspace([plain, model(nodes, inputs, "y", weights)])


def test_quantising_whole_numbers_does_no_harm():
    table = float_and_quantised(extreme(S8, K, N)).sensitivity(0, 1, inputs=extreme(U8, 4, K))
    assert (table.attrs["error"], table.error.tolist()) == (0, [0])


@pytest.mark.parametrize(
    ("saturates", "form", "largest", "told"),
    [
        (True, "dynamic", 65, 1),
        (True, "qdq", -128, 1),
        (True, "dynamic", 64, 0),
        (True, "weights", 127, 0),
        (False, "dynamic", 127, 0),
    ],
)
def test_the_user_is_told_where_their_own_session_can_saturate(
    monkeypatch, recwarn, saturates, form, largest, told
):
    monkeypatch.setattr(saturation, "cpu_saturates", lambda: saturates)
    table = float_and_quantised(np.full((K, N), largest, S8), form).accuracy(0, 1, inputs=extreme(U8, 4, K))
    assert table.max_abs.iloc[-1] == 0
    assert sum("such as 'w', that can saturate" in str(each.message) for each in recwarn) == told
