"""A capture's folder loses no file of the user's, always holds one whole capture, and leads nowhere else."""

import errno
import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

import stagemap
from stagemap import StagemapError, StagemapWarning, examples

needs_runtime = pytest.mark.skipif(not find_spec("onnxruntime"), reason="needs onnxruntime")


@pytest.fixture
def capture(onnx_file, batch, tmp_path):
    def capture(name, **settings):
        runtimes = {name: {"runtime": "onnxruntime", **settings}}
        return stagemap.profile(
            onnx_file, batch, runtimes=runtimes, folder=tmp_path / "run", runs=3, threads=1
        )

    return capture


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()}


def own_files(build):
    made = ("optimized.onnx", "optimized.onnx.data", "profile.json.gz")
    return {"capture.json", "onnx/net.onnx", "onnx/net.weights", *(f"{build}/{name}" for name in made)}


def timed(folder):
    return list(stagemap.Workspace(folder).summary().dropna(subset="latency_ms").stage)


@needs_runtime
def test_the_users_files_stay_in_every_subfolder(capture, tmp_path):
    run, mine = tmp_path / "run", {"notes.txt", "old/notes.txt", "onnx/edited.onnx"}
    capture("old")
    for name in mine:
        (run / name).write_text("mine")
    (run / "old/optimized.onnx").write_text("edited")
    capture("new")
    assert files(run) == own_files("new") | mine | {"old/optimized.onnx"}
    assert sorted(os.listdir(run)) == ["capture.json", "new", "notes.txt", "old", "onnx"]
    (run / "old/optimized.onnx").unlink()
    capture("old")
    assert files(run) == own_files("old") | mine


@needs_runtime
def test_an_edited_file_is_not_replaced(capture, tmp_path):
    capture("old")
    model = tmp_path / "run/onnx/net.onnx"
    model.write_bytes(edited := model.read_bytes().replace(b"Relu", b"Tanh"))
    with pytest.raises(StagemapError, match=r"net\.onnx is no part of an earlier capture, or was changed"):
        capture("new")
    assert model.read_bytes() == edited


@needs_runtime
def test_a_file_that_appears_meanwhile_costs_neither_itself_nor_the_capture(capture, tmp_path):
    def convert(source, target):
        (tmp_path / "run/capture.json").write_text("mine")
        shutil.copy(source, target)
        shutil.copy(tmp_path / "net.weights", os.path.dirname(target))

    with pytest.raises(StagemapError, match="The new capture is whole, in") as caught:
        capture("new", model=convert)
    assert (tmp_path / "run/capture.json").read_text() == "mine"
    assert timed(str(caught.value).rpartition(" in ")[2].rstrip(".")) == ["new"]


@needs_runtime
def test_ctrl_c_while_the_files_are_moved_leaves_the_new_capture(capture, tmp_path, monkeypatch):
    capture("old")
    moves, replace = iter(range(100)), os.replace

    def interrupted(*paths):
        if next(moves) == 2:
            raise KeyboardInterrupt
        replace(*paths)

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        capture("new")
    assert files(tmp_path / "run") == own_files("new") and timed(tmp_path / "run") == ["new"]


_KILLED = """
import os, shutil, sys, numpy, stagemap
model, run = sys.argv[1:]
def copy_as_it_is(event, args):
    if event in ("os.rename", "os.remove") and str(args[0]).startswith(run + os.sep):
        shutil.copytree(run, f"{run}-{len(os.listdir(os.path.dirname(run))):03}")
sys.addaudithook(copy_as_it_is)
stagemap.profile(model, numpy.ones((2, 64)), runtimes={"new": {"runtime": "onnxruntime"}}, folder=run, runs=3)
"""


@needs_runtime
def test_a_kill_at_any_moment_leaves_a_capture_that_the_next_one_replaces(capture, onnx_file, tmp_path):
    run = tmp_path / "run"
    capture("old")
    subprocess.run([sys.executable, "-c", _KILLED, onnx_file, run], check=True, capture_output=True)
    moments = sorted(tmp_path.glob("run-*"))
    found = [timed(moment) for moment in moments]
    assert len(found) > 8 and found == [["old"]] + [["new"]] * (len(found) - 1)
    for moment in moments[0], moments[len(moments) // 2]:
        shutil.rmtree(run)
        moment.rename(run)
        capture("third")
        assert files(run) == own_files("third")


@needs_runtime
def test_a_second_capture_into_the_folder_is_refused_while_the_first_runs(capture, onnx_file, tmp_path):
    seconds = []

    def convert(source, target):
        line = [sys.executable, "-m", "stagemap", "profile", onnx_file, "-o", tmp_path / "run"]
        seconds.append(subprocess.run(line, capture_output=True, text=True))
        shutil.copy(source, target)
        shutil.copy(tmp_path / "net.weights", os.path.dirname(target))

    capture("first", model=convert)
    assert seconds[0].returncode == 2 and "Another capture is being written" in seconds[0].stderr
    assert timed(tmp_path / "run") == ["first"]


@needs_runtime
def test_a_full_disk_is_told_and_keeps_the_old_capture(capture, tmp_path, monkeypatch):
    def full(source, target):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(target))

    capture("old")
    monkeypatch.setattr(shutil, "copyfile", full)
    with pytest.raises(StagemapError, match=r"Cannot write .*net\.onnx: No space left on device.*Make room"):
        capture("new")
    assert files(tmp_path / "run") == own_files("old") and timed(tmp_path / "run") == ["old"]


@needs_runtime
@pytest.mark.parametrize("lists_files", [False, True])
def test_a_strangers_manifest_gets_nothing_outside_deleted(capture, tmp_path, lists_files):
    capture("old")
    run = tmp_path / "run"
    (run / "old").rename(tmp_path / "outside")
    (run / "old").symlink_to(tmp_path / "outside")
    manifest = json.loads((run / "capture.json").read_text())
    manifest["files"]["../net.onnx"] = manifest["files"]["onnx/net.onnx"]
    if not lists_files:
        del manifest["files"]
    (run / "capture.json").write_text(json.dumps(manifest))
    with pytest.raises(StagemapError, match="not overwritten"):
        capture("old")
    capture("new")
    assert len(files(tmp_path / "outside")) == 3 and (tmp_path / "net.onnx").exists()


@pytest.fixture
def received(tmp_path):
    return shutil.copytree(examples.folder("runtimes"), tmp_path / "received")


def link_out(folder, name):
    (folder / name).rename(folder.parent / "private")
    (folder / name).symlink_to(folder.parent / "private")


@pytest.mark.parametrize("name", ["openvino", "openvino/runtime.xml", "openvino/counters.json"])
def test_a_link_out_of_the_folder_is_not_followed(received, name):
    link_out(received, name)
    with pytest.warns(StagemapWarning, match="a link that leads out of its folder"):
        assert timed(received) == ["eager", "inductor", "onnxruntime"]


def test_nor_is_a_link_to_another_manifest(received):
    link_out(received, "capture.json")
    with pytest.raises(StagemapError, match="a link that leads out of its folder"):
        stagemap.Workspace(received)


def test_links_to_the_folder_and_within_it_are_followed(received, tmp_path):
    (received / "openvino").rename(received / "moved")
    (received / "openvino").symlink_to("moved")
    (tmp_path / "latest").symlink_to(received)
    manifest = received / "capture.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()), sort_keys=True))
    assert timed(tmp_path / "latest") == ["eager", "inductor", "onnxruntime", "openvino"]
