"""Another model's files get a warning and no links."""

import pytest
from sketches import Mapped, engine, layer_names, model

NET = model("a = Conv(x, w); b = Erf(a); c = Conv(b, v)")
UNRELATED = "do not look like stages of one model"


@pytest.mark.parametrize(
    "layers",
    [
        engine("Y = Myelin(x, name='{ForeignNode[/stem/Conv.../fc/Gemm]}')", x=(1, 3, 32, 32), Y=(1, 10)),
        engine("Y = Myelin(x, name='{ForeignNode[a...c]}')", x=(1, 3, 32, 32), Y=(1, 10)),
        layer_names("{ForeignNode[/stem/Conv.../fc/Gemm]}"),
    ],
    ids=["other names and shapes", "other shapes", "names only"],
)
def test_another_models_engine_of_one_region(layers):
    m = Mapped(NET, layers)
    assert m.groups == {}
    assert UNRELATED in m.warnings


@pytest.mark.parametrize("other", ["resnet18", "convnet"])
def test_a_real_engine_of_one_region_is_not_taken_for_a_similar_networks(cases, other):
    m = Mapped(cases / "export" / other / "dynamo.onnx", cases / "tensorrt-rtx/resnet/build.names-only.log")
    assert m.groups == {}
    assert UNRELATED in m.warnings


def test_its_own_engine_of_one_region():
    m = Mapped(NET, layer_names("{ForeignNode[a...c]}"))
    assert m.groups == {"{ForeignNode[a...c]}": "a b c"}
    assert UNRELATED not in m.warnings


def test_the_layer_names_of_another_network_with_as_many_products():
    source = model("a = MatMul(x, w); b = Tanh(a); c = Exp(b); d = MatMul(c, v); e = Sin(d); f = Cos(e)")
    names = "__myl_Fc_myl0_0", "__myl_MaxrSubSumDiv_myl0_1", "__myl_Fc_myl0_2", "__myl_AddSqrtGath_myl0_3"
    m = Mapped(source, layer_names(*names))
    assert m.groups == {}
    assert UNRELATED in m.warnings


def test_layers_named_after_another_exports_nodes_map_with_a_warning():
    blocks = range(4)
    lines = (f"c{n} = Conv({f'r{n - 1}' if n else 'x'}, w{n}); r{n} = Relu(c{n})" for n in blocks)
    names = [f"/block{n}/conv/Conv + /block{n}/Relu" for n in blocks]
    m = Mapped(model("\n".join(lines)), layer_names(*names))
    assert m.groups == {names[n]: f"c{n} r{n}" for n in blocks}
    assert "made from another file" in m.warnings
