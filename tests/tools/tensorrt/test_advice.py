"""Advice fits TensorRT's version and the flags already given. The logs are synthetic."""

import json

import pytest
import synthetic_layers as made

from stagemap import Workspace

pytestmark = pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")


def advice(version, flags, low="Half"):
    """For an engine with a reformat at its input and 25 tiny products, the last five in FP32."""

    def tensor(name, dtype):
        return f"[ {{ Name: {name}, Dimensions: [64,64], Datatype: {dtype}, Format: Row major linear }}]"

    rows = [("Reformatting CopyNode for Input Tensor 0 to mm0", "Reformat", "x", "Float", "t0", low)]
    rows += [
        (f"mm{i}", "gemm", f"t{i}", low if i < 20 else "Float", f"t{i + 1}", low if i < 19 else "Float")
        for i in range(25)
    ]
    info = "[07/01/2026-10:00:00] [I] "
    lines = [
        f"&&&& RUNNING TensorRT.trtexec [TensorRT v{version}] # trtexec --onnx=m.onnx {flags}",
        f"{info}Layer Information:",
        f"{info}Layers:",
        *(
            f"Name: {name}, LayerType: {kind}, Inputs: {tensor(x, a)}, Outputs: {tensor(y, b)}, StreamId: 0"
            for name, kind, x, a, y, b in rows
        ),
        "\nBindings:\nx\nt25",
        f"{info}=== Profile (100 iterations ) ===",
        f"{info}   Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer",
        *(f"{info}       0.50       0.0050       0.0050       3.8   {row[0]}" for row in rows),
        f"{info}      13.00       0.1300       0.1300     100.0   Total",
        "\n&&&& PASSED TensorRT.trtexec\n",
    ]
    return Workspace(["\n".join(lines)]).findings().set_index("rule").message


def test_tensorrt_11_is_told_of_no_flag_that_it_lacks():
    messages = advice("110100", "")
    assert {"io_reformat", "fp32_fallback", "tiny_kernels"} <= set(messages.index)
    assert not messages.str.contains("--fp16|--int8|--useCudaGraph|IOFormats").any()
    assert "autocast" in messages["fp32_fallback"]


@pytest.mark.parametrize(
    ("version", "flags", "rule", "said", "unsaid"),
    [
        ("101601", "--int8", "fp32_fallback", "--fp16 beside --int8", "autocast"),
        ("101601", "--best", "fp32_fallback", "Take any casts to FP32", "--fp16"),
        ("101601", "--best --layerPrecisions=mm24:fp32", "fp32_fallback", "--layerPrecisions", "--fp16"),
        ("101601", "--stronglyTyped", "fp32_fallback", "autocast", "--fp16"),
        ("101601", "--int8", "tiny_kernels", "--useCudaGraph", "11"),
        ("101601", "--int8 --useCudaGraph", "tiny_kernels", "already", "--useCudaGraph"),
        ("110100", "--noCudaGraph", "tiny_kernels", "Leave out --noCudaGraph", "--useCudaGraph"),
        ("8601", "--int8", "io_reformat", "--inputIOFormats to int8:chw", "--outputIOFormats"),
    ],
)
def test_advice_names_a_setting_that_is_not_yet_set(version, flags, rule, said, unsaid):
    action, _, rest = advice(version, flags, "Int8")[rule].partition(" At stake: ")
    assert said in action
    assert unsaid not in action + rest.partition("%)")[2]


def test_torch_tensorrt_has_no_trtexec():
    layers = {"Layers": ["[CONVOLUTION]-[aten_ops.convolution.default]-[conv1/convolution]"]}
    (message,) = Workspace([json.dumps(layers)]).findings().message
    assert "Debugger" in message and "--" not in message


def test_torch_tensorrt_is_not_told_of_a_setting_that_it_ignores(tmp_path):
    names = [f"[CONVOLUTION]-[aten_ops.convolution.default]-[conv{i}/convolution]" for i in (1, 2)]
    wide = made.tensor("a", made.FP32)
    engine = made.engine(tmp_path, [made.conv(names[0], "x", wide), made.conv(names[1], wide, "y")])
    message = Workspace([engine]).findings().set_index("rule").message["fp32_fallback"]
    assert message.startswith("Convert these modules and their inputs with .half()")
    assert "enabled_precisions" not in message


def test_tensorrt_rtx_is_not_told_of_precision_flags(cases):
    messages = Workspace([cases / "tensorrt-rtx/bert/build.log"]).findings().set_index("rule").message
    assert "autocast" in messages["unfused_attention"]
    assert not messages.str.contains("--fp16").any()


@pytest.mark.parametrize(("device", "reported"), [("NVIDIA A100", True), ("NVIDIA GeForce GTX 1070", False)])
def test_a_gpu_without_tensor_cores_is_not_asked_for_them(tmp_path, device, reported):
    engine = made.engine(tmp_path, [made.conv("c", "x", "y", TacticName="sm50_xmma_fprop_ffma")])
    (tmp_path / "latency.json").write_text(json.dumps({"latencies_ms": [0.1] * 9, "device": device}))
    rules = Workspace([*engine, tmp_path / "latency.json"]).findings().rule
    assert ("no_tensor_cores" in set(rules)) == reported
