"""What `Workspace.sensitivity` takes, refuses and leaves behind."""

import json

import numpy as np
import onnx
import pytest
from quantising import quantise
from small_models import convnet, graph, model, node

import stagemap
from stagemap import StagemapError, StagemapWarning, examples
from stagemap.cli import main

pytest.importorskip("onnxruntime")

FOLDER = examples.folder("precisions")
IMAGES = [{"x": np.random.default_rng(seed).normal(size=(1, 3, 8, 8)).astype("f")} for seed in range(3)]
IMAGE = np.random.default_rng(0).normal(size=(1, 3, 192, 192)).astype("f")


@pytest.fixture(scope="module")
def quantised():
    return quantise(convnet(), "qdq", IMAGES)


@pytest.fixture
def workspace(quantised):
    return stagemap.Workspace({"float": convnet(), "int8": quantised})


def test_the_columns(workspace):
    table = workspace.sensitivity("float", "int8")
    assert list(table) == [
        *("node", "module", "error", "cost_ms", "cause", "weights_share", "remedy", "remedy_gain", "op"),
        *("location", "target", "exclude", "cost_estimated"),
    ]
    assert table.cost_ms.isna().all()
    assert table.equals(workspace.sensitivity("float", "int8"))


def test_the_error_is_the_mean_of_the_metric_over_the_samples(workspace):
    def metric(reference, output):
        reference -= output
        return np.abs(reference).max()

    each = [workspace.sensitivity(0, 1, inputs=x, metric=metric).set_index("node").error for x in IMAGES]
    together = workspace.sensitivity(0, 1, inputs=IMAGES, metric=metric).set_index("node").error
    assert together.to_dict() == pytest.approx((sum(each) / 3).to_dict())
    assert 0 < together.max() < 1


def test_several_outputs_and_samples_of_several_sizes():
    nodes = [node("MatMul", "x w", "y", "product"), node("ArgMax", "y", "best", "argmax", axis=1)]
    source = model(nodes, {"x": ["n", 16]}, "y best", {"w": IMAGE[0, 0, :16, :16]})
    samples, seen = [IMAGE[0, 1, :rows, :16] for rows in range(1, 12)], set()

    def metric(reference, outputs):
        seen.add(tuple(output.shape for output in outputs))
        return np.abs(reference[0] - outputs[0]).max()

    table = stagemap.Workspace([source, quantise(source, "dynamic")]).sensitivity(
        0, 1, inputs=samples, metric=metric
    )
    assert table.node.tolist() == ["product"]
    assert seen == {((rows, 16), (rows, 1)) for rows in range(1, 12)}


def test_a_metric_that_fails_or_is_upside_down(workspace):
    for metric, message in (
        (lambda x, y: 1 / 0, "metric= failed.*two arrays"),
        (lambda x, y: None, "None"),
        ("mse", "function"),
        (lambda x, y: 1 - np.abs(x - y).max(), "gives 1 for equal outputs.*upside down.*1 minus it"),
    ):
        with pytest.raises(StagemapError, match=message):
            workspace.sensitivity(0, 1, metric=metric)


def test_stages_that_do_not_fit(workspace, tmp_path):
    workspace.save(tmp_path / "b")
    for stages, a, b, message in (
        (workspace, "int8", "float", "float model first"),
        (workspace, "float", "float", "quantises nothing"),
        (stagemap.open(tmp_path / "b"), 0, 1, "comes from a bundle"),
        (stagemap.example("precisions"), "pytorch", "qdq", "Such stages here: 'onnx', 'qdq'"),
    ):
        with pytest.raises(StagemapError, match=message):
            stages.sensitivity(a, b)


def test_an_operation_in_a_branch_is_listed_without_an_error():
    branches = {
        key: graph([node("MatMul", "h w", f"{key}_y", key)], {}, f"{key}_y")
        for key in ("then_branch", "else_branch")
    }
    nodes = [node("MatMul", "x w", "h", "outer"), node("If", "flag", "y", "if", **branches)]
    source = model(
        nodes, {"x": [2, 16], "flag": (onnx.TensorProto.BOOL, [])}, "y", {"w": IMAGE[0, 0, :16, :16]}
    )
    workspace = stagemap.Workspace([source, quantise(source, "weights")])
    with pytest.warns(StagemapWarning, match="2 of 3 quantised operations"):
        table = workspace.sensitivity(0, 1)
    assert table.node[0] == "outer"
    assert table.error.notna().tolist() == [True, False, False]


def test_external_weights(workspace, quantised, tmp_path):
    for name, proto in (("a", convnet()), ("b", onnx.ModelProto.FromString(quantised.SerializeToString()))):
        onnx.save(
            proto, tmp_path / name, save_as_external_data=True, location=f"{name}.bin", size_threshold=100
        )
    table = stagemap.Workspace([tmp_path / "a", tmp_path / "b"]).sensitivity(0, 1)
    assert table.equals(workspace.sensitivity(0, 1))


def test_the_result_is_a_colouring_and_goes_into_the_bundle(workspace, tmp_path, capsys):
    table = workspace.sensitivity(0, 1)
    assert f"{len(table)} of {len(table)} operations" in capsys.readouterr().err
    workspace.save(tmp_path / "run.stagemap")
    opened = stagemap.open(tmp_path / "run.stagemap")
    view = stagemap.StageView(opened)
    view.color_by = "sensitivity"
    view.close()
    assert opened._document.annotations["sensitivity"]["float"] == dict(
        zip(table.node, table.error, strict=True)
    )


def test_the_cost_from_onnx_runtime_s_profiles():
    workspace = stagemap.example("precisions")
    table = workspace.sensitivity("onnx", "qdq", inputs=IMAGE).set_index("node")
    assert table.attrs["builds"] == ("fp32", "int8")
    regions = workspace.compare("fp32", "int8").set_index("region")
    convolutions = table[table.op == "Conv"]
    assert convolutions.cost_ms.to_dict() == pytest.approx((-regions.delta_ms[convolutions.index]).to_dict())
    assert convolutions.location.str.startswith("model.py:").all()
    workspace.remove("fp32")
    with pytest.warns(StagemapWarning, match="'onnx' has none"):
        assert workspace.sensitivity("onnx", "qdq", inputs=IMAGE).cost_ms.isna().all()


def test_the_cost_from_tensorrt_s_profiles(tmp_path):
    """Real engines with synthetic times: 3 ms for each float layer, and 1 ms for each quantised one."""
    example, folder = stagemap.example("resnet-int8"), examples.folder("resnet")
    for stage, ms in (("fp32", 3), ("int8", 1)):
        rows = [{"name": name, "averageMs": ms, "timeMs": ms} for name in example[stage].nodes.node]
        (tmp_path / f"{stage}.json").write_text(json.dumps([{"count": 1}, *rows]))
    workspace = stagemap.Workspace({
        "onnx": folder / "model.onnx", "fp32": (folder / "build.log", tmp_path / "fp32.json"),
        "qdq": folder / "qat.onnx", "int8": (folder / "int8.log", tmp_path / "int8.json"),
    })  # fmt: skip
    table = workspace.sensitivity("onnx", "qdq")
    assert table.cost_ms[table.op == "Conv"].notna().all()
    # These have one layer in each build; two in each; and one in float against two.
    names = ["node_Conv_97", "node_Conv_95", "node_Conv_103"]
    assert table.set_index("node").cost_ms[names].tolist() == [3 - 1, 6 - 2, 3 - 2]


def test_the_command(tmp_path, capsys):
    np.save(tmp_path / "images.npy", np.stack([IMAGE[0], -IMAGE[0]]))
    files = [str(FOLDER / name) for name in ("model.pt2", "model.onnx", "qdq.onnx")]
    bundle, inputs = tmp_path / "run.stagemap", ["--inputs", str(tmp_path / "images.npy")]
    assert main(["sensitivity", *files, *inputs, "--format", "json", "-o", str(bundle)]) == 0
    printed = capsys.readouterr()
    expected = stagemap.Workspace(files).sensitivity(1, 2, inputs=[IMAGE, -IMAGE])
    assert [row["node"] for row in json.loads(printed.out)] == expected.node.tolist()
    assert "2 samples" in printed.err
    assert "sensitivity" in stagemap.open(bundle)._document.annotations
    assert main(["sensitivity", *files[::-1], *inputs]) == 0
    assert expected.node[0] in capsys.readouterr().out
    assert main(["sensitivity", *files[:2]]) == 2
    assert "quantised ONNX model" in capsys.readouterr().err
