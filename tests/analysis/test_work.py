import pytest
import synthetic_layers as made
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
