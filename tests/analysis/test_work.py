import numpy as np
import pytest
import synthetic_layers as made
from onnx import TensorProto, helper, numpy_helper
from synthetic_layers import conv, layer, node, tensor

import stagemap
from stagemap import Workspace


@pytest.mark.parametrize(
    ("operator", "attributes", "shape", "weight", "multiply_adds"),
    [
        ("Conv", {}, (2, 8, 10, 10), (16, 8, 3, 3), 2 * 16 * 8 * 8 * 8 * 9),
        ("Conv", {"group": 8}, (1, 8, 10, 10), (8, 1, 3, 3), 8 * 8 * 8 * 9),
        ("Conv", {"strides": [2]}, (1, 4, 9), (6, 4, 3), 6 * 4 * 4 * 3),
        ("ConvTranspose", {"strides": [2, 2]}, (1, 8, 5, 5), (8, 4, 2, 2), 8 * 25 * 4 * 4),
        ("MatMul", {}, (3, 5, 7), (7, 11), 3 * 5 * 7 * 11),
        ("Gemm", {"transB": 1}, (5, 7), (11, 7), 5 * 7 * 11),
        ("Gemm", {"transA": 1}, (7, 5), (7, 11), 5 * 7 * 11),
        ("Einsum", {"equation": "bij,jk->bik"}, (3, 5, 7), (7, 11), 3 * 5 * 7 * 11),
    ],
)
def test_flops_of_products(operator, attributes, shape, weight, multiply_adds):
    model = made.model([node(operator, "n", ["x", "w"], "y", **attributes)], {"w": weight}, shape)
    assert Workspace([model]).work().flops[0] == 2 * multiply_adds


def test_a_symbolic_size_leaves_the_work_missing():
    model = made.model([node("MatMul", "n", ["x", "w"], "y")], {"w": (7, 11)}, ("batch", 7))
    row = Workspace([model]).work().iloc[0]
    assert row[["flops", "bytes", "time_ms", "tflops_per_s"]].isna().all()


def test_rates_of_an_engine(tmp_path):
    rows, wide = (tensor(name, "Half", (1, 100, size)) for name, size in (("t", 64), ("y", 256)))
    layers = [
        conv("conv", "x", "t", ms=0.002),
        layer("fc_myl0_1", "gemm", [rows], [wide]),
        layer("plugin", "PluginV2", ["t"], ["u"]),
    ]
    table = Workspace([made.engine(tmp_path, layers)]).work().set_index("node")
    flops, moved = 2 * 32 * 32 * 9 * 256, 2 * (2 * 32 * 256 + 32 * 32 * 9)
    assert (table.flops["conv"], table.bytes["conv"]) == (flops, moved)
    assert table.tflops_per_s["conv"] == pytest.approx(flops / 2e-6 / 1e12)
    assert table.gb_per_s["conv"] == pytest.approx(moved / 2e-6 / 1e9)
    assert table.flops["fc_myl0_1"] == 2 * 100 * 64 * 256
    assert table.bytes["fc_myl0_1"] == 2 * (100 * 64 + 64 * 256 + 100 * 256)  # the weight is not listed
    assert table.flops.isna()["plugin"]


def test_every_stage_of_the_example_does_the_same_convolutions():
    ws = stagemap.example()
    totals = [ws.work(stage).query("category == 'conv'").flops.sum() for stage in range(3)]
    assert totals[0] == totals[1] > 0
    assert totals[2] == pytest.approx(totals[0], rel=0.25)  # the engine may pad the stem's three channels


def test_resnet18_has_its_known_arithmetic(corpus):
    folder = corpus / "tensorrt/resnet18-trt10"
    ws = Workspace([folder / "model.pt2", folder / "model.onnx", folder / "fp16.layers.json"])
    for stage in range(3):
        products = ws.work(stage).query("category in ('conv', 'matmul')")
        assert products.flops.sum() == pytest.approx(2 * 1.814e9, rel=1e-3)


def one_node(op, shapes, result, domain="", outputs=1, types=None, **attributes):
    """A model of one node, whose inputs have these shapes. None is an omitted input."""
    names = ["" if shape is None else f"i{k}" for k, shape in enumerate(shapes)]
    types = types or [TensorProto.FLOAT] * len(shapes)
    inputs = [
        helper.make_tensor_value_info(*each) for each in zip(names, types, shapes, strict=True) if each[0]
    ]
    results = ["y", *(f"z{k}" for k in range(outputs - 1))]
    made_node = helper.make_node(op, names, results, name="n", domain=domain, **attributes)
    graph = helper.make_graph([made_node], "g", inputs, [value("y", result)])
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets)


def value(name, shape, dtype=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


def flops_of(model, **arguments):
    return Workspace([model]).work(**arguments).set_index("node").flops


@pytest.mark.parametrize(
    ("equation", "shapes", "result", "flops"),
    [
        ("...ij,...jk->...ik", [[2, 3, 7], [2, 7, 5]], [2, 3, 5], 420),
        ("...ij,...jk", [[4, 1, 3, 7], [2, 7, 5]], [4, 2, 3, 5], 1680),
        ("ij,jk", [[3, 7], [7, 5]], [3, 5], 210),
        ("ij->ji", [[3, 7]], [7, 3], 0),
        ("ij->i", [[3, 7]], [3], 21),
        ("i,j->ij", [[3], [7]], [3, 7], 21),
        ("ij,jk,kl->il", [[3, 7], [7, 5], [5, 2]], [3, 2], 210 + 60),
    ],
)
def test_einsum(equation, shapes, result, flops):
    assert flops_of(one_node("Einsum", shapes, result, equation=equation))["n"] == flops


TOKEN, HEADS, PAST, FEW = [1, 1, 512], [1, 8, 1, 64], [1, 8, 1023, 64], [1, 2, 1023, 64]
MS = "com.microsoft"


@pytest.mark.parametrize(
    ("op", "domain", "shapes", "result"),
    [
        ("Attention", "", [HEADS, HEADS, HEADS, None, PAST, PAST], HEADS),
        ("Attention", "", [HEADS, HEADS, HEADS, [1, 8, 1, 1024], PAST, PAST], HEADS),
        ("MultiHeadAttention", MS, [TOKEN, TOKEN, TOKEN, None, None, None, PAST, PAST], TOKEN),
        ("GroupQueryAttention", MS, [TOKEN, [1, 1, 128], [1, 1, 128], FEW, FEW, [1], []], TOKEN),
        ("GroupQueryAttention", MS, [[1, 1, 768], None, None, FEW, FEW, [1], []], TOKEN),
    ],
)
def test_attention_meets_the_cached_keys_too(op, domain, shapes, result):
    assert flops_of(one_node(op, shapes, result, domain, 3))["n"] == 4 * 512 * 1024


def test_attention_with_its_projection_and_a_cache():
    shapes = [[1, 4, 64], [64, 192], [192], None, [2, 1, 4, 12, 16]]
    model = one_node("Attention", shapes, [1, 4, 64], MS, 2, num_heads=4)
    assert flops_of(model)["n"] == 2 * 4 * 64 * 192 + 4 * 4 * 64 * 16


@pytest.mark.parametrize(("op", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_recurrent_layers(op, gates):
    shapes = [[100, 3, 16], [2, gates * 32, 16], [2, gates * 32, 32]]
    model = one_node(op, shapes, [100, 2, 3, 32], hidden_size=32, direction="bidirectional")
    assert flops_of(model)["n"] == 2 * 300 * 2 * gates * 32 * (16 + 32)


@pytest.mark.parametrize("op", ["MatMulBnb4", "MatMulNBits"])
def test_products_with_packed_weights(op):
    model = one_node(op, [[3, 64], [1024], [32]], None, MS, K=64, N=32)
    assert flops_of(model)["n"] == 2 * 3 * 64 * 32


@pytest.mark.parametrize(
    "model",
    [
        one_node("Mystery", [[4, 4]], [4, 4]),
        one_node("NonMaxSuppression", [[1, 9, 4], [1, 1, 9]], [5, 3]),
        one_node("Attention", [HEADS, HEADS, HEADS, None, *[[1, 8, "past", 64]] * 2], HEADS, outputs=3),
        one_node("MultiHeadAttention", [*[TOKEN] * 3, PAST, PAST], TOKEN, MS, 3, past_present_share_buffer=1),
    ],
)
def test_an_unknown_amount_is_missing(model):
    assert flops_of(model).isna()["n"]


def test_a_kernel_counts_all_that_its_name_spells(tmp_path):
    names = ["__myl_GathAddMul_myl0_0", "__myl_ReshTranEtc_myl0_1", "__myl_ReshTran_myl0_2"]
    layers = [layer(name, "kgen", [f"t{i}"], [f"t{i + 1}"]) for i, name in enumerate(names)]
    flops = Workspace([made.engine(tmp_path, layers)]).work().flops
    assert flops.fillna(-1).tolist() == [2 * 32 * 16 * 16, -1, 0]


def looping(op, stops_early=False):
    product = helper.make_node("MatMul", ["s", "w"], ["next"], "product")
    weights = [
        numpy_helper.from_array(np.ones((4, 4), "f"), "w"),
        numpy_helper.from_array(np.array(5), "trips"),
        numpy_helper.from_array(np.array(True), "always"),
    ]
    if op == "Scan":
        add = helper.make_node("Add", ["next", "item"], ["sum"], "add")
        ends = [value("s", [2, 4]), value("item", [2, 4])], [value("sum", [2, 4])]
        body = helper.make_graph([product, add], "body", *ends, value_info=[value("next", [2, 4])])
        owner = helper.make_node("Scan", ["x", "items"], ["y"], "owner", body=body, num_scan_inputs=1)
    else:
        going = helper.make_node(
            "Less" if stops_early else "Identity", ["i", "trips"] if stops_early else ["c"], ["go"]
        )
        inputs = [value("i", [], TensorProto.INT64), value("c", [], TensorProto.BOOL), value("s", [2, 4])]
        outputs = [value("go", [], TensorProto.BOOL), value("next", [2, 4])]
        body = helper.make_graph([product, going], "body", inputs, outputs)
        owner = helper.make_node("Loop", ["trips", "always", "x"], ["y"], "owner", body=body)
    inputs = [value("x", [2, 4]), value("items", [5, 2, 4])]
    return helper.make_model(helper.make_graph([owner], "g", inputs, [value("y", [2, 4])], weights))


@pytest.mark.parametrize("op", ["Loop", "Scan"])
def test_a_body_counts_once_for_each_trip(op):
    flops = flops_of(looping(op))
    assert (flops["product"], flops["owner"]) == (5 * 64, 0)


def test_a_loop_that_may_stop_early_has_no_known_amount():
    assert flops_of(looping("Loop", stops_early=True)).isna()["product"]


@pytest.mark.filterwarnings("ignore")
def test_operators_of_pytorch():
    torch = pytest.importorskip("torch")
    from torch._higher_order_ops.map import map as for_each
    from torch._higher_order_ops.scan import scan

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.fc, self.cell = torch.nn.Linear(4, 4), torch.nn.LSTMCell(4, 3)
            self.gru, self.conv = torch.nn.GRU(4, 8, 2, bidirectional=True), torch.nn.Conv2d(5, 6, 1)

        def forward(self, state, items):
            scanned = scan(lambda c, x: (self.fc(c) + x, (c * x).clone()), state, items)
            products = torch.tensordot(items, state, 2), torch.addbmm(state[:, :2], items, items.mT)
            layers = self.gru(items)[0], self.cell(state), self.conv(items)
            return scanned, for_each(self.fc, items), products, layers

    flops = flops_of(torch.export.export(Model().eval(), (torch.ones(2, 4), torch.ones(5, 2, 4))))
    assert flops.filter(like="/linear").tolist() == [5 * 64, 5 * 64]
    assert flops.filter(like="/add").tolist() == [5 * 8]
    assert flops["tensordot"] == 2 * 5 * 8
    assert flops["addbmm"] == 2 * 5 * 2 * 2 * 4
    assert flops["gru"] == 2 * 10 * 2 * 24 * (4 + 8 + 16 + 8)
    assert flops["lstm_cell"] == 2 * 2 * 12 * (4 + 3)
    assert flops["conv2d"] == 2 * 5 * 6 * 8


def dynamic_model():
    nodes = [made.onnx_conv("conv", "x", "t"), node("Relu", "relu", ["t"], "y")]
    return made.model(nodes, {"w": (8, 8, 3, 3)}, ("batch", 8, 4, 4))


@pytest.mark.parametrize("sizes", [{"batch": 3}, {"x": (3, 8, 4, 4)}, {"x": np.array([3, 8, 4, 4])}])
def test_the_user_gives_the_dynamic_sizes(sizes):
    assert flops_of(dynamic_model(), sizes=sizes).tolist() == [2 * 3 * 128 * 72, 3 * 128]


def test_sizes_may_be_expressions():
    model = one_node("MatMul", [["2*n + 1", 7], [7, "n"]], ["2*n + 1", "Max(1, n)"])
    assert flops_of(model, sizes={"n": 4})["n"] == 2 * 9 * 7 * 4


@pytest.mark.parametrize(
    ("sizes", "said"),
    [
        ({"btach": 3}, "batch"),
        ({"batch": -1}, "whole number"),
        ({"batch": 2.5}, "whole number"),
        ({"x": (3, 9, 4, 4)}, "fixed"),
        ({"x": 3}, "whole shape"),
        (3, "dict"),
    ],
)
def test_wrong_sizes_are_explained(sizes, said):
    with pytest.raises(stagemap.StagemapError, match=said):
        flops_of(dynamic_model(), sizes=sizes)


def test_a_batch_size_is_carried_through_an_engine(tmp_path):
    x, a, b = (tensor(name, shape=(-1, 32, 16, 16)) for name in "xab")
    rows, y = tensor("rows", "Half", (-1, 512)), tensor("y", "Half", (-1, 10))
    layers = [
        conv("conv", x, a),
        made.reformat("flat", a, b),
        layer("flat", "Shuffle", [b], [rows]),
        layer("fc_myl0_1", "gemm", [rows], [y]),
    ]
    flops = flops_of(made.engine(tmp_path, layers), sizes={"x": (2, 32, 16, 16)})
    assert flops["conv"] == 2 * 2 * 32 * 32 * 9 * 256
    assert flops["fc_myl0_1"] == 2 * 32 * 512 * 10
