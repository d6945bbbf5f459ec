"""Noise, medians, latency, and the tables that set builds side by side."""

import itertools

import pytest
import synthetic_layers as made
from onnx import TensorProto, helper

import stagemap
from evaluation import noise
from stagemap import StagemapError, StagemapWarning, Workspace

SAME = [f"same{i}" for i in range(noise.RECORDINGS)]


@pytest.fixture(scope="module")
def recorded(cases):
    return noise.workspace(cases / "noise")


@pytest.fixture(scope="module")
def precisions():
    return stagemap.example("precisions")


def builds(folder, first_ms, first_median):
    layers = made.fused_blocks(first_ms=first_ms)
    layers[0]["median"] = first_median
    a, b = made.engine(folder, made.fused_blocks(), "a"), made.engine(folder, layers, "b")
    return Workspace({"onnx": made.two_blocks(), "a": a, "b": b})


@pytest.mark.parametrize("stat", ["mean", "median"])
def test_two_real_recordings_of_one_model_are_the_same(recorded, stat):
    for a, b in itertools.combinations(SAME, 2):
        assert (recorded.compare(a, b, stat=stat).verdict == "same").mean() >= 0.95


@pytest.mark.parametrize("stat", ["mean", "median"])
def test_a_really_doubled_layer_is_slower(recorded, stat):
    for same in SAME:
        for a, b, verdict in ((same, "doubled", "slower"), ("doubled", same, "faster")):
            table = recorded.compare(a, b, by="module", stat=stat)
            assert table.set_index("module").verdict[noise.DOUBLED] == verdict


@pytest.mark.parametrize(
    ("mean", "median", "verdict"),
    [
        (0.4, 0.2, "same"),
        (0.202, 0.202, "same"),
        (0.22, 0.22, "slower"),
        (0.4, 0.3, "slower"),
        (0.1, 0.1, "faster"),
    ],
)
def test_a_change_counts_only_as_far_as_the_median_shows_it(tmp_path, mean, median, verdict):
    ws = builds(tmp_path, mean, median)
    for stat, time in (("mean", mean), ("median", median)):
        row = ws.compare("a", "b", stat=stat).set_index("module").loc["net.a.conv"]
        assert (row.time_ms_b, row.verdict) == (pytest.approx(time), verdict)
        assert (abs(row.delta_ms) <= row.noise_ms) == (verdict == "same")
    assert ws.timings("b", stat="median").time_ms.sum() == pytest.approx(median + 0.35)


def test_a_mean_is_never_given_as_a_median(tmp_path):
    layers = made.fused_blocks()
    times = {each["Name"]: each["ms"] for each in layers}
    engine = made.engine(tmp_path, layers, timed=False)
    ws = Workspace({"a": (engine, times), "b": (engine, times)})
    assert ws.timings().time_ms.sum() == pytest.approx(0.55)
    assert ws.timings(stat="median")[["time_ms", "percent"]].isna().all(axis=None)
    assert ws.compare("a", "b", stat="median")[["time_ms_a", "verdict"]].isna().all(axis=None)
    assert ws.compare_all(stat="median")[["a", "b"]].isna().all(axis=None)
    with pytest.raises(StagemapError, match="'mean' or 'median'"):
        ws.timings(stat="min")


def test_compare_says_when_the_latency_tells_another_story(tmp_path):
    a, b = (made.engine(tmp_path, made.fused_blocks(ms), name) for name, ms in (("a", 0.2), ("b", 0.15)))
    ws = Workspace([made.two_blocks(), a, {"latencies_ms": [0.2] * 3}, b, {"latencies_ms": [0.1] * 3}])
    with pytest.warns(StagemapWarning, match=r"sum goes from 0.55 to 0.5 ms \(-9%\).*latency.*\(-50%\)"):
        ws.compare(1, 2)


def test_equal_blocks_are_one_role(recorded):
    modules = recorded.timings("same0").set_index("module").time_ms
    roles = recorded.timings("same0", by="role").set_index("role").time_ms
    assert set(roles.index) == {"blocks.*", "blocks.*.conv", "blocks.*.norm", "blocks.*.mix"}
    assert roles["blocks.*.conv"] == pytest.approx(modules.filter(like=".conv").sum())
    assert list(recorded.timings("same0", by="role", depth=2).role) == ["blocks.*"]


def test_time_by_class_and_by_precision(precisions):
    classes = precisions.timings("fp32", by="class").set_index("class").time_ms
    ops = precisions.timings("fp32", by="op").set_index("op").time_ms
    assert classes.filter(like="Conv2d").sum() == pytest.approx(ops["conv2d"])
    stage = precisions["int8"]
    expected = stage.profile.merge(stage.nodes[["node", "precision"]]).groupby("precision").time_ms.sum()
    found = precisions.timings("int8", by="precision").set_index("precision").time_ms
    assert found.to_dict() == pytest.approx(expected.to_dict())


def test_files_without_modules_suggest_another_grouping(tmp_path):
    ws = Workspace([made.engine(tmp_path, [made.conv("node_conv2d", "x", "y")])])
    for by in ("module", "role", "class", "location"):
        with pytest.warns(StagemapWarning, match="by='node'"):
            ws.timings(by=by)


@pytest.mark.parametrize("by", ["module", "location", "precision"])
def test_compare_all_has_each_stage_s_timings_as_a_column(precisions, by):
    table = precisions.compare_all(by=by).set_index(by)
    assert list(table.columns) == ["fp32", "int8"]
    for stage in table:
        expected = precisions.timings(stage, by=by).set_index(by).time_ms
        assert table[stage].to_dict() == expected.reindex(table.index, fill_value=0.0).to_dict()


@pytest.mark.parametrize(("chance", "expected"), [(0.9, 0.0), (0.6, 0.35), (None, float("nan"))])
def test_uncertain_time_is_what_rests_on_doubtful_links(tmp_path, chance, expected):
    Workspace([made.two_blocks(), made.engine(tmp_path, made.fused_blocks())]).save(tmp_path / "a.stagemap")
    ws = stagemap.open(tmp_path / "a.stagemap")
    step = ws._lineage.step("tensorrt")
    step.links[:] = [link._replace(probability=chance if link.target == 2 else 1.0) for link in step.links]
    found = ws.timings(depth=2).set_index("module").uncertain_ms
    assert (found["net.a"], found["net.b"]) == pytest.approx((0, expected), nan_ok=True)


@pytest.mark.filterwarnings("ignore:.*names only")
def test_q_dq_at_a_model_s_own_input_and_output_go_to_its_first_and_last_operation(tmp_path):
    def pair(scope, source, result):
        return [
            made.node("QuantizeLinear", f"/{scope}/QuantizeLinear", [source, "s", "z"], scope),
            made.node("DequantizeLinear", f"/{scope}/DequantizeLinear", [scope, "s", "z"], result),
        ]

    nodes = list(made.two_blocks().graph.node)
    nodes[0].input[0], nodes[-1].output[0] = "first", "last"
    qdq = made.model(
        [*pair("in", "x", "first"), *nodes, *pair("out", "last", "y")], {"w": (32, 32, 3, 3), "s": ()}
    )
    qdq.graph.initializer.append(helper.make_tensor("z", TensorProto.INT8, [], [0]))
    first, _, second = (layer["Name"] for layer in made.fused_blocks())
    timed = {"/in/QuantizeLinear": 0.01, first: 0.1, second: 0.2, "/out/DequantizeLinear": 0.02}
    stages = {"onnx": made.two_blocks(), "float": made.engine(tmp_path, made.fused_blocks()), "qdq": qdq}
    table = Workspace(stages | {"int8": ({"Layers": list(timed)}, timed)}).compare("float", "int8")
    assert table.set_index("module").time_ms_b.to_dict() == pytest.approx(
        {"net.a.conv": 0.11, "net.b.conv": 0.22}
    )
