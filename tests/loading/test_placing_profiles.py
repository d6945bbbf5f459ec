"""Which stage a profile goes to. It never harms one, and what is in doubt is asked about."""

import json

import pytest
from engine_texts import (
    ENGINE,
    LAYERS,
    NAMES,
    TIMES,
    layer_list,
    logged,
    profile_rows,
    profile_table,
    times,
    trtexec_log,
    write,
)
from synthetic_layers import layer, two_blocks

import stagemap
from stagemap import StagemapError, StagemapWarning, Workspace
from stagemap.tools.common.files import Upload

pytestmark = pytest.mark.filterwarnings("error::stagemap.StagemapWarning", "ignore:.*one model")

SLOWER = {name: 2 * ms for name, ms in TIMES.items()}
OTHER_TIMES = {"/other/Conv + /other/Relu": 1.0, "/other/Gemm": 2.0}
OTHER_ENGINE = {
    "Layers": [layer(name, "kgen", [f"t{i}"], [f"t{i + 1}"]) for i, name in enumerate(OTHER_TIMES)]
}


def all_times(ws):
    return {stage.name: times(stage) for stage in ws if len(stage.profile)}


@pytest.fixture
def builds(tmp_path):
    """Two engines with equal layer names, and a profile of each."""
    contents = {
        "fast.layers.json": ENGINE,
        "slow.layers.json": ENGINE,
        "fast.profile.json": profile_rows(),
        "slow.profile.json": profile_rows(SLOWER),
    }
    return [write(tmp_path, json.dumps(content), name) for name, content in contents.items()]


def test_a_profile_that_mostly_does_not_fit_is_refused_and_the_timings_stay():
    ws = Workspace([ENGINE, profile_rows()])
    stranger = profile_rows({NAMES[0]: 0.1, **OTHER_TIMES})
    for attempt in (
        lambda: ws.add(stranger),
        lambda: ws.add(stranger, name="tensorrt"),
        lambda: ws.set_profile(0, stranger),
        lambda: Workspace([ENGINE, stranger]),
        lambda: stagemap.load(ENGINE, profile=stranger),
    ):
        with pytest.raises(StagemapError, match=r"Only 1 of 3 rows.*another build or model"):
            attempt()
    assert all_times(ws) == {"tensorrt": TIMES}


def test_a_real_profile_of_another_model_is_refused(corpus):
    folder = corpus / "tensorrt"
    ws = Workspace([folder / f"trex-resnet18-qat/qat.{kind}.json" for kind in ("layers", "profile")])
    before = ws[0].profile
    with pytest.raises(StagemapError, match="Only 1 of 73 rows"):
        ws.add(folder / "trex-mobilenetv2-qat/qat.profile.json")
    assert ws[0].profile.equals(before)


def test_a_profile_that_fits_in_part_replaces_a_better_one_only_when_told_to():
    ws = Workspace([ENGINE, profile_rows()])
    partial = profile_rows({**SLOWER, "/other/Gemm": 0.1})
    with pytest.raises(StagemapError, match="Only 3 of 4 rows"):
        ws.add(partial)
    with pytest.raises(StagemapError, match="times only 1 nodes"):
        ws.add(profile_rows({NAMES[0]: 1.0}))
    with pytest.warns(StagemapWarning) as caught:
        ws.set_profile("tensorrt", partial)
    assert ["replaces" in str(caught[0].message), "Only 3 of 4" in str(caught[1].message)] == [True, True]
    assert ws[0].profile.time_ms.sum() == pytest.approx(1.2)


def test_a_profile_with_a_name_of_its_own_replaces_nothing():
    ws = Workspace({"fast": (ENGINE, profile_rows()), "slow": profile_rows(SLOWER)})
    assert all_times(ws) == {"fast": TIMES, "slow": SLOWER}
    assert ws["slow"].edges.equals(ws["fast"].edges)


def test_a_profile_goes_to_the_engine_that_it_fits_wherever_it_stands():
    expected = {"tensorrt": TIMES, "tensorrt_2": OTHER_TIMES}
    mine, other = profile_rows(), profile_rows(OTHER_TIMES)
    assert all_times(Workspace([mine, other, ENGINE, OTHER_ENGINE])) == expected
    assert all_times(Workspace([ENGINE, OTHER_ENGINE, mine, other])) == expected
    assert all_times(Workspace([ENGINE, other, OTHER_ENGINE, mine])) == expected


def test_an_engine_that_is_added_after_its_profile_takes_its_place():
    with pytest.warns(StagemapWarning, match="without its layer file"):
        ws = Workspace([two_blocks(), profile_rows()])
    assert ws.add(ENGINE, name="fp16").name == "fp16"
    assert all_times(ws) == {"fp16": TIMES}
    assert ws.mapping().equals(Workspace([two_blocks(), ENGINE]).mapping())


@pytest.mark.parametrize("order", ["0213", "2031", "0123", "0132", "2301"])
def test_between_engines_with_equal_names_the_files_names_and_order_decide(builds, order, recwarn):
    ws = Workspace([builds[int(i)] for i in order])
    assert all_times(ws) == {"tensorrt": TIMES, "tensorrt_2": SLOWER}
    assert len(recwarn) == (order == "0123")  # there, a profile skips the graph that it follows


def test_without_names_the_order_decides_or_the_user_is_asked():
    fast, slow = profile_rows(), profile_rows(SLOWER)
    expected = {"tensorrt": TIMES, "tensorrt_2": SLOWER}
    assert all_times(Workspace([ENGINE, fast, ENGINE, slow])) == expected
    assert all_times(Workspace([fast, ENGINE, slow, ENGINE])) == expected
    with pytest.raises(StagemapError, match=r"equally well\. Say which"):
        Workspace([ENGINE, ENGINE, fast, slow])

    ws = Workspace({"a": ENGINE, "b": ENGINE})
    with pytest.raises(StagemapError, match=r"fits 'a' .* and 'b' .* equally well"):
        ws.add(fast)
    assert ws.add(fast, name="a").name == "a"
    assert ws.add(slow).name == "b"
    assert all_times(ws) == {"a": TIMES, "b": SLOWER}


def test_dropped_files_come_in_any_order_and_all_or_none(builds):
    ws = Workspace([two_blocks()])
    uploads = [Upload(path.name, path.read_bytes()) for path in reversed(builds)]
    with pytest.raises(StagemapError, match="empty"):
        ws._add_all([*uploads, Upload("third.json", b"")])
    assert len(ws) == 1
    ws._add_all(uploads)
    assert all_times(ws) == {"tensorrt": SLOWER, "tensorrt_2": TIMES}


def test_a_profile_can_be_removed_and_moved():
    ws = Workspace({"a": (ENGINE, profile_rows()), "b": ENGINE})
    ws._move_profile("a", "b")
    assert all_times(ws) == {"b": TIMES}
    ws.set_profile("b", None)
    assert ws.summary().time_ms.isna().all()


def test_a_log_that_lists_the_same_engine_only_times_it():
    log = trtexec_log(layer_list() + profile_table())
    ws = Workspace([ENGINE])
    ws.add(log)
    assert all_times(ws) == all_times(Workspace([ENGINE, log])) == {"tensorrt": TIMES}
    assert len(Workspace([ENGINE, profile_rows(), log])) == 2


def test_a_fuller_log_has_its_engine_mapped_anew():
    with pytest.warns(StagemapWarning, match="names only"):
        ws = Workspace([two_blocks(), {"Layers": NAMES}])
    before = ws.mapping()
    ws.add(trtexec_log(layer_list(LAYERS) + profile_table()))
    assert not ws.mapping().equals(before)
    assert ws.mapping().equals(Workspace([two_blocks(), ENGINE]).mapping())


def test_warnings_that_still_hold_are_kept_for_the_view():
    with pytest.warns(StagemapWarning):
        stage = stagemap.load({"Layers": NAMES}, profile=profile_rows({**TIMES, "other": 0.1}))
    graph = stage._graph
    assert "names only" in graph.facts["warnings"][0]
    assert "Only 3 of 4 rows" in graph.profile.facts["warnings"][0]


def test_a_log_times_the_engine_that_is_named_and_is_a_stage_beside_a_model():
    log = trtexec_log(layer_list(), profile_table())
    ws = Workspace({"a": ENGINE, "b": ENGINE})
    ws.add(log, name="a")
    assert all_times(ws) == {"a": TIMES}
    ws = Workspace({"fp16": (two_blocks(), log)})
    assert (ws.parents, all_times(ws)) == ({"onnx": None, "fp16": "onnx"}, {"fp16": TIMES})


def test_a_folder_of_profiles_times_the_engines_that_are_there(builds, tmp_path):
    ws = Workspace(builds[:2])
    (tmp_path / "runs").mkdir()
    for profile in builds[2:]:
        profile.rename(tmp_path / "runs" / profile.name)
    ws.add(tmp_path / "runs")
    assert all_times(ws) == {"tensorrt": TIMES, "tensorrt_2": SLOWER}


def test_a_benchmark_gives_its_latency_to_its_build_and_replaces_nothing(builds, tmp_path):
    summary = trtexec_log(
        logged("=== Performance summary ===", "Latency: min = 0.1 ms, max = 0.9 ms, mean = 0.4 ms")
    )
    ws = Workspace([*builds[0::2], summary, *builds[1::2]])
    assert ws.summary().latency_ms.fillna(0).tolist() == [0.4, 0]
    assert all_times(ws) == {"tensorrt": TIMES, "tensorrt_2": SLOWER}

    runs = json.dumps([{"startComputeMs": i, "computeMs": 0.7, "latencyMs": 0.7} for i in range(5)])
    with pytest.raises(StagemapError, match=r"may be of 'tensorrt' .* or 'tensorrt_2'"):
        ws.add(runs)
    ws.add(write(tmp_path, runs, "slow.timing.json"))
    assert ws.summary().latency_ms.tolist() == pytest.approx([0.4, 0.7])
    assert Workspace(tmp_path).summary().set_index("stage").latency_ms.dropna().to_dict() == pytest.approx(
        {"slow": 0.7}
    )
    with pytest.raises(StagemapError, match="Pass it after the layers"):
        Workspace([two_blocks(), runs])
