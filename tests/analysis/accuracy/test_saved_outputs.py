"""`Workspace.accuracy` on values that were saved elsewhere, which needs no runtime."""

import base64
import contextlib
import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_models import model, node

import stagemap
from stagemap import StagemapError, examples

RESNET = examples.folder("resnet")
NAMES = ["/a/Relu", "/b/Neg"]
MODEL = model([node("Relu", "x", "t", NAMES[0]), node("Neg", "t", "y", NAMES[1])], {"x": [2]}, "y")
GOOD = {"t": np.float32([1, 2]), "y": np.float32([-1, -2])}
BAD = {"t": np.float32([1, 2]), "y": np.float32([-1, -3])}


def encoded(array):
    content = io.BytesIO()
    np.save(content, array)
    values = {"array": base64.b64encode(content.getvalue()).decode(), "polygraphy_class": "ndarray"}
    return {"values": values, "polygraphy_class": "LazyArray"}


def polygraphy(path, iterations=1, **runs):
    """A synthetic file in the form of `polygraphy run --save-outputs`."""
    listed = [
        [f"{runner}-runner-N0", [{"outputs": {name: encoded(a) for name, a in run.items()}}] * iterations]
        for runner, run in runs.items()
    ]
    path.write_text(json.dumps({"lst": listed, "polygraphy_class": "RunResults"}))
    return path


def ones(stage):
    tensors = stage.tensors[stage.tensors.role.isin(["activation", "output"])]
    return {name: np.ones(shape, "f") for name, shape in zip(tensors.tensor, tensors["shape"], strict=True)}


@pytest.fixture
def workspace():
    return stagemap.Workspace({"fp32": MODEL, "fp16": MODEL})


@pytest.mark.parametrize("form", ["one file", "two files", "pair", "by stage"])
def test_each_way_to_give_two_runs(workspace, tmp_path, form):
    outputs = {
        "one file": polygraphy(tmp_path / "both", onnxrt=GOOD, other=BAD),
        "two files": (polygraphy(tmp_path / "a", onnxrt=GOOD), polygraphy(tmp_path / "b", onnxrt=BAD)),
        "pair": (GOOD, BAD),
        "by stage": {"fp16": BAD, "fp32": GOOD},
    }[form]
    table = workspace.accuracy("fp32", "fp16", outputs=outputs)
    assert table[["target", "module", "max_rel", "ok"]].to_numpy().tolist() == [
        [NAMES[0], "a", 0, True],
        [NAMES[1], "b", 0.5, False],
    ]


def test_the_result_is_a_colouring_and_goes_into_the_bundle(workspace, tmp_path):
    workspace.accuracy(0, 1, outputs=(GOOD, {**BAD, "t": np.float32([np.nan, 2])}))
    workspace.save(tmp_path / "run.stagemap")
    view = stagemap.StageView(stagemap.open(tmp_path / "run.stagemap"))
    view.color_by = "accuracy"
    view.close()
    with zipfile.ZipFile(tmp_path / "run.stagemap") as bundle:
        assert any(b'"accuracy"' in bundle.read(name) for name in bundle.namelist())


@pytest.mark.parametrize(
    ("first", "second", "ok"),
    [
        ([1, 2], [1, np.nan], False),
        ([1, 2], [1, np.inf], False),
        ([1, np.nan], [1, np.nan], False),
        ([1, np.inf], [1, np.inf], False),
        ([1, -np.inf], [1, -np.inf], True),
        ([0, 0], [0, 0], True),
        ([0, 0], [0, 1e-3], False),
        ([1, -np.inf], [1, np.finfo(np.float32).min], True),
        ([1, -np.inf], [2, -np.inf], False),
        ([1, 2], [1, 2, 3], False),
    ],
)
def test_special_values(workspace, first, second, ok):
    runs = [{"y": np.float32(values)} for values in (first, second)]
    assert workspace.accuracy(0, 1, outputs=runs).ok.tolist() == [ok]


@pytest.mark.parametrize(("source", "first_bad"), [("onnx", "node_max_pool2d"), ("pytorch", "max_pool2d")])
def test_an_engine_s_values_reach_its_layers_and_the_source(tmp_path, source, first_bad):
    workspace = stagemap.example("resnet")
    reference = ones(workspace["onnx"])
    engine = workspace.summary().query("parent == 'onnx' and format == 'tensorrt'").stage.item()
    path = polygraphy(
        tmp_path / "o", trt={**reference, "max_pool2d": reference["max_pool2d"] * 2}, onnxrt=reference
    )
    table = workspace.accuracy(source, engine, outputs=path)
    (bad,) = table[~table.ok].itertuples()
    assert (bad.source, bad.module, bad.max_rel) == (first_bad, "maxpool", 1)
    assert bad.target in set(workspace.trace("onnx", "node_max_pool2d").node) & set(
        workspace[engine].nodes.node
    )
    assert len(table) == len(reference)


def test_real_polygraphy_files(cases):
    models, saved = cases / "tensorrt-rtx" / "resnet", cases / "polygraphy" / "resnet"
    workspace = stagemap.Workspace([models / "model.onnx", models / "int8.onnx"])
    table = workspace.accuracy(0, 1, outputs=(saved / "outputs.json", saved / "outputs.int8.json"))
    assert table.source.nunique() >= 16
    assert table.source[0] == "node_Conv_95"
    assert table.ok.all()
    assert table.max_rel.min() > 0.001
    assert table.cosine.min() > 0.99


def test_one_saved_run_against_a_stage_that_is_run_on_the_saved_inputs(cases):
    pytest.importorskip("onnxruntime")
    saved = cases / "polygraphy" / "resnet"
    workspace = stagemap.Workspace([cases / "tensorrt-rtx" / "resnet" / "model.onnx"] * 2)
    table = workspace.accuracy(0, 1, inputs=saved / "inputs.json", outputs=saved / "outputs.json")
    assert table.ok.tolist() == [True] * 17


def test_every_iteration_is_compared(workspace, tmp_path):
    path = polygraphy(tmp_path / "o", iterations=2, a=GOOD, b=GOOD)
    assert workspace.accuracy(0, 1, outputs=path).ok.all()
    content = json.loads(path.read_text())
    content["lst"][1][1][1]["outputs"]["y"] = encoded(BAD["y"])
    path.write_text(json.dumps(content))
    assert workspace.accuracy(0, 1, outputs=path).max_rel.tolist() == [0, 0.5]
    with pytest.raises(StagemapError, match="number 2 for 'fp32' and 1 for 'fp16'"):
        workspace.accuracy(0, 1, outputs=([GOOD, GOOD], GOOD))


def test_outputs_that_do_not_fit(workspace, tmp_path):
    for outputs, message in (
        ((GOOD, {"other": np.ones(2)}), "None of the tensors saved for 'fp16'"),
        ((GOOD, GOOD, GOOD), "3 runs"),
        (polygraphy(tmp_path / "three", a=GOOD, b=GOOD, c=GOOD), "three holds 3 runs"),
        (polygraphy(tmp_path / "pickled", a={"y": np.array([{}])}), "pickled holds no tensors"),
        (RESNET / "model.onnx", "holds no tensors.*--save-outputs"),
    ):
        with pytest.raises(StagemapError, match=message):
            workspace.accuracy(0, 1, outputs=outputs)


def test_one_run_without_its_inputs_is_refused(workspace):
    pytest.importorskip("onnxruntime")
    with pytest.raises(StagemapError, match=r"same inputs.*--save-inputs"):
        workspace.accuracy(0, 1, outputs=GOOD)


@pytest.mark.filterwarnings("ignore")
@given(random=st.randoms(use_true_random=True))
def test_a_cut_or_corrupt_file_gives_a_table_or_an_error(tmp_path_factory, random):
    path = polygraphy(tmp_path_factory.getbasetemp() / "corrupt.json", a=GOOD, b=BAD)
    content = bytearray(path.read_bytes())
    content[random.randrange(len(content))] = random.choice(content)
    path.write_bytes(content[: random.choice([None, None, random.randrange(len(content))])])
    with contextlib.suppress(StagemapError):
        assert len(stagemap.Workspace([MODEL, MODEL]).accuracy(0, 1, outputs=path)) <= 2
