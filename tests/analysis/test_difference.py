"""Why two builds differ, with one time for each module. Engines without a file name here are synthetic."""

import itertools
import json

import pytest
import synthetic_layers as made
from synthetic_layers import FP32, INT8, conv, layer, node, tensor

import stagemap
from stagemap import StagemapError, Workspace

pytestmark = pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")

A, B, FC = "/a/Conv", "/b/Conv", "/fc/Gemm"
WEIGHTS = {"u": (32, 32, 3, 3), "v": (32, 32, 3, 3), "w": (8192, 8)}


def float_model():
    nodes = [made.onnx_conv(A, "x", "t", "u"), made.onnx_conv(B, "t", "s", "v")]
    return made.model(
        [*nodes, node("Flatten", "/Flatten", ["s"], "f"), node("Gemm", FC, ["f", "w"], "y")], WEIGHTS
    )


def quantised_model():
    def pair(name, source):
        return [
            node("QuantizeLinear", f"q_{name}", [source, "scale"], f"{source}q"),
            node("DequantizeLinear", f"dq_{name}", [f"{source}q", "scale"], f"{source}d"),
        ]

    nodes = [
        *pair("a", "x"),
        made.onnx_conv(A, "xd", "t", "u"),
        *pair("b", "t"),
        made.onnx_conv(B, "td", "s", "v"),
    ]
    nodes += [node("Flatten", "/Flatten", ["s"], "f"), *pair("fc", "f"), node("Gemm", FC, ["fd", "w"], "y")]
    return made.model(nodes, WEIGHTS | {"scale": ()})


def head(source, ms):
    return layer(FC, "gemm", [source], [tensor("y", "Half", (1, 8))], [FC], ms=ms)


def precisions(folder, runs=100):
    """The convolutions gain 0.1 ms, and two Quantize layers add 0.15. One has swallowed the Flatten."""
    x, t, flat = tensor("xq", INT8), tensor("tq", INT8), tensor("fq", "Int8", (1, 8192))
    fp16 = [conv(A, "x", "t", cites=[A], ms=0.3), conv(B, "t", "s", cites=[B], ms=0.2), head("s", 0.05)]
    int8 = [
        layer("q_a", "Reformat", ["x"], [x], ["q_a"], Origin="QDQ", ms=0.11),
        conv(A, x, t, cites=[A], ms=0.14),
        conv(B, t, "s", cites=[B], ms=0.26),
        layer("q_fc", "Reformat", ["s"], [flat], ["/Flatten", "q_fc"], Origin="QDQ", ms=0.04),
        head(flat, 0.05),
    ]
    stages = {"onnx": float_model(), "fp16": made.engine(folder, fp16, "fp16", runs=runs)}
    return Workspace(
        stages | {"qdq": quantised_model(), "int8": made.engine(folder, int8, "int8", runs=runs)}
    )


def test_the_parts_say_what_gained_what_ate_the_gain_and_what_to_do(tmp_path):
    table = precisions(tmp_path).findings("int8", against="fp16")
    assert list(table.rule) == ["unfused_qdq", "int8_float_output", "small_changes", "less_time"]
    assert list(table.time_ms) == pytest.approx([0.15, 0.06, 0, -0.16])
    assert list(table.percent) == pytest.approx([100 * ms / 0.55 for ms in table.time_ms])
    assert list(table.nodes) == [["q_a", "q_fc"], [B], [FC], [A]]
    assert list(table.nodes_a) == [[], [B], [FC], [A]]
    assert list(table.module) == ["a", "b", "fc", "a"]
    assert list(table.verdict) == ["slower", "slower", "same", "faster"]
    assert table.message[0].startswith("Quantise the residual branches")
    assert "Adds 150 µs (27.3%)." in table.message[0]
    assert "2 layers in a, fc; the largest, with 73%, is q_a, at the input." in table.message[0]
    assert table.message[3].startswith("Saves 160 µs (29.1%). Less time in convolutions: 300 µs to 140 µs.")
    assert "In all, convolutions went from 500 µs to 400 µs." in table.message[3]


def test_the_other_way_round_a_cause_that_is_gone_is_a_gain_without_advice(tmp_path):
    table = precisions(tmp_path).findings("fp16", against="int8")
    assert list(table.rule) == ["more_time", "small_changes", "int8_float_output", "unfused_qdq"]
    assert table.message[0].startswith("Try these layers in int8, as 'int8' has them. Adds 160 µs")
    assert table.message[3].startswith("Saves 150 µs (25%). Unfused Q/DQ (only in 'int8')")
    assert (table.nodes[3], table.nodes_a[3]) == ([], ["q_a", "q_fc"])


def test_work_that_should_have_gained_is_named_though_it_did_not_change(tmp_path):
    x, wide = tensor("x", INT8), tensor("t", FP32)
    before = [conv(A, tensor("x", FP32), wide, ms=0.1), conv(B, wide, tensor("y", FP32), ms=0.5)]
    after = [conv(A, x, wide, ms=0.05), before[1]]
    ws = Workspace({"fp32": made.engine(tmp_path, before, "a"), "int8": made.engine(tmp_path, after, "b")})
    first = ws.findings("int8", against="fp32").iloc[0]
    assert (first.rule, first.nodes, first.time_ms, first.time_ms_b) == (
        "quantization_not_applied",
        [B],
        0,
        0.5,
    )


def test_a_module_has_one_time_and_its_overhead_is_apart(tmp_path):
    ws = precisions(tmp_path)
    timings = ws.timings("int8").set_index("module")
    assert timings.time_ms.to_dict() == pytest.approx({"a": 0.25, "b": 0.26, "fc": 0.09})
    assert timings.overhead_ms.to_dict() == pytest.approx({"a": 0.11, "b": 0, "fc": 0.04})
    for by in ("region", "module"):
        rows = ws.compare("fp16", "int8", by=by).set_index("module").loc[timings.index]
        assert list(rows.time_ms_b) == pytest.approx(list(timings.time_ms))
        assert list(rows.overhead_ms_b) == pytest.approx(list(timings.overhead_ms))
        assert list(rows.overhead_ms_a) == [0, 0, 0]


def test_a_row_of_operators_holds_no_overhead(tmp_path):
    ws = precisions(tmp_path)
    by_op, by_category = (ws.timings("int8", by=by).set_index(by).time_ms for by in ("op", "category"))
    assert by_op.to_dict() == pytest.approx({"Conv": 0.4, "(quantize)": 0.15, "Gemm": 0.05})
    assert by_category.to_dict() == pytest.approx({"conv": 0.4, "quantize": 0.15, "matmul": 0.05})
    assert ws.compare("fp16", "int8", by="op").op[0] == "(quantize)"
    assert "QuantizeLinear" in set(ws.timings("int8", by="op", on="qdq").op)


@pytest.mark.parametrize(("runs", "is_judged"), [(1, False), (2, False), (3, True)])
def test_no_verdict_comes_from_one_or_two_runs(tmp_path, runs, is_judged):
    ws = precisions(tmp_path, runs)
    parts = ws.findings("int8", against="fp16")
    assert list(parts.time_ms) == pytest.approx([0.15, 0.06, 0, -0.16])
    assert set(parts.message.str.contains("no verdict")) == {not is_judged}
    for table in (parts, ws.compare("fp16", "int8"), ws.compare("fp16", "int8", by="precision")):
        assert set(table.verdict.notna()) == {is_judged}


def test_no_verdict_comes_from_the_division_of_a_merged_layer(tmp_path):
    """One build merges two siblings. The narrow one's module also has a layer that both builds time."""
    names = ["/wide/Conv", "/narrow/Conv", "/narrow/Conv_1", "/last/Conv"]
    ends = [("x", "p", "u"), ("x", "q", "n"), ("q", "r", "m"), ("p", "y", "v")]
    weights = WEIGHTS | {"n": (1, 32, 3, 3), "m": (1, 1, 3, 3)}
    model = made.model([made.onnx_conv(name, *own) for name, own in zip(names, ends, strict=True)], weights)

    def build(name, first, last_ms):
        rest = [
            conv(names[2], "q", "r", cites=names[2:3], ms=0.01),
            conv(names[3], "p", "y", cites=names[3:], ms=last_ms),
        ]
        return made.engine(tmp_path, [*first, *rest], name)

    merged = [layer(" || ".join(names[:2]), "CaskConvolution", ["x"], ["p", "q"], names[:2], ms=0.09)]
    apart = [
        conv(names[0], "x", "p", cites=names[:1], ms=0.04),
        conv(names[1], "x", "q", cites=names[1:2], ms=0.02),
    ]
    ws = Workspace({"onnx": model, "a": build("a", merged, 0.1), "b": build("b", apart, 0.2)})
    verdicts = ws.compare("a", "b", by="module").set_index("module").verdict.fillna("none")
    assert verdicts.to_dict() == {"last": "slower", "narrow": "none", "wide": "faster"}
    assert list(ws.compare("a", "b").verdict) == ["slower", "same", "faster"]


def test_a_convolution_is_judged_with_its_activation_only_where_both_builds_fuse_that(tmp_path):
    first, second = ([f"/net/{block}/conv/Conv", f"/net/{block}/act/Relu"] for block in "ab")
    other = [
        conv(first[0], "x", "t1", cites=first[:1], ms=0.15),
        layer(f"PWN({first[1]})", "PointWiseV2", ["t1"], ["t2"], first[1:], ms=0.15),
        conv(" + ".join(second), "t2", "y", cites=second, ms=0.1, Activation="RELU"),
    ]
    engines = {"a": made.engine(tmp_path, made.fused_blocks(), "a"), "b": made.engine(tmp_path, other, "b")}
    table = Workspace({"onnx": made.two_blocks(), **engines}).compare("a", "b", by="module")
    assert table.set_index("module").verdict.dropna().to_dict() == {"net.b.conv": "faster"}


def test_a_region_is_named_for_what_takes_its_time():
    table = stagemap.example("runtimes").compare("eager", "inductor").set_index("region")
    assert table.holds["max_pool2d"] == "max_pool2d + batch_norm + relu"
    assert table.module["max_pool2d"] == "encoder"


@pytest.mark.parametrize("name", ["precisions", "runtimes"])
def test_the_parts_add_up_and_hold_each_timed_layer_once(name):
    ws = stagemap.example(name)
    timed = ws.summary().dropna(subset="time_ms").stage
    for a, b in itertools.permutations(timed, 2):
        parts = ws.findings(b, against=a)
        assert parts.time_ms.sum() == pytest.approx(ws.compare(a, b).delta_ms.sum())
        assert parts.time_ms.is_monotonic_decreasing
        for stage, column in ((a, "nodes_a"), (b, "nodes")):
            assert sorted(parts[column].sum()) == sorted(ws[stage].profile.query("time_ms > 0").node)


def test_what_only_one_profile_times_is_no_gain(tmp_path):
    graph, profile = made.engine(tmp_path, made.fused_blocks(), "b")
    cut = json.loads(profile.read_text())[:3]
    ws = Workspace(
        {"onnx": made.two_blocks(), "a": made.engine(tmp_path, made.fused_blocks(), "a"), "b": (graph, cut)}
    )
    parts = ws.findings(against="a").set_index("rule").time_ms
    assert parts.to_dict() == pytest.approx({"small_changes": 0, "unattributed": -0.3})


@pytest.mark.parametrize(
    ("stage", "against", "message"),
    [
        ("int8", "int8", "which is the stage itself"),
        ("int8", "onnx", "'onnx' .* has no timings"),
        ("qdq", "fp16", "Did you mean the timed stage that was made from it: 'int8'"),
        ("int8", "fp61", "Did you mean 'fp16'"),
    ],
)
def test_two_timed_builds_are_needed(tmp_path, stage, against, message):
    with pytest.raises(StagemapError, match=message):
        precisions(tmp_path).findings(stage, against=against)


def test_why_int8_is_no_faster_for_resnet18(corpus):
    plain, qat = corpus / "tensorrt/trex-resnet18", corpus / "tensorrt/trex-resnet18-qat"
    stages = {"onnx": plain / "model.onnx", "fp16": (plain / "fp16.layers.json", plain / "fp16.profile.json")}
    ws = Workspace(
        stages | {"qdq": qat / "qat.model.onnx", "int8": (qat / "qat.layers.json", qat / "qat.profile.json")}
    )
    parts = ws.findings("int8", against="fp16")
    first = parts.iloc[0]
    assert (first.rule, len(first.nodes), round(first.time_ms, 3)) == ("unfused_qdq", 10, 0.232)
    assert (
        "10 layers all over the network; the largest, with 26%, is QuantizeLinear_2, at the input"
        in first.message
    )
    assert "In all, convolutions went from 846 µs to 697 µs." in parts.message.iloc[-1]
    assert parts.time_ms.sum() == pytest.approx(1.09568 - 1.016832)
    regions = ws.compare("fp16", "int8")
    assert regions.verdict.isna().all()
    assert regions.set_index("module").time_ms_b["fc"] == pytest.approx(0.02048)
    assert ws.timings("int8").set_index("module").time_ms["fc"] == pytest.approx(0.02048)
