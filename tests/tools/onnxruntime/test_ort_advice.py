"""Findings about ONNX Runtime: real sessions on a CPU, and synthetic profiles of a GPU."""

import json
import platform

import numpy as np
import onnx
import pytest
import synthetic_layers as made
from onnx import numpy_helper
from synthetic_layers import node, onnx_conv

from stagemap import Workspace

pytestmark = pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")
on_x86 = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="x86's kernels")
GPU, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def found(*sources):
    return Workspace(list(sources)).findings().set_index("rule")


def saved(folder, nodes, weights, shape=made.IMAGE):
    model = made.model(nodes, {}, shape)
    random = np.random.default_rng(0)
    model.graph.initializer.extend(
        numpy_helper.from_array(random.normal(size=s).astype("f"), n) for n, s in weights.items()
    )
    model.ir_version = 8
    onnx.save(onnx.shape_inference.infer_shapes(model), folder / "model.onnx")
    return folder / "model.onnx"


def session(path, shape=made.IMAGE):
    """The optimised model and the profile."""
    ort = pytest.importorskip("onnxruntime")
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level, options.enable_profiling = 1, 3, True
    options.optimized_model_filepath = str(path.with_suffix(".optimized.onnx"))
    options.profile_file_prefix = str(path.with_suffix(""))
    running = ort.InferenceSession(path, options, providers=[CPU])
    for _ in range(12):
        running.run(None, {"x": np.ones(shape, "f")})
    return options.optimized_model_filepath, running.end_profiling()


def residual_block(folder, shape=made.IMAGE):
    nodes = [
        onnx_conv("a", "x", "t", "u"),
        onnx_conv("b", "t", "r", "v"),
        node("Add", "add", ["t", "r"], "y"),
    ]
    return saved(folder, nodes, dict.fromkeys("uv", (32, 32, 3, 3)), shape)


@on_x86
def test_the_advice_to_quantise_to_uint8_works(tmp_path):
    quantization = pytest.importorskip("onnxruntime.quantization")
    model = residual_block(tmp_path)

    def quantized(name, **options):
        class Samples(quantization.CalibrationDataReader):
            left = iter([{"x": np.ones(made.IMAGE, "f")}])

            def get_next(self):
                return next(self.left, None)

        quantization.quantize_static(model, tmp_path / name, Samples(), **options)
        return found(tmp_path / name, *session(tmp_path / name))

    assert "activation_type=QuantType.QUInt8" in quantized("s8.onnx").message["quantization_not_applied"]
    mended = quantized("u8.onnx", activation_type=quantization.QuantType.QUInt8)
    assert "quantization_not_applied" not in mended.index
    assert not mended.message.str.contains("QUInt8").any()


def test_dynamic_quantisation_takes_but_suits_no_convolution(tmp_path):
    quantization = pytest.importorskip("onnxruntime.quantization")
    nodes = [onnx_conv("conv", "x", "t"), node("MatMul", "fc", ["t", "m"], "y")]
    model, path = saved(tmp_path, nodes, {"w": (32, 32, 3, 3), "m": (16, 512)}), tmp_path / "dynamic.onnx"
    quantization.quantize_dynamic(model, path, weight_type=quantization.QuantType.QUInt8)
    table = found(path, *session(path))
    assert "quantization_not_applied" not in table.index
    assert "quantize_static" in table.message["dynamic_convolution"]


@on_x86
def test_nobody_is_told_to_feed_an_internal_layout(tmp_path):
    model = residual_block(tmp_path)
    assert "cannot be fed" in found(model, *session(model)).message["io_reformat"]


@pytest.mark.parametrize(("producer", "advised"), [("pytorch", True), ("onnxruntime.transformers", False)])
def test_an_optimiser_is_not_advised_for_its_own_output(tmp_path, producer, advised):
    nodes = [
        node("MatMul", "scores", ["x", "x"], "s"),
        node("Softmax", "softmax", ["s"], "p"),
        node("MatMul", "mix", ["p", "x"], "y"),
    ]
    model = onnx.load(path := saved(tmp_path, nodes, {}))
    model.producer_name = producer
    onnx.save(model, path)
    assert ("transformers.optimizer" in found(path, *session(path)).message["unfused_attention"]) == advised


def test_the_profile_gives_the_dynamic_sizes(tmp_path):
    model = residual_block(tmp_path, ("batch", 32, "height", 16))
    ws = Workspace([model, *session(model, (3, 32, 8, 16))])
    for stage in (0, 1):
        assert ws.work(stage).query("category == 'conv'").flops.tolist() == [2 * 3 * 32 * 128 * 32 * 9] * 2
    with pytest.warns(UserWarning, match="other sizes"):
        assert ws.work(1, sizes={"x": (1, 32, 8, 16)}).time_ms.isna().all()


def gpu_profile(folder, rows, run_us):
    events = []
    for start in range(0, 20 * run_us, run_us):
        at = start
        for index, (name, op, provider, us) in enumerate(rows):
            arguments = {"op_name": op, "provider": provider, "node_index": str(index)}
            events.append(
                {"cat": "Node", "name": f"{name}_kernel_time", "ts": at, "dur": us, "args": arguments}
            )
            at += us
        events.append({"cat": "Session", "name": "model_run", "ts": start, "dur": run_us - 1, "args": {}})
    path = folder / "profile.json"
    path.write_text(json.dumps([{"ph": "X", "pid": 1, "tid": 1, **event} for event in events]))
    return path


@pytest.mark.parametrize("with_model", [True, False])
def test_a_fallback_to_the_cpu_comes_with_its_copies(tmp_path, with_model):
    nodes = [
        onnx_conv("a", "x", "t"),
        node("MemcpyToHost", "down", ["t"], "h"),
        node("Erf", "odd", ["h"], "e"),
        node("MemcpyFromHost", "up", ["e"], "d"),
        onnx_conv("b", "d", "y"),
    ]
    times = zip(nodes, (50, 1500, 3000, 900, 50), strict=True)
    profile = gpu_profile(
        tmp_path, [(n.name, n.op_type, CPU if n.name == "odd" else GPU, us) for n, us in times], 5501
    )
    table = found(*[saved(tmp_path, nodes, {"w": (32, 32, 3, 3)})][:with_model], profile)
    assert table.index[0] == "fallback"
    assert table.nodes["fallback"] == ["down", "odd", "up"]
    assert table.percent["fallback"] == pytest.approx(100 * 5400 / 5500, abs=0.1)
    assert "odd (Erf) ran on CPUExecutionProvider" in table.message["fallback"]
    assert "layout_reformat" not in table.index


@pytest.mark.parametrize("with_model", [True, False])
def test_a_copy_to_the_device_is_a_transfer_and_no_conversion(tmp_path, with_model):
    nodes = [node("MemcpyFromHost", "up", ["x"], "d"), onnx_conv("a", "d", "y")]
    profile = gpu_profile(tmp_path, [("up", "MemcpyFromHost", GPU, 400), ("a", "Conv", GPU, 50)], 451)
    table = found(*[saved(tmp_path, nodes, {"w": (32, 32, 3, 3)})][:with_model], profile)
    assert (table.index[0], table.nodes.iloc[0], table.time_ms.iloc[0]) == ("host_transfer", ["up"], 0.4)
    assert table.message.iloc[0].startswith("Find the operators that run on the CPU")
    assert not table.message.str.contains("layout|IOBinding|that type").any()


def test_launches_are_not_ranked_and_shape_work_is_no_fallback(tmp_path):
    nodes = [
        onnx_conv("conv", "x", "t"),
        node("Relu", "relu", ["t"], "r"),
        node("Shape", "shape", ["r"], "s"),
        node("Reshape", "view", ["r", "s"], "y"),
    ]
    rows = [(n.name, n.op_type, CPU if n.name == "shape" else GPU, 30) for n in nodes]
    table = found(saved(tmp_path, nodes, {"w": (32, 32, 3, 3)}), gpu_profile(tmp_path, rows, 9300))
    assert list(table.index) == ["unfused_activation", "launch_times"]
    assert table.time_ms.isna().all()


def test_a_profile_alone_gives_the_sizes_and_leaves_out_packed_weights(tmp_path):
    model = saved(tmp_path, [node("MatMul", "fc", ["x", "m"], "y")], {"m": (16, 512)}, ("rows", 16))
    ws = Workspace([model, session(model, (3, 16))[1]])
    for stage in ws:
        row = ws.work(stage).iloc[0]
        assert (row.flops, row.bytes) == (2 * 3 * 16 * 512, 4 * (3 * 16 + 16 * 512 + 3 * 512))
