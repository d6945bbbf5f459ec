"""A profile without a graph of its own is a stage: a schedule."""

from contextlib import nullcontext

import pandas as pd
import pytest
from engine_texts import NAMES, TIMES, nvtx_projection, profile_rows, profile_table, times, trtexec_log
from synthetic_layers import two_blocks

import stagemap
from stagemap import StagemapError, StagemapWarning, Workspace

pytestmark = pytest.mark.filterwarnings("error::stagemap.StagemapWarning", "ignore:.*without its layer file")

BY_BLOCK = {"net.a": 0.2, "net.b": 0.35}
NODE_TIMES = {
    "/net/a/conv/Conv": 0.2,
    "/net/a/act/Relu": 0.1,
    "/net/b/conv/Conv": 0.3,
    "/net/b/act/Relu": 0.05,
}
LAYER_RANGES = [(f"TensorRT:{name}", ms, 20, 2, 0) for name, ms in TIMES.items()]
AROUND = [(":step", 0.7, 20, 0, 1), ("TensorRT:ExecutionContext::enqueue", 0.6, 20, 1, 3)]


def by_block(ws, stage=None):
    return ws.timings(stage, depth=2).set_index("module").time_ms.to_dict()


@pytest.mark.parametrize(
    "profile",
    [
        profile_rows(),
        trtexec_log(profile_table()),
        pd.Series(TIMES, name="time_ms"),
        "".join(f"{name}: {ms}ms\n" for name, ms in TIMES.items()) * 3,
        nvtx_projection(AROUND + LAYER_RANGES),
    ],
    ids=["json", "log", "table", "printed", "nsight"],
)
@pytest.mark.parametrize("with_model", [True, False])
def test_a_tensorrt_profile_needs_no_layer_file(profile, with_model):
    ws = Workspace([two_blocks(), profile] if with_model else [profile])
    assert "--exportLayerInfo" in ws.findings().set_index("rule").message["missing_detail"]
    assert list(ws["tensorrt"].nodes.node) == NAMES
    assert by_block(ws) == pytest.approx(BY_BLOCK)


def test_rows_that_all_name_the_models_nodes_time_the_model_itself():
    for profile in (profile_rows(NODE_TIMES), pd.Series(NODE_TIMES, name="time_ms")):
        ws = Workspace([two_blocks(), profile])
        assert [stage.name for stage in ws] == ["onnx"]
        assert times(ws[0]) == times(stagemap.load(two_blocks(), profile=profile)) == NODE_TIMES


def test_two_profiles_of_one_model_are_two_builds():
    model, slower = stagemap.load(two_blocks()), profile_rows({name: 2 * ms for name, ms in TIMES.items()})
    ws = Workspace({"a": (model, profile_rows()), "b": (model, slower)})
    assert ws.parents == {"onnx": None, "a": "onnx", "b": "onnx"}
    assert ws.compare("a", "b").delta_ms.sum() == pytest.approx(0.55)
    assert len(Workspace([model, profile_rows(), slower])) == 3
    ws.add(slower, name="c", parent="onnx")
    assert by_block(ws, "c") == by_block(ws, "b")


def test_load_gives_one_stage_or_says_what_gives_two():
    assert times(stagemap.load(profile_rows())) == TIMES
    with pytest.raises(StagemapError, match=r"a stage of its own. Pass both to Workspace"):
        stagemap.load(two_blocks(), profile=profile_rows())


def test_load_times_a_model_with_rows_that_mostly_name_its_nodes():
    extra = "Reformatting CopyNode for Input Tensor 0 to /net/a/conv/Conv"
    profile = profile_rows({extra: 0.05, **NODE_TIMES})
    assert len(Workspace([two_blocks(), profile])) == 2
    with pytest.warns(StagemapWarning, match="Only 4 of 5 rows"):
        stage = stagemap.load(two_blocks(), profile=profile)
    assert stage.format == "onnx"
    assert stage.profile.query("matched").set_index("node").time_ms.to_dict() == NODE_TIMES


def test_each_of_several_named_profiles_of_one_graph_is_a_stage():
    before, after = (pd.Series(NODE_TIMES, name="time_ms") * factor for factor in (1, 2))
    ws = Workspace({"onnx": two_blocks(), "before": before, "after": after})
    assert [stage.name for stage in ws] == ["onnx", "before", "after"]
    assert ws.compare("before", "after").delta_ms.sum() == pytest.approx(0.65)
    assert times(Workspace({"onnx": two_blocks(), "profile": before})["onnx"]) == NODE_TIMES


def test_asking_for_the_models_timings_names_the_stage_that_its_profile_became():
    ws = Workspace([two_blocks(), profile_rows()])
    with pytest.warns(StagemapWarning, match="timed stage that was made from it: 'tensorrt'"):
        assert ws.timings("onnx").empty


def test_a_schedule_survives_a_bundle(tmp_path):
    ws = Workspace([two_blocks(), profile_rows()])
    ws.save(tmp_path / "run.stagemap")
    assert stagemap.open(tmp_path / "run.stagemap").timings().equals(ws.timings())


def test_a_table_of_no_known_tool_is_a_stage_alone_but_not_beside_a_model_that_it_does_not_name():
    table = pd.Series({"load": 1.0, "resize": 3.0, "decode": 2.0}, name="time_ms")
    assert Workspace([table]).timings(by="node").node.tolist() == ["resize", "decode", "load"]
    with pytest.raises(StagemapError, match="No row of <Series> names a node"):
        Workspace([two_blocks(), table])


def test_a_table_of_modules_times_is_read_by_module():
    table = pd.Series({"net.a.conv": 0.2, "net.b.conv": 0.3, "net.b.act": 0.05}, name="time_ms")
    assert by_block(Workspace([two_blocks(), table])) == pytest.approx(BY_BLOCK)


@pytest.mark.parametrize(
    ("key", "cause"),
    [(None, None), (lambda row: -row[1], "time"), (lambda row: row[1], "time"), (lambda row: row[0], "name")],
)
def test_sorted_rows_are_no_schedule(key, cause):
    kinds = ["Pad", "Conv", "Relu", "Add", "Pool", "Gemm", "Tanh", "Mul", "Softmax"]
    rows = [(f"/{kind}", ms) for kind, ms in zip(kinds, (3, 9, 1, 2, 6, 8, 4, 7, 5), strict=True)]
    with pytest.warns(StagemapWarning, match=f"sorted by {cause}") if cause else nullcontext():
        stage = stagemap.load(profile_rows(sorted(rows, key=key) if key else rows))
    assert stage._graph.about.sorted_by == cause
