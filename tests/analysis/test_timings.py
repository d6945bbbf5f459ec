import json

import pandas as pd
import pytest
import synthetic_layers as made

import stagemap
from stagemap import StagemapError, StagemapWarning, Workspace

KEYS = ["module", "location", "op", "category", "node"]


@pytest.fixture
def blocks(tmp_path):
    return Workspace([made.two_blocks(), made.engine(tmp_path, made.fused_blocks())])


@pytest.fixture(scope="module")
def precisions():
    return stagemap.example("precisions")


def test_a_reformat_is_charged_to_the_operation_it_serves(blocks):
    table = blocks.timings(depth=2)
    assert list(table.module) == ["net.b", "net.a"]
    assert list(table.time_ms) == pytest.approx([0.35, 0.2])
    assert list(table.overhead_ms) == pytest.approx([0.05, 0])
    assert table.percent.sum() == pytest.approx(100)


def test_a_fused_layer_is_shared_by_work(blocks):
    times = blocks.timings(by="op").set_index("op").time_ms
    assert 0 < times["Relu"] < times["Conv"] / 100


def test_rows_that_match_no_layer_are_unattributed(tmp_path):
    source = made.engine(tmp_path, made.fused_blocks(), extra_rows=[{"Name": "stranger", "ms": 0.04}])
    with pytest.warns(StagemapWarning):
        ws = Workspace([made.two_blocks(), source])
    times = ws.timings().set_index("module").time_ms
    assert times["(unattributed)"] == pytest.approx(0.04)
    assert times.sum() == pytest.approx(0.59)


def test_an_engine_alone_has_timings(tmp_path):
    table = Workspace([made.engine(tmp_path, made.fused_blocks())]).timings(by="category")
    assert table.set_index("category").time_ms.to_dict() == pytest.approx({"conv": 0.5, "reformat": 0.05})
    assert table.overhead_ms.sum() == pytest.approx(0.05)


@pytest.mark.parametrize("by", KEYS)
@pytest.mark.parametrize("on", [None, "onnx", "qdq", "fp32", "int8"])
def test_the_sum_is_the_profiles_total(precisions, by, on):
    table = precisions.timings("int8", by=by, on=on)
    assert table.time_ms.sum() == pytest.approx(precisions["int8"].profile.time_ms.sum())
    assert table[by].is_unique and table[by].notna().all() and table.time_ms.is_monotonic_decreasing


@pytest.mark.parametrize("stage", ["fp32", "int8"])
def test_timings_equal_the_mapping_joined_to_the_profile(precisions, stage):
    joined = precisions.mapping("pytorch", stage).merge(
        precisions[stage].profile, left_on="target", right_on="node"
    )
    expected = (joined.time_ms * joined.share).groupby(joined.source_module).sum()
    assert precisions.timings(stage).set_index("module").time_ms.to_dict() == pytest.approx(
        expected.to_dict()
    )


def test_locations_are_the_models_own_lines(precisions):
    lines = (stagemap.examples.folder("precisions") / "model.py").read_text().splitlines()
    places = [place.split(":") for place in precisions.timings("fp32", by="location").location]
    assert {file for file, _ in places} == {"model.py"}
    assert "x = self.act(x)" in {lines[int(line) - 1].strip() for _, line in places}


def test_without_a_profile_the_table_is_empty_and_says_why(blocks):
    with pytest.warns(StagemapWarning, match="exportProfile"):
        empty = blocks.timings("onnx")
    assert empty.empty
    assert empty.dtypes.equals(blocks.timings().dtypes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "modul"}, "Did you mean 'module'"),
        ({"depth": -1}, "depth is -1"),
        ({"depth": 1.5}, "depth is 1.5"),
        ({"by": "op", "depth": 1}, "module paths"),
    ],
)
def test_bad_arguments_are_explained(blocks, arguments, message):
    with pytest.raises(StagemapError, match=message):
        blocks.timings(**arguments)


@pytest.mark.parametrize(
    ("case", "model", "build"),
    [
        ("resnet18-trt10", "model.onnx", "fp16."),
        ("mobilenetv2-trt10", "model.onnx", "fp16."),
        ("depth-anything-v2-int8", "model.onnx", "int8-fp16."),
        ("trex-resnet18", "model.onnx", "fp16."),
        ("trex-resnet18", "model.onnx", "fp32."),
        ("trex-resnet18-qat", "qat.model.onnx", "qat."),
        ("trex-resnet18-qat", "qat-residual.model.onnx", "qat-residual."),
        ("trex-resnet18-qat", "qat-residual-qgap.model.onnx", "qat-residual-qgap."),
        ("trex-yolo-qat-names-only", "model.from-log.onnx", ""),
    ],
)
@pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")
def test_real_profiles_are_attributed_whatever_their_row_order(corpus, tmp_path, case, model, build):
    folder = corpus / "tensorrt" / case
    count, *rows = json.loads((folder / f"{build}profile.json").read_text())
    (tmp_path / "reversed.json").write_text(json.dumps([count, *rows[::-1]]))
    table, mirrored = (
        Workspace([folder / model, folder / f"{build}layers.json", profile]).timings()
        for profile in (folder / f"{build}profile.json", tmp_path / "reversed.json")
    )
    assert table.time_ms.sum() == pytest.approx(sum(row["averageMs"] for row in rows))
    assert table.percent[table.module == "(unattributed)"].sum() < 2
    pd.testing.assert_frame_equal(table, mirrored)
