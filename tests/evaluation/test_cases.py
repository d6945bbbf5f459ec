"""The committed cases, and the generators that make them."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from evaluation import archives, engines, exports, scoring, suites
from evaluation.case import SPLITS

ROOT = Path(__file__).resolve().parents[2]


def test_the_archives_stay_under_10_mb():
    assert sum(path.stat().st_size for path in archives.archives()) < 10_000_000


def test_every_architecture_is_in_one_split_and_a_quarter_is_held_out():
    listed = json.loads((ROOT / "evaluation" / "split.json").read_text())
    names = [name for split in SPLITS for name in listed[split]]
    assert len(set(names)) == len(names)
    assert {folder.name for suite in ("small", "wide") for folder in suites.folders(suite)} <= set(names)
    assert len(suites.folders("wide", "held-out")) * 4 >= len(suites.folders("wide")) >= 20


def test_a_folder_comes_back_from_its_archive_unless_it_holds_a_local_path(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "ARCHIVES", tmp_path)
    (tmp_path / "in" / "deep").mkdir(parents=True)
    file = tmp_path / "in" / "deep" / "trace.txt"
    file.write_text('File "site-packages/model.py"')
    archives.unpack(archives.pack(tmp_path / "in", "case"), tmp_path / "out")
    assert (tmp_path / "out" / "deep" / "trace.txt").read_text() == file.read_text()
    file.write_text('File "/home/someone/model.py"')
    with pytest.raises(ValueError, match="a path of this machine"):
        archives.pack(tmp_path / "in", "case")


def test_nothing_points_to_a_folder_beside_the_clone():
    if not (ROOT / ".git").exists():
        pytest.skip("not a clone")
    command = ["git", "grep", "-lIE", r"\.\./shared", "--", ".", ":!.ci/run"]
    assert subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout == ""


def test_synthetic_engines_say_so_and_have_what_classic_engines_have(cases):
    paths = sorted(cases.glob("wide/*/*.synthetic.json"))
    assert all("TensorRT did not write" in json.loads(path.read_text())["Synthetic"] for path in paths)
    names = "\n".join(layer["Name"] for path in paths for layer in engines.from_synthetic(path).layers)
    forms = (
        r" \+ PWN\(",
        r" \|\| ",
        r"_0 copy$",
        r"_clone_1$",
        "^Reformatting",
        r"^\{ForeignNode",
        r"\^signal\^",
    )
    assert [form for form in forms if not re.search(form, names, re.MULTILINE)] == []


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_generated_case_has_the_committed_truth(cases, tmp_path):
    for module in ("torch", "transformers", "onnxruntime", "onnxscript", "onnxslim"):
        pytest.importorskip(module)
    from evaluation.generate import small

    small.make("convnet", tmp_path)
    # What ONNX Runtime writes at its highest level depends on the processor.
    files = [path.name for path in cases.glob("export/convnet/truth.*") if "--ort.onnx" not in path.name]
    assert len(files) >= 7
    for file in files:
        made, kept = (exports.read_csv(folder / file) for folder in (tmp_path, cases / "export" / "convnet"))
        assert sorted(made, key=str) == sorted(kept, key=str), file


def test_a_synthetic_engine_can_be_made_of_any_convolutional_model(cases, tmp_path):
    pytest.importorskip("onnxruntime")
    import numpy as np

    from evaluation.generate import classic

    model = tmp_path / "legacy.onnx"
    model.write_bytes((cases / "export" / "resnet18" / "legacy.onnx").read_bytes())
    classic.write(model, 8, {"pixel_values": np.ones((1, 3, 64, 64), np.float32)}, compile_=lambda _: None)
    engine = engines.from_synthetic(tmp_path / "legacy.trt8.synthetic.json")
    assert sum(layer["LayerType"].endswith("Convolution") for layer in engine.layers) == 21
    (case,) = engines.link_cases("tensorrt", "detailed", [engine], tmp_path)
    assert scoring.score_links(case).right.value == 1
