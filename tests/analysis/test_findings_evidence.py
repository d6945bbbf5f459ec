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
    assert table.empty


def test_a_slow_layer_without_a_cause_is_a_timing_and_no_finding(tmp_path):
    layers = [conv(f"c{i}", f"t{i}", f"t{i + 1}", ms=0.02) for i in range(46)]
    ws = Workspace([made.engine(tmp_path, [*layers, layer("nms", "PluginV2", ["t46"], ["y"], ms=0.08)])])
    assert ws.findings().empty
    slowest = ws.timings(by="node").iloc[0]
    assert (slowest.node, slowest.percent) == ("nms", pytest.approx(8))


def wide(name, channels, spelling=made.HWC8):
    return tensor(name, spelling, (1, channels, 16, 16))


SOFTMAX = layer("softmax", "CaskSoftMaxV2", [wide("h", 255)], [wide("p", 16)])
NMS = layer("boxes", "PluginV2", [wide("h", 255)], ["b"], PluginType="EfficientNMS_TRT")


@pytest.mark.parametrize(
    ("after", "is_hidden"),
    [
        ([layer("decode", "PluginV2", [wide("h", 255)], ["y"])], False),
        ([layer("{ForeignNode[a...b]}", "Myelin", [wide("h", 255)], ["y"])], False),
        ([NMS, conv("second stage", "b", "y")], False),
        ([SOFTMAX, conv("expectation", wide("p", 16), wide("y", 1))], False),
        ([SOFTMAX, conv("learnt", wide("p", 16), "y")], True),
        ([layer("deform", "PluginV2", [wide("h", 255)], ["b"]), conv("next", "b", "y")], True),
        ([conv("mask", wide("h", 255), wide("y", 1))], True),
    ],
)
def test_a_head_keeps_the_width_that_its_task_sets(tmp_path, after, is_hidden):
    table = found(made.engine(tmp_path, [conv("it", "x", wide("h", 255)), *after]))
    assert ("it" in table.nodes.get("misaligned_channels", [])) == is_hidden


@pytest.mark.parametrize("added", [(1, 64, 20, 36), (1, 64, 1, 1), (1, 64, 40, 72)])
def test_a_term_that_a_convolution_adds_is_not_its_filter(added):
    image = "[1,64,20,36]"
    ws = Workspace(
        [
            "[V] [TRT] Engine Layer Information:\n"
            f"Layer(CaskConvolution): Conv_0 + Add_1, Tactic: 0x1, x (Int8{image}), "
            f"r (Float[{','.join(map(str, added))}]) -> a (Int8{image})\n"
            f"Layer(CaskConvolution): Conv_2, Tactic: 0x1, a (Int8{image}), w (Int8[64,64,3,3]) "
            f"-> y (Int8{image})\n"
            "[I] [TRT] done\n"
        ]
    )
    assert ws.work().flops.fillna(-1).tolist() == [-1, 2 * 64 * 64 * 9 * 20 * 36]
    assert ws.findings().empty


@pytest.mark.parametrize(
    ("spelling", "channels", "said"),
    [
        ("ConcMove", 4, "Channels are padded from 3 to 4"),
        ("MoveCastConc", 8, "Give the model an input of 8 channels"),
        ("CastMove", 3, "linear to hwc8"),
        ("ConcMove", 5, None),  # the model's own concat
        ("MoveRelu", 3, None),
    ],
)
def test_a_kernel_that_only_lays_out_the_input_is_a_conversion(tmp_path, spelling, channels, said):
    name, cited = f"__myl_{spelling}_myl0_0", ["/net/a/conv/Conv", "/net/a/act/Relu"]
    nodes = [made.onnx_conv(cited[0], "x", "t"), node("Relu", cited[1], ["t"], "y")]
    layers = [
        layer(name, "kgen", [wide("x", 3, FP16)], [wide("a", channels)], cited, ms=0.3),
        conv("conv_myl0_1", wide("a", channels), "y", cites=cited),
    ]
    ws = Workspace([made.model(nodes, {"w": (32, 3, 3, 3)}, (1, 3, 16, 16)), made.engine(tmp_path, layers)])
    table = ws.findings().set_index("rule")
    assert ("io_reformat" in table.index) == bool(said)
    if said:
        assert said in table.message["io_reformat"]
        overhead = ws.timings().set_index("module").overhead_ms
        assert overhead.to_dict() == pytest.approx({"net.a.conv": 0.3, "net.a.act": 0})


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
    assert list(table.index) == ["fallback"]
    assert finding.module == "odd"
    assert "No engine runs Hardmax." in finding.message


def test_a_share_is_of_all_the_engines_of_a_program(tmp_path):
    nodes = [made.onnx_conv("/a/Conv", "x", "t", "u"), made.onnx_conv("/b/Conv", "t", "y", "v")]
    first = [reformat("/a/Conv", tensor("x", FP32), "r"), conv("/a/Conv", "r", "t", cites=["/a/Conv"])]
    second = [conv("/b/Conv", "t", "y", cites=["/b/Conv"], ms=0.2)]
    engines = made.engine(tmp_path, first, "a"), made.engine(tmp_path, second, "b")
    table = found(made.model(nodes, dict.fromkeys("uv", (32, 32, 3, 3))), *engines)
    assert table.percent["io_reformat"] == pytest.approx(25)


def test_a_real_engine_hid_its_activations_behind_free_layers(corpus):
    folder = corpus / "public/jetson-torchtrt"
    first = found(folder / "test.layers.json", folder / "test.latency.json").iloc[0]
    assert (first.name, len(first.nodes)) == ("unfused_activation", 35)
