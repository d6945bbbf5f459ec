"""Each rule on a synthetic engine that has the problem, and on a near miss that does not."""

import json

import pytest
import synthetic_layers as made
from synthetic_layers import FP16, FP32, INT8, conv, layer, node, reformat, tensor

import stagemap
from stagemap import Workspace

pytestmark = pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")

FFMA = "sm80_xmma_fprop_implicit_gemm_f32f32_f32f32_f32_ffma_aligna4"


def gemm(name, *inputs, out, **keys):
    return layer(name, "gemm", [matrix(each) for each in inputs], [matrix(out)], **keys)


def matrix(name):
    return tensor(name, "Half", (4, 64, 64))


def between(*middle):
    """Layers from tensor a to tensor b, away from the bindings."""
    return [conv("first", "x", middle[0]["Inputs"][0]), *middle, conv("last", middle[-1]["Outputs"][0], "y")]


def shuffle(order):
    return layer("it", "Shuffle", ["a"], ["b"], FirstTranspose=order, SecondTranspose=[0, 1, 2, 3])


def softmax(source, result):
    return layer("__myl_MaxrSubExpSumDivMul_myl0_1", "kgen", [matrix(source)], [matrix(result)])


def sigmoid(source, result):
    return layer(
        "it",
        "PointWiseV2",
        [source],
        [result],
        ParameterType="PointWise",
        Operations=["auto const var0 = pwgen::iTanh(arg0);"],
    )


def chain(times):
    return [conv(f"c{i}", f"t{i}", f"t{i + 1}", ms=ms) for i, ms in enumerate(times)]


def narrow(name, channels):
    return tensor(name, shape=(1, channels, 16, 16))


SERVING = "Reformatting CopyNode for Input Tensor 0 to "
# rule -> (layers with the problem, the names to be reported, layers without it)
CASES = {
    "unfused_qdq": (
        between(layer("it", "Reformat", ["a"], [tensor("b", INT8)], Origin="QDQ")),
        ["it"],
        between(reformat("last", "a", tensor("b", INT8))),
    ),
    "precision_reformat": (
        between(reformat("last", "a", tensor("b", FP32))),
        [SERVING + "last"],
        between(reformat("last", "a", tensor("b", FP16))),
    ),
    "layout_reformat": (
        between(reformat("last", "a", tensor("b", FP16))),
        [SERVING + "last"],
        between(layer(SERVING + "last", "NoOp", ["a"], [tensor("b", FP16)], ms=0)),
    ),
    "io_reformat": (
        [reformat("c", tensor("x", FP32), "a"), conv("c", "a", "y")],
        [SERVING + "c"],
        between(reformat("last", "a", tensor("b", FP32))),
    ),
    "concat_copy": (
        between(layer("a copy", "Reformat", ["a"], ["b"], Origin="CONCAT")),
        ["a copy"],
        between(reformat("last", "a", tensor("b", FP16))),
    ),
    "plugin_boundary": (
        between(reformat("p", "a", tensor("r", FP32)), layer("p", "PluginV2", [tensor("r", FP32)], ["b"])),
        [SERVING + "p"],
        between(layer("p", "PluginV2", ["a"], ["b"])),
    ),
    "transpose_copy": (between(shuffle([0, 2, 3, 1])), ["it"], between(shuffle([0, 1, 2, 3]))),
    "int8_float_output": (
        between(conv("it", tensor("a", INT8), "b")),
        ["it"],
        [conv("head", tensor("x", INT8), tensor("y", FP32))],
    ),
    "quantization_not_applied": (
        [conv("q", tensor("x", INT8), "a", ms=0.1), conv("it", "a", "y", ms=0.5)],
        ["it"],
        [conv("q", tensor("x", INT8), "a", ms=0.5), conv("head", "a", "y", ms=0.1)],
    ),
    "fp32_fallback": (
        [conv("half", "x", tensor("a", FP32)), conv("it", tensor("a", FP32), "y")],
        ["it"],
        [conv("all", tensor("x", FP32), tensor("y", FP32))],
    ),
    "no_tensor_cores": (
        [conv("it", "x", "y", TacticName=FFMA)],
        ["it"],
        [
            conv("stem", narrow("x", 3), "a", TacticName=FFMA),
            conv("depthwise", "a", "b", Groups=32, TacticName=FFMA),
            conv("turing", "b", "c", TacticName="ampere_h1688cudnn_128x128_ldg8_relu"),
            conv("ampere", "c", "d", TacticName="ampere_h16816gemm_128x64_ldg8"),
            conv("unknown", "d", "y", TacticName=""),
        ],
    ),
    "misaligned_channels": (
        [conv("in", "x", narrow("a", 20)), conv("out", narrow("a", 20), "y")],
        ["in", "out"],
        [conv("stem", narrow("x", 3), "a"), conv("classes", "a", narrow("y", 21))],
    ),
    "sparsity_unused": (
        [conv("it", "x", "y", HasSparseWeights=1)],
        ["it"],
        [conv("it", "x", "y", HasSparseWeights=1, TacticName="sm80_xmma_fprop_sparse_conv_sptensor16x8x32")],
    ),
    "unfused_attention": (
        [gemm("qk", "q", "k", out="s"), softmax("s", "p"), gemm("pv", "p", "v", out="y")],
        ["qk", "__myl_MaxrSubExpSumDivMul_myl0_1", "pv"],
        [gemm("logits", "x", out="s"), softmax("s", "p"), gemm("expected", "p", out="y")],
    ),
    "unmerged_projections": (
        [gemm(name, "x", out=name) for name in "qkv"],
        ["q", "k", "v"],
        [gemm(name, "x", out=name) for name in ("gate", "up")],
    ),
    "unfused_activation": (
        [conv("c", "x", "a"), sigmoid("a", "y")],
        ["it"],
        [conv("c", "x", "a", Activation="RELU"), sigmoid("a", "y")],
    ),
    "opaque_region": (
        between(layer("{ForeignNode[m...n]}", "Myelin", ["a"], ["b"])),
        ["{ForeignNode[m...n]}"],
        between(layer("{ForeignNode[m...n]}", "Myelin", ["a"], ["b"], ms=0.0001)),
    ),
    "tiny_kernels": (chain([0.004] * 25), [f"c{i}" for i in range(25)], chain([0.004] * 25 + [5])),
    "shape_sync": (
        between(layer("it", "DeviceToShapeHost", ["a"], ["b"])),
        ["it"],
        between(layer("it", "shape_call", ["a"], ["b"], ms=0)),
    ),
    "slow_outlier": (chain([0.1, 0.1, 0.3, 0.1]), ["c2"], chain([0.1, 0.11, 0.12, 0.1])),
}


def found(*sources):
    return Workspace(list(sources)).findings().set_index("rule")


@pytest.mark.parametrize("rule", CASES)
def test_a_rule_names_the_layers_and_spares_the_near_miss(tmp_path, rule):
    faulty, names, sound = CASES[rule]
    finding = found(made.engine(tmp_path, faulty)).loc[rule]
    assert finding.nodes == names
    assert finding.time_ms == pytest.approx(sum(each["ms"] for each in faulty if each["Name"] in names))
    assert rule not in found(made.engine(tmp_path, sound, "sound")).index


@pytest.mark.parametrize(
    "rule",
    sorted(CASES.keys() - {"tiny_kernels", "slow_outlier", "quantization_not_applied"}),
)
def test_a_rule_needs_no_profile(tmp_path, rule):
    table = found(made.engine(tmp_path, CASES[rule][0], timed=False))
    assert table.nodes[rule] == CASES[rule][1]
    assert table.time_ms.isna().all()


def test_no_small_finding_stands_above_a_large_one_and_a_layer_counts_once(tmp_path):
    layers = [
        layer("quantize", "Reformat", [tensor("x", FP32)], [tensor("a", INT8)], Origin="QDQ", ms=0.05),
        conv("slow", tensor("a", INT8), "b", ms=3),
        reformat("last", "b", tensor("c", FP16), ms=0.2),
        conv("last", tensor("c", FP16), "y", ms=0.5),
    ]
    order = list(found(made.engine(tmp_path, layers)).index)
    assert order == ["int8_float_output", "layout_reformat", "unfused_qdq"]


def test_a_sure_saving_stands_above_work_that_might_be_faster(tmp_path):
    layers = [
        layer("quantize", "Reformat", ["x"], [tensor("a", INT8)], Origin="QDQ", ms=0.2),
        conv("slow", tensor("a", INT8), "b", ms=0.4),
        conv("last", "b", "y", ms=0.2),
    ]
    table = found(made.engine(tmp_path, layers))
    assert list(table.index) == ["unfused_qdq", "int8_float_output"]
    assert table.message["int8_float_output"].startswith(
        "Quantise what reads these convolutions' results, above all the other input of a residual Add and "
        "any pooling. At stake: 0.4 ms (50%). Quantised convolutions with float output: 1 layer (slow)."
    )


@pytest.mark.parametrize("name", ["precisions", "runtimes"])
def test_every_finding_begins_with_one_sentence_to_try_and_then_its_stake(name):
    for finding in stagemap.example(name).findings().itertuples():
        action, _, rest = finding.message.partition(". ")
        assert not action.startswith(("The", "It ", "A ", "ONNX"))
        assert rest.startswith(f"At stake: {finding.time_ms:.3g} ms")


def test_a_finding_names_the_source_module(tmp_path):
    finding = found(made.two_blocks(), made.engine(tmp_path, made.fused_blocks())).loc["layout_reformat"]
    assert finding.module == "net.b.conv"
    assert "net.b.conv" in finding.message and "0.05 ms" in finding.message


def test_a_dequantized_convolution_that_runs_in_float(tmp_path):
    nodes = [
        node("QuantizeLinear", "q", ["x", "scale"], "xq"),
        node("DequantizeLinear", "dq", ["xq", "scale"], "xd"),
        node("QuantizeLinear", "wq", ["w", "scale"], "wq_out"),
        node("DequantizeLinear", "wdq", ["wq_out", "scale"], "wd"),
        made.onnx_conv("asked", "xd", "a", "wd"),
        made.onnx_conv("weight_only", "a", "y", "wd"),
    ]
    layers = [conv("asked", "x", "a", cites=["asked"]), conv("weight_only", "a", "y", cites=["weight_only"])]
    table = found(made.model(nodes, {"w": (32, 32, 3, 3), "scale": ()}), made.engine(tmp_path, layers))
    assert table.nodes["quantization_not_applied"] == ["asked"]


@pytest.mark.parametrize(("axes", "slow"), [([1], True), ([2, 3], False), ([-1], False)])
def test_a_reduction_along_a_slow_axis(tmp_path, axes, slow):
    model = made.model([node("ReduceMean", "mean", ["x"], "y", axes=axes)])
    result = tensor(
        "y", shape=[1 if axis in [a % 4 for a in axes] else size for axis, size in enumerate(made.IMAGE)]
    )
    table = found(model, made.engine(tmp_path, [layer("mean", "Reduce", ["x"], [result], ["mean"])]))
    assert ("slow_axis" in table.index) == slow


def test_a_norm_in_two_kernels(tmp_path):
    model = made.model([node("LayerNormalization", "norm", ["x", "w"], "y")], {"w": (16,)})
    layers = [
        layer("__myl_Mean_myl0_0", "kgen", ["x"], ["m"], ["norm"]),
        layer("__myl_SubMulMeanAddSqrtDivMul_myl0_1", "kgen", ["x", "m"], ["y"], ["norm"]),
    ]
    assert len(found(model, made.engine(tmp_path, layers)).nodes["split_norm"]) == 2


def test_a_profile_of_few_runs_or_of_another_build_is_doubted_in_the_summary(tmp_path):
    layers = made.fused_blocks()
    engines = [
        made.engine(tmp_path, layers, "few", runs=3),
        made.engine(tmp_path, layers, "strange", extra_rows=[{"Name": "stranger", "ms": 0.05}]),
        made.engine(tmp_path, [conv("a", "x", "a"), conv("b", "a", "y", median=0.07)], "uneven"),
        made.engine(tmp_path, [conv("a", "x", "a"), conv("b", "a", "y", StreamId=1)], "streams"),
        made.engine(tmp_path, [conv("a", "x", "a"), conv("b", "a", "y", median=0.098)], "sound"),
    ]
    few, strange, uneven, streams, sound = (Workspace([each]).summary().remarks for each in engines)
    assert few[0] == "The times rest on only 3 runs."
    assert strange[0].startswith("Rows with 8.3% of the time name no layer of this stage.")
    assert uneven[0] == "The mean is over 25% from the median in 1 of the layers."
    assert streams[0] == "50% of the time is on side streams, which overlap the main one."
    assert sound.isna().all()
    assert list(found(engines[0]).index) == ["layout_reformat"]


def test_a_names_only_file_names_the_missing_flag():
    table = found(json.dumps({"Layers": ["Conv_0 + Relu_1"], "Bindings": ["x", "y"]}))
    assert "--profilingVerbosity=detailed" in table.message["missing_detail"]


def test_a_source_model_warns_that_nothing_was_checked():
    ws = stagemap.example("precisions")
    with pytest.warns(stagemap.StagemapWarning, match="Nothing was checked"):
        table = ws.findings("qdq")
    assert table.empty
    assert table.dtypes.equals(ws.findings().dtypes)


def test_onnx_runtime_left_the_gelu_between_q_and_dq():
    first = stagemap.example("precisions").findings("int8").iloc[0]
    assert first.rule == "unfused_qdq"
    assert {"conv2d_3_DequantizeLinear", "gelu_QuantizeLinear"} <= set(first.nodes)
    assert first.module.startswith("separable")


def test_stray_qdq_is_the_first_finding_for_resnet18(corpus):
    folder = corpus / "tensorrt/trex-resnet18-qat"
    first = found(folder / "qat.model.onnx", folder / "qat.layers.json", folder / "qat.profile.json").iloc[0]
    layers = json.loads((folder / "qat.layers.json").read_text())["Layers"]
    assert first.name == "unfused_qdq"
    assert first.nodes == [each["Name"] for each in layers if each.get("Origin") == "QDQ"]
    assert first.time_ms == pytest.approx(0.232, abs=5e-4)


@pytest.mark.parametrize("sources", [[], ["model.onnx"]])
def test_attention_is_fused_in_fp16_only(corpus, sources):
    folder = corpus / "tensorrt/depth-anything-v2-int8"
    fp32, fp16 = (
        found(*(folder / name for name in (*sources, f"int8-{kind}.layers.json")))
        for kind in ("fp32", "fp16")
    )
    assert len(fp32.nodes["unfused_attention"]) == 36
    assert "unfused_attention" not in fp16.index
    assert "quantization_not_applied" in fp32.index and "quantization_not_applied" in fp16.index


def test_tensor_core_kernels_are_never_accused(corpus):
    accused = []
    for path in sorted(corpus.glob("tensorrt/*/*layers.json")):
        layers = [each for each in json.loads(path.read_text())["Layers"] if isinstance(each, dict)]
        names = found(path).nodes.get("no_tensor_cores", [])
        accused += [each["TacticName"] for each in layers if each["Name"] in names]
    assert accused
    assert not [tactic for tactic in accused if "h1688" in tactic or "h16816" in tactic]


def test_advice_fits_a_quantiser_at_the_input_and_a_region_on_the_dla(tmp_path):
    quantize = layer("q", "Reformat", [tensor("x", FP32)], [tensor("a", INT8)], Origin="QDQ")
    region = layer("{ForeignNode[c1...c2]}", "DLA", ["a"], ["y"])
    messages = found(made.engine(tmp_path, [quantize, region])).message
    assert "binding" in messages["unfused_qdq"] and "residual" not in messages["unfused_qdq"]
    assert "DLA" in messages["opaque_region"]
