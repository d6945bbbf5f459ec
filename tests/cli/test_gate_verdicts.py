"""The gate passes only what it has shown to be within the limit. The captures are synthetic."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import synthetic_layers as made
from engine_texts import layer_list, profile_table, trtexec_log

import stagemap
from stagemap.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")
FORMS = ["markdown", "table", "json", "csv"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def capture(name, builds, form=made.FP32, **manifest):
    """`builds` has each one's latencies, or further keys of its entry too."""
    folder = Path(name)
    folder.mkdir()
    onnx.save(made.model([made.onnx_conv("c", "x", "y")], {"w": (32, 32, 3, 3)}), folder / "model.onnx")
    stages = [{"name": "onnx", "files": ["model.onnx"]}]
    for build, entry in builds.items():
        layer = made.layer(
            "c", "CaskConvolution", [made.tensor("x", form)], [made.tensor("y", form)], ["c"], 1
        )
        files = [path.name for path in made.engine(folder, [layer], build)]
        entry = entry if isinstance(entry, dict) else {"latencies_ms": list(entry)}
        stages.append({"name": build, "files": files, "parent": "onnx", "latencies_ms": [10.0] * 20} | entry)
    (folder / "capture.json").write_text(json.dumps({"stagemap_capture": 1, "stages": stages} | manifest))
    return name


@pytest.fixture
def gate(capsys):
    """The status and the verdicts, which are the same for the folders and for bundles of them."""

    def run(*words):
        status = main(["compare", *words, "--fail-above", "5%"])
        return status, "\n".join(
            line for line in capsys.readouterr().err.splitlines() if "warning" not in line
        )

    def gate(old, new, *flags):
        for side in (old, new):
            stagemap.Workspace(side).save(f"{side}.stagemap")
        status, told = run(old, new, *flags)
        saved = run(f"{old}.stagemap", f"{new}.stagemap", *flags)
        assert (saved[0], saved[1].replace(".stagemap", "")) == (status, told)
        return status, told

    gate.run = run
    return gate


def runs(ms, noise, count, seed):
    return (ms * np.random.default_rng(seed).normal(1, noise, count)).tolist()


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        (runs(10, 0.01, 20, 0), runs(10.2, 0.01, 20, 1), 0),
        (runs(10, 0.01, 20, 0), runs(11, 0.01, 20, 1), 1),
        (runs(10, 0.02, 20, 0), runs(10.5, 0.02, 20, 1), 2),
        (runs(10, 0.2, 200, 0), runs(15, 0.2, 200, 1), 1),
        (runs(10, 0.2, 200, 0), runs(10, 0.2, 200, 1), 2),
        (runs(10, 0.2, 200, 0), runs(5, 0.2, 200, 1), 0),
        ([10] * 19 + [400], [15] * 20, 1),
        ([10] * 20, [10] * 19 + [400], 0),
        ([10, 400, 10], [15] * 3, 1),
        ([10] * 20, [10, 10, 30] * 7, 2),
        ([400], [15] * 20, 2),
        ([10] * 20, [1, 1], 2),
        ([10] * 20, [0] * 20, 2),
    ],
    ids=[
        *("quiet and equal", "quiet and slower", "at the limit"),
        *("noisy and far slower", "noisy and equal", "noisy and far faster"),
        *("a stall in the base", "a stall in the other", "a stall in three runs", "every third run is slow"),
        *("one run", "two runs", "no time"),
    ],
)
@pytest.mark.parametrize("stat", ["mean", "median"])
def test_the_runs_must_show_it(gate, old, new, status, stat):
    found, told = gate(capture("main", {"a": old}), capture("pr", {"a": new}), "--stat", stat)
    assert found == status
    assert told.startswith(f"stagemap: {['passed', 'failed', 'not judged'][status]}: ")


def test_one_stall_does_not_move_the_latency():
    ws = stagemap.Workspace(capture("run", {"a": [10] * 19 + [400]}))
    assert ws.summary().latency_ms.iloc[-1] == 10


def test_of_random_runs_few_are_misjudged(gate):
    """At the limit itself, a verdict either way is an error."""
    statuses = []
    for seed in range(40):
        old, new = ({"a": runs(ms, 0.05, 20, 2 * seed + i)} for i, ms in enumerate((10, 10.5)))
        statuses.append(gate.run(capture(f"main{seed}", old), capture(f"pr{seed}", new))[0])
    assert statuses.count(2) >= 39


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("new", "status", "said"),
    [
        ({"batch_1": [1] * 9, "batch_8": [8] * 9}, 0, "'batch_8_2' is 0.0% slower by latency than 'batch_8'"),
        ({"batch_1": [1] * 9, "batch_8": [8] * 9, "more": [9] * 9}, 0, "than 'batch_1', within"),
        ({"batch_1": [1] * 9, "batch_8": [9] * 9}, 1, "12.5% slower by latency than 'batch_8'"),
        ({"batch_1": [3] * 9}, 1, "200.0% slower by latency than 'batch_1'"),
        ({"batch_1": [1] * 9}, 2, "'batch_8' is not in pr, which has 'batch_1'"),
        ({"other": [1] * 9}, 2, "'batch_1' is not in pr"),
        ({}, 2, "cannot tell which"),
    ],
)
def test_every_build_of_the_base_is_judged_by_its_name(gate, new, status, said, form):
    old = capture("main", {"batch_8": [8] * 9, "batch_1": [1] * 9})
    found, told = gate(old, capture("pr", new), "--format", form)
    assert found == status and said in told


def test_every_pair_is_printed_in_every_format(capsys):
    sides = [capture(side, {"a": [1] * 9, "b": [2] * 9}) for side in ("main", "pr")]
    out = {}
    for form in FORMS:
        assert main(["compare", *sides, "--format", form]) == 0
        out[form] = capsys.readouterr().out
    for rows in (json.loads(out["json"]), csv.DictReader(out["csv"].splitlines())):
        assert [(row["stage_a"], row["stage_b"]) for row in rows] == [("a", "a_2"), ("b", "b_2")]
    assert "a to a_2" in out["table"] and "b to b_2" in out["table"]
    assert "`a` to `a_2`" in out["markdown"] and "`b` to `b_2`" in out["markdown"]


def test_named_sides_and_a_model_beside_them_change_nothing(gate):
    capture("main", {"b": [8] * 9, "a": [1] * 9}), capture("pr", {"a": [1] * 9, "b": [9] * 9})
    status, told = gate.run("main/model.onnx", "old=main", "new=pr")
    assert status == 1 and "'new_b' is 12.5% slower by latency than 'old_b'" in told


def test_among_three_builds_it_asks_which(gate):
    capture("run", {"a": [9] * 9, "b": [1] * 9, "c": [1] * 9})
    assert gate.run("run")[0] == 2
    assert gate.run("run", "-a", "b", "-b", "c")[0] == 0


@pytest.mark.parametrize("side", ["main", "pr"])
def test_a_crash_on_either_side_does_not_pass(gate, side):
    for name in ("main", "pr"):
        failures = {"int8": "int8 failed."} if name == side else {}
        capture(name, {"a": {}} | ({} if failures else {"int8": {}}), failures=failures)
    status, told = gate("main", "pr")
    assert status == 2 and f"'int8' failed in {side}" in told and "passed: 'a_2'" in told


def test_nor_does_a_build_whose_files_are_gone(gate):
    shutil.copytree(capture("main", {"a": {}, "b": {}}), "pr")
    for file in Path().glob("*/b.*"):
        file.unlink()
    assert gate("main", "pr")[0] == 2


@pytest.mark.parametrize(
    ("device", "shapes", "said"),
    [
        ("Slow GPU", "input: 8x3, extra: 1", "passed"),
        ("Fast GPU", "x: 8x3", "on different devices: Slow GPU and Fast GPU"),
        ("Slow GPU", "x: 1x3", "with different inputs: x: 8x3 and x: 1x3"),
        ("Slow GPU", "input: 1x3", "with different inputs"),
    ],
)
@pytest.mark.parametrize("ms", [5, 20])
def test_unlike_runs_neither_pass_nor_fail(gate, device, shapes, said, ms):
    old = capture("main", {"a": {"device": "Slow GPU"}}, shapes="x: 8x3")
    status, told = gate(
        old, capture("pr", {"a": {"device": device, "latencies_ms": [ms] * 9}}, shapes=shapes)
    )
    assert status == (int(ms > 10) if said == "passed" else 2) and (said in told or status == 1)


def test_engines_tell_their_batch_size_themselves(gate):
    files = []
    for batch in (8, 1):
        x, y = (made.tensor(name) | {"Dimensions": [batch, 32, 8, 8]} for name in "xy")
        files += made.engine(Path(), [made.layer("c", "CaskConvolution", [x], [y], ms=batch)], f"b{batch}")
    status, told = gate.run(*map(str, files))
    assert status == 2 and "x: 8x32x8x8 and x: 1x32x8x8" in told


def test_so_do_the_profiles_of_onnx_runtime(gate, cases):
    profile = (cases / "export/convnet/ort_profile.json").read_text()
    Path("old.json").write_text(profile)
    Path("new.json").write_text(re.sub(r'("float" ?: ?\[)\d+', r"\g<1>64", profile))
    status, told = gate.run("old.json", "new.json")
    assert status == 2 and "were timed with different inputs" in told


def conv_chain(times, prefix=""):
    """The layers of a chain of six convolutions, as far as `times` has them."""
    ends = ["x", *(f"t{i}" for i in range(5)), "y"]
    return [made.conv(f"{prefix}c{i}", *ends[i : i + 2], cites=[f"c{i}"], ms=ms) for i, ms in times.items()]


def test_a_profile_that_lacks_layers_does_not_pass(gate):
    files = made.engine(Path(), conv_chain(dict.fromkeys(range(6), 1)))
    files[1].write_text(json.dumps(json.loads(files[1].read_text())[:-1]))
    status, told = gate.run(*map(str, files * 2))
    assert status == 2 and "no time for 1 of the layers, such as 'c5'" in told


@pytest.mark.parametrize(("ms", "status"), [(1, 0), (1.4, 2), (2, 1)])
def test_rows_that_are_gone_may_cost_what_they_did(gate, ms, status):
    for name, count, time in (("old", 6, 1), ("new", 4, ms)):
        Path(f"{name}.csv").write_text("name,time_ms\n" + "".join(f"c{i},{time}\n" for i in range(count)))
    found, told = gate.run("old.csv", "new.csv")
    assert found == status and ("lacks 2 of the rows" in told) == (status == 2)


def test_so_may_an_engine_that_is_gone(gate):
    ends = ["x", *(f"t{i}" for i in range(5)), "y"]
    model = made.model([made.onnx_conv(f"c{i}", *ends[i : i + 2]) for i in range(6)], {"w": (32, 32, 3, 3)})
    for side, engines, ms in (("main", 3, 1), ("pr", 2, 1.4)):
        Path(side).mkdir()
        onnx.save(model, f"{side}/model.onnx")
        for n in range(engines):
            made.engine(Path(side), conv_chain({2 * n: ms, 2 * n + 1: ms}, f"{side}_"), f"e{n}")
    status, told = gate.run("main", "pr")
    assert status == 2 and "lacks 2 of the rows" in told


@pytest.mark.parametrize(("slow", "status"), [([0], 0), (range(6), 2)])
def test_a_stall_in_one_layer_passes_and_many_slow_runs_do_not(gate, slow, status):
    layers = conv_chain(dict.fromkeys(range(6), 1))
    stalled = [layer | {"median": 1, "ms": 3 if i in slow else 1} for i, layer in enumerate(layers)]
    files = *made.engine(Path(), layers, "old"), *made.engine(Path(), stalled, "new")
    assert gate.run(*map(str, files))[0] == status


@pytest.mark.parametrize(("end", "status"), [("PASSED", 0), ("FAILED", 2)])
def test_a_log_that_ends_in_a_failure_does_not_pass(gate, end, status):
    log = trtexec_log(layer_list(), profile_table())
    Path("old.log").write_text(log)
    Path("new.log").write_text(f"{log}\n&&&& {end} TensorRT.trtexec\n")
    assert gate.run("old.log", "new.log")[0] == status


def test_openvino_s_counters_include_the_warm_up_so_only_a_latency_gives_a_verdict(gate, cases, tmp_path):
    graph = str(cases / "openvino/convnet/average-csv/runtime.xml")
    status, said = gate.run(graph, graph)
    assert (status, "include warming up" in said) == (2, True)
    assert stagemap.Workspace([graph, graph]).compare(0, 1).verdict.isna().all()
    (tmp_path / "run.json").write_text(json.dumps({"latencies_ms": [1.0] * 100}))
    assert gate.run(graph, str(tmp_path / "run.json"), graph, str(tmp_path / "run.json"))[0] == 0
    timed = (graph, tmp_path / "run.json")
    assert set(stagemap.Workspace([timed, timed]).compare(0, 1).verdict.dropna()) == {"same"}


def test_a_failure_that_only_the_notes_of_a_bundle_tell_does_not_pass(gate):
    ws = stagemap.Workspace(capture("run", {"a": {}}))
    ws.notes = "int8 failed, so it has no times. It crashed."
    ws.save("run.stagemap")
    status, told = gate.run("run.stagemap", "run.stagemap")
    assert status == 2 and "'int8' failed" in told


@pytest.mark.parametrize("flags", ["-a b -b b", "-a b", "-b b", "-a b -b b_2", "-a a -b b"])
def test_a_names_a_build_of_the_first_side_and_b_one_of_the_second(gate, flags):
    old, new = capture("main", {"b": {}, "a": {}}), capture("pr", {"b": [15] * 9, "a": [5] * 9})
    status, told = gate(old, new, *flags.split())
    assert status == 1 and "'b_2' is 50.0% slower" in told


@pytest.mark.parametrize("rest", ["-a a -b a", "main/model.onnx", "main/a.profile.json"])
def test_the_base_is_never_judged_against_itself(gate, rest):
    assert gate.run(capture("main", {"a": {}, "b": [5] * 9}), *rest.split())[0] == 2


@pytest.mark.parametrize(
    ("form", "error", "status"),
    [
        (made.FP32, 0.001, 0),
        (made.FP32, 0.05, 2),
        (made.FP16, 0.05, 0),
        (made.FP16, 0.15, 2),
        (made.INT8, 0.15, 0),
        (made.INT8, 0.3, 2),
        (made.INT8, "inf", 2),
    ],
)
def test_outputs_must_be_as_right_as_the_precision_allows(gate, form, error, status):
    old, new = capture("main", {"a": {}}, form), capture("pr", {"a": {"output_error": error}}, form)
    found, told = gate(old, new)
    assert found == status and ("The outputs of 'a_2' are wrong" in told) == bool(status)
    assert stagemap.Workspace(new).summary().output_error.iloc[-1] == float(error)


def test_layers_that_are_a_sliver_of_the_latency_do_not_pass_in_its_place(gate):
    files = [str(path) for path in made.engine(Path(), made.fused_blocks())]
    Path("run.json").write_text(json.dumps({"latencies_ms": [50.0] * 20}))
    assert gate.run(*files, *files)[0] == 0
    status, said = gate.run(*files, *files, "run.json")
    assert (status, "explain only 0.55 ms of an inference's 50 ms" in said) == (2, True)


@pytest.mark.parametrize(("slow_runs", "status"), [(2, 0), (40, 2)])
def test_one_layer_that_is_often_slow_is_no_stall(gate, slow_runs, status):
    layers = str(made.engine(Path(), made.fused_blocks(), timed=False))
    runs = {each["Name"]: [each["ms"]] * 100 for each in made.fused_blocks()}
    Path("a.json").write_text(json.dumps(runs))
    next(iter(runs.values()))[-slow_runs:] = [5.0] * slow_runs
    Path("b.json").write_text(json.dumps(runs))
    assert gate.run(layers, "a.json", "b.json")[0] == status


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (runs(10, 0.005, 50, 0), runs(10, 0.005, 50, 1), "same"),
        (runs(10, 0.005, 50, 0), runs(10.25, 0.005, 50, 1), "same"),
        (runs(10, 0.005, 50, 0), runs(11, 0.005, 50, 1), "slower"),
        (runs(10, 0.005, 50, 0), runs(9, 0.005, 50, 1), "faster"),
        (runs(10, 0.1, 5000, 0), runs(10.8, 0.1, 5000, 1), "unknown"),
        (runs(10, 0.1, 50, 0), runs(10, 0.1, 50, 1), "unknown"),
        ([10], [20], "unknown"),
    ],
    ids=["equal", "drift", "slower", "faster", "many runs do not undo drift", "noisy is not same", "one run"],
)
def test_python_judges_saved_results_from_their_runs(old, new, verdict):
    folders = capture("main", {"a": old}), capture("pr", {"a": {"latencies_ms": new, "output_error": 0.0}})
    change = stagemap.compare(*folders)
    assert (change.verdict, change.ratio) == (verdict, pytest.approx(np.median(new) / np.median(old)))
    assert change.interval[0] < change.ratio < change.interval[1] and change.output_error is None
    for folder in folders:
        stagemap.Workspace(folder).save(f"{folder}.stagemap")
    assert stagemap.compare("main.stagemap", stagemap.Workspace("pr")).interval == change.interval


@pytest.mark.parametrize(("stretch", "verdict"), [(None, "slower"), (2.0, "unknown")])
def test_what_other_programs_took_of_a_capture_is_allowed_for(stretch, verdict):
    new = capture("pr", {"a": {"latencies_ms": [18.0] * 20, "stretch": stretch}})
    change = stagemap.compare(capture("main", {"a": {}}), new)
    assert (change.verdict, "stretched the times" in repr(change)) == (verdict, bool(stretch))


def test_of_several_builds_a_slower_one_is_the_verdict():
    change = stagemap.compare(
        capture("main", {"a": {}, "b": {}}), capture("pr", {"a": [5] * 9, "b": [20] * 9})
    )
    assert (change.verdict, change.ratio) == ("slower", 2)
    assert "| `before_a` to `after_a` | latency | 10.0000 | 5.0000 | -50.0% |" in change.to_markdown()


@pytest.mark.parametrize(("slowed", "verdict"), [(range(6), "unknown"), ([0], "slower")])
def test_unchanged_layers_that_all_moved_may_be_the_machine(slowed, verdict):
    sides = []
    for side, factor in enumerate((1, 1.3 if len(slowed) > 1 else 2.8)):
        times = {f"c{i}": runs(factor if i in slowed else 1, 0.005, 30, 10 * side + i) for i in range(6)}
        Path(f"{side}.json").write_text(json.dumps({"time_ms": times}))
        sides.append(f"{side}.json")
    change = stagemap.compare(*sides)
    assert (change.verdict, change.ratio) == (verdict, pytest.approx(1.3, rel=0.01))


def test_a_side_without_times_is_refused():
    with pytest.raises(stagemap.StagemapError, match="times"):
        stagemap.compare(capture("main", {"a": {}, "b": {}}), "main/model.onnx")
