"""Findings say what the files show and no more. The engines and their times are synthetic."""

import json

import pytest
import synthetic_layers as made
from synthetic_layers import FP16, FP32, INT8, conv, layer, node, reformat, tensor

from stagemap import Workspace

pytestmark = pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")


def found(*sources):
    return Workspace(list(sources)).findings().set_index("rule")


def noop(source, result):
    return layer(f"noop_{result}", "NoOp", [source], [result], ms=0)


def relu(source, result, **keys):
    return layer("it", "PointWiseV2", [source], [result], Operations=["pwgen::iRelu(arg0)"], **keys)


def test_an_activation_behind_free_layers(tmp_path):
    layers = [conv("c", "x", "a", ms=0.7), noop("a", "b"), noop("b", "c"), relu("c", "y", ms=0.3)]
    assert found(made.engine(tmp_path, layers)).percent["unfused_activation"] == pytest.approx(30)


def test_an_activation_in_two_steps_is_no_second_reader(tmp_path):
    product = layer("times", "ElementWise", ["a", "b"], ["y"], ElementWiseOperation="PROD")
    finding = found(made.engine(tmp_path, [conv("c", "x", "a"), relu("a", "b"), product])).loc[
        "unfused_activation"
    ]
    assert finding.nodes == ["it", "times"]
    assert "second reader" not in finding.message


def test_an_output_behind_a_free_layer(tmp_path):
    layers = [conv("c", "x", "a"), reformat("n", "a", tensor("b", FP32)), noop("b", "y")]
    table = found(made.engine(tmp_path, layers))
    assert "--outputIOFormats to fp16:hwc8" in table.message["io_reformat"]
    assert "precision_reformat" not in table.index


def test_projections_behind_free_layers(tmp_path):
    layers = [
        each for name in "qkv" for each in (noop("x", f"x{name}"), layer(name, "gemm", [f"x{name}"], [name]))
    ]
    assert found(made.engine(tmp_path, layers)).nodes["unmerged_projections"] == ["q", "k", "v"]


def test_integer_arithmetic_is_not_quantisation_that_did_not_take(tmp_path):
    operands = [tensor("bias", "Float"), tensor("x", "Int8"), tensor("w", "Int8")]
    product = layer(
        "fc", "gemm", operands, [tensor("a", "Float")], TacticName="xmma_gemm_i8f32_i8i32_f32", ms=1
    )
    table = found(made.engine(tmp_path, [product, conv("c", tensor("b", INT8), tensor("y", INT8))]))
    assert not {"quantization_not_applied", "fp32_fallback"} & set(table.index)


def test_products_that_merely_surround_a_softmax(tmp_path):
    """As in deformable attention: a projection makes the weights, and another adds a residual."""
    query, position, weights = (
        tensor(n, "Half", (1, 900, size)) for n, size in (("x", 256), ("p", 128), ("w", 128))
    )
    probabilities, mixed = tensor("s", "Half", (1, 900, 128)), tensor("m", "Half", (1, 900, 256))
    layers = [
        layer("weights", "gemm", [query, position], [weights]),
        layer("__myl_MaxrSubExpSumDivMul_myl0_1", "kgen", [weights], [probabilities]),
        layer("__myl_MulSum_myl0_2", "kgen", [probabilities, tensor("sampled", "Half")], [mixed]),
        layer("out", "gemm", [mixed, query], [tensor("y", "Half", (1, 900, 256))]),
    ]
    assert "unfused_attention" not in found(made.engine(tmp_path, layers)).index


def test_a_topk_is_slow_for_its_work(tmp_path):
    layers = [conv(f"c{i}", f"t{i}", f"t{i + 1}", ms=0.012) for i in range(92)]
    scores, best = tensor("t92", FP16, (1, 900)), tensor("y", FP16, (1, 100))
    table = found(made.engine(tmp_path, [*layers, layer("TopK_1", "TopK", [scores], [best], ms=0.096)]))
    assert table.nodes["slow_for_its_work"] == ["TopK_1"]
    assert table.percent["slow_for_its_work"] == pytest.approx(8)


def test_one_run_may_have_stalled_so_it_proves_no_cause(tmp_path):
    layers = [conv(f"c{i}", f"t{i}", f"t{i + 1}", ms=5 if i == 2 else 0.1) for i in range(6)]
    table = found(made.engine(tmp_path, layers, runs=1))
    assert list(table.index) == ["hot_layer", "untrustworthy_profile"]


def test_a_slow_layer_of_unknown_work_gets_a_line(tmp_path):
    layers = [conv(f"c{i}", f"t{i}", f"t{i + 1}", ms=0.02) for i in range(46)]
    table = found(made.engine(tmp_path, [*layers, layer("nms", "PluginV2", ["t46"], ["y"], ms=0.08)]))
    assert table.nodes["hot_layer"] == ["nms"]
    assert "nms takes 8.0%" in table.message["hot_layer"]


def test_without_one_slow_layer_the_repeated_ones_get_a_line(tmp_path):
    layers = [conv(f"c{i}", f"t{i}", f"t{i + 1}", ms=0.02) for i in range(50)]
    assert "49 like it take 100.0%" in found(made.engine(tmp_path, layers)).message["hot_layer"]


@pytest.mark.parametrize(("channels", "odd"), [(40, True), (48, True), (64, False)])
def test_int8_channels_come_in_thirty_twos(tmp_path, channels, odd):
    t = [tensor(f"t{i}", INT8, (1, channels, 16, 16)) for i in range(3)]
    table = found(made.engine(tmp_path, [conv("a", t[0], t[1]), conv("b", t[1], t[2])]))
    assert ("misaligned_channels" in table.index) == odd


def test_a_slice_copied_to_an_output_is_no_conversion():
    table = found(
        "[V] [TRT] Engine Layer Information:\n"
        "Layer(Reformat): Slice_0, Tactic: 0x3e8, x[Float(1,4,64,512)] -> y[Float(1,4,64,32)]\n"
        "[I] [TRT] done\n"
    )
    assert list(table.index) == ["concat_copy"]


def test_names_alone_do_not_tell_what_a_reformat_changes():
    names = ["Reformatting CopyNode for Input Tensor 0 to Conv_0", "Conv_0", "PWN(Relu_1)"]
    table = found(json.dumps({"Layers": names, "Bindings": ["x", "y"]}))
    assert list(table.index) == ["layout_reformat", "missing_detail"]
    assert "does not show whether the type or the layout changes" in table.message["layout_reformat"]


def test_the_wait_for_the_dla_is_no_reformat(tmp_path):
    region = "{ForeignNode[a...b]}"
    layers = [
        layer("x to nvm", "Reformat", [tensor("x", FP32)], ["x copy"], ms=0.07),
        layer(region, "DLA", ["x copy"], ["y copy"], ms=0.01),
        layer("y from nvm", "Reformat", ["y copy"], [tensor("y", FP32)], ms=6),
    ]
    table = found(made.engine(tmp_path, layers))
    assert table.nodes.iloc[0] == [region]
    assert not any("y from nvm" in names for names in table.nodes)


def test_a_finding_gives_its_source_line(cases):
    folder = cases / "tensorrt-rtx/bert"
    table = found(folder / "model.pt2", folder / "model.onnx", folder / "build.log")
    assert table.location["unfused_attention"].partition(":")[0].endswith(".py")


def test_an_opaque_region_says_what_it_holds(tmp_path):
    model = made.model(
        [made.onnx_conv("first", "x", "t"), node("ArgMax", "last", ["t"], "y")], {"w": (32, 32, 3, 3)}
    )
    engine = made.engine(tmp_path, [layer("{ForeignNode[first...last]}", "Myelin", ["x"], ["y"])])
    assert "Inside are Conv, ArgMax" in found(model, engine).message["opaque_region"]


def test_what_stayed_between_two_engines_is_reported_once(tmp_path):
    nodes = [
        made.onnx_conv("/a/Conv", "x", "t", "u"),
        node("Identity", "/a/Identity", ["t"], "same"),
        node("Hardmax", "/odd/Hardmax", ["same"], "s"),
        made.onnx_conv("/b/Conv", "s", "y", "v"),
    ]
    model = made.model(nodes, dict.fromkeys("uv", (32, 32, 3, 3)))
    engines = [
        made.engine(tmp_path, [conv(f"/{name}/Conv", *ends, cites=[f"/{name}/Conv"])], name)
        for name, ends in (("a", "xt"), ("b", "sy"))
    ]
    table = found(model, *engines)
    finding = table.loc["fallback"]
    assert table.percent["hot_layer"].tolist() == pytest.approx([50, 50])
    assert finding.module == "odd"
    assert "No engine runs Hardmax." in finding.message


def test_a_real_engine_hid_its_activations_behind_free_layers(corpus):
    folder = corpus / "public/jetson-torchtrt"
    first = found(folder / "test.layers.json", folder / "test.latency.json").iloc[0]
    assert (first.name, len(first.nodes)) == ("unfused_activation", 35)
