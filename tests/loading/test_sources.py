"""Folders, bundles and workspaces as sources, and stages as keys."""

import json
import os

import pytest
from engine_texts import (
    ENGINE,
    TIMES,
    layer_list,
    logged,
    profile_rows,
    profile_table,
    times,
    trtexec_log,
    write,
)
from synthetic_layers import two_blocks

import stagemap
from stagemap import StagemapError, StagemapWarning, Workspace, examples
from stagemap.ir.graph import Function
from stagemap.loading import folders
from stagemap.tools.common.files import Upload

pytestmark = pytest.mark.filterwarnings("error::stagemap.StagemapWarning")

RESNET = examples.folder("resnet")
PT2, ONNX, LOG = (RESNET / name for name in ("model.pt2", "model.onnx", "build.log"))
SLOWER = {name: 2 * ms for name, ms in TIMES.items()}


def fill(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write(folder, content if isinstance(content, str | bytes) else json.dumps(content), name)
    return folder


@pytest.fixture
def ws():
    made = Workspace([PT2, ONNX, LOG], parents={"tensorrt": "pytorch"})
    made.notes = "before the fix"
    made.annotate("pytorch", {"conv2d": 1.0}, name="mine")
    made.reorder([2, 0, 1])
    return made


def kept(ws):
    return ws.parents, [stage.name for stage in ws], ws.notes, ws._document.annotations


@pytest.mark.parametrize("pattern", ["{build}.{kind}.json", "{build}/{kind}.json", "{kind}/run_{build}.json"])
def test_a_folder_pairs_each_profile_with_its_own_engine(tmp_path, pattern):
    contents = {"model.onnx": two_blocks().SerializeToString()}
    for build, timed in (("fp16", TIMES), ("fp32", SLOWER)):
        contents[pattern.format(build=build, kind="layers")] = ENGINE
        contents[pattern.format(build=build, kind="profile")] = profile_rows(timed)
    ws = Workspace(fill(tmp_path, contents))
    assert ws.parents == {"onnx": None, "fp16": "onnx", "fp32": "onnx"}
    assert (times(ws["fp16"]), times(ws["fp32"])) == (TIMES, SLOWER)


def test_a_folder_passes_over_what_is_not_ours(tmp_path):
    others = {
        "README.md": "# Notes\n",
        "notes.txt": "Dear diary\n",
        "empty.log": "",
        "config.json": {"hidden_size": 64, "layers": 2},
        "tokenizer.json": {"model": "bpe"},
        "model.engine": b"ftrt" + bytes(range(256)),
        "weights.pt": b"\x80\x02junk",
        ".git/layers.json": ENGINE,
        "env/pyvenv.cfg": "",
        "env/lib/layers.json": ENGINE,
    }
    fill(tmp_path, {"layers.json": ENGINE, "profile.json": profile_rows(), **others})
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "again").symlink_to(tmp_path)
    Workspace(tmp_path).save(tmp_path / "run.stagemap")
    (stage,) = Workspace(str(tmp_path))
    assert (stage.name, times(stage)) == ("tensorrt", TIMES)


def test_a_folder_says_which_of_our_files_it_cannot_read(tmp_path):
    fill(tmp_path, {"a.json": ENGINE, "b.json": json.dumps(ENGINE)[:200], "model.onnx": ""})
    with pytest.warns(StagemapWarning) as caught:
        assert len(Workspace(tmp_path)) == 1
    first, second = (str(warning.message) for warning in caught)
    assert "b.json is cut off" in first
    assert "model.onnx is empty" in second


def test_a_folder_takes_a_builds_log_and_its_exports_for_one_engine(tmp_path):
    log = trtexec_log(logged("Selected Device: Made Up"), layer_list(), profile_table())
    (stage,) = ws = Workspace(
        fill(tmp_path, {"build.log": log, "layers.json": ENGINE, "profile.json": profile_rows()})
    )
    assert times(stage) == TIMES
    assert ws.summary().device[0] == "Made Up"


def test_a_profile_in_a_folder_never_takes_another_builds_engine(tmp_path):
    contents = {
        "a/profile.json": profile_rows(SLOWER),
        "b/layers.json": ENGINE,
        "b/profile.json": profile_rows(),
    }
    ws = Workspace(fill(tmp_path, contents))
    assert {stage.name: times(stage) for stage in ws} == {"a": SLOWER, "b": TIMES}


def test_a_folder_without_sources_or_with_too_many_files_is_refused(tmp_path, monkeypatch):
    with pytest.raises(StagemapError, match="no model, layer file or profile"):
        Workspace(fill(tmp_path, {"config.json": {"size": 1, "depth": 2}, "a.txt": "a\n", "b.txt": "b\n"}))
    monkeypatch.setattr(folders, "MAX_FILES", 2)
    with pytest.raises(StagemapError, match="more than 2 files"):
        Workspace(tmp_path)


def test_named_folders_stand_side_by_side(tmp_path):
    for name, timed in (("a", TIMES), ("b", SLOWER)):
        fill(tmp_path / name, {"layers.json": ENGINE, "profile.json": profile_rows(timed)})
    ws = Workspace({"onnx": two_blocks(), "before": tmp_path / "a", "after": tmp_path / "b"})
    assert ws.compare("before", "after").delta_ms.sum() == pytest.approx(0.55)


def test_a_workspace_or_a_bundle_is_a_source_and_keeps_everything(ws, tmp_path):
    ws.save(path := tmp_path / "run.stagemap")
    for source in (ws, path, [str(path)], path.read_bytes(), Upload("run.stagemap", path.read_bytes())):
        again = Workspace(source)
        assert kept(again) == kept(ws)
        assert again.mapping().equals(ws.mapping())
    again.annotate("pytorch", {"conv2d": 2.0}, name="mine")
    Workspace(ws).annotate("pytorch", {"conv2d": 2.0}, name="mine")
    assert ws._document.annotations == {"mine": {"pytorch": {"conv2d": 1.0}}}


def test_a_bundle_that_is_added_keeps_its_own_tree_and_links(ws, tmp_path):
    ws.save(path := tmp_path / "run.stagemap", source_lines=False)
    expected = stagemap.open(path).mapping("pytorch", "onnx")
    ws.add(path)
    assert (ws.parents["tensorrt_2"], ws.parents["onnx_2"]) == ("pytorch_2", "pytorch_2")
    columns = ["source", "target", "evidence", "confidence"]
    assert ws.mapping("pytorch_2", "onnx_2")[columns].equals(expected[columns])
    assert set(ws._document.annotations["mine"]) == {"pytorch", "pytorch_2"}
    assert "pr_tensorrt" in Workspace({"main": path, "pr": path})


def test_a_renamed_stage_keeps_all_else(ws):
    before, stage = ws.mapping(), ws["pytorch"]
    ws.rename("pytorch", "model")
    assert kept(ws) == (
        {"tensorrt": "model", "model": None, "onnx": "model"},
        ["tensorrt", "model", "onnx"],
        "before the fix",
        {"mine": {"model": {"conv2d": 1.0}}},
    )
    assert ws.mapping().equals(before)
    assert ws[stage].name == "model"
    with pytest.raises(StagemapError, match="already"):
        ws.rename("model", "onnx")


def test_a_stage_is_a_key():
    first, second = stagemap.load(ONNX), stagemap.load(ONNX)
    ws = Workspace([first, second], parents={first: second})
    assert ws.parents == {"onnx": "onnx_2", "onnx_2": None}
    assert (ws[0] in ws, second in ws, ws[second].name) == (True, True, "onnx_2")
    assert ws.diff(ws[0], second).equals(ws.diff(0, 1))
    ws.remove(first)
    assert first not in ws
    with pytest.raises(StagemapError, match="not in this workspace"):
        ws[first]


def test_source_text_is_dropped_with_the_source_lines(tmp_path):
    stage = stagemap.load(PT2)
    stage = stagemap.Stage(stage._graph.told(sources=(Function("model.py", 1, "secret = 1"),)))
    for wanted in (True, False):
        Workspace([stage]).save(tmp_path / "run.stagemap", source_lines=wanted)
        assert bool(stagemap.open(tmp_path / "run.stagemap")[0]._graph.about.sources) == wanted


@pytest.mark.parametrize(
    "cited",
    [
        "In node 3 with name: {node} and operator: Conv (import): INVALID_NODE",
        'While parsing node number 3 [Conv -> "{output}"]:',
    ],
)
def test_a_parsers_error_leads_to_the_source_line(cited):
    row = Workspace([PT2, ONNX])["onnx"].nodes.query("op == 'Conv'").iloc[2]
    log = logged("[TRT] " + cited.format(node=row.node, output=row.outputs[0]), "Failed to parse", level="E")
    with pytest.raises(StagemapError, match="failed build") as caught:
        Workspace([PT2, ONNX, log])
    assert (
        f"{row.node!r} (Conv) of model.onnx, in module {row.module}. It comes from {row.location}: "
        in str(caught.value)
    )


@pytest.mark.parametrize(
    ("stems", "names"),
    [
        (("trt10.3-fp16", "trt10.7-best"), ["trt10.3_fp16", "trt10.7_best"]),
        (("run-1", "run-2"), ["tensorrt_1", "tensorrt_2"]),
    ],
)
def test_a_stage_s_name_keeps_a_version_whole_and_is_never_a_bare_number(tmp_path, stems, names):
    assert list(Workspace(fill(tmp_path, {f"{stem}.layers.json": ENGINE for stem in stems})).parents) == names
