"""A wheel, and an install from git, work in a new environment with neither Node.js nor torch."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

pytestmark = pytest.mark.install

ROOT = Path(__file__).resolve().parents[2]
USE = """
import importlib.util, pathlib, shutil, sys
import stagemap
assert not shutil.which("node") and not importlib.util.find_spec("torch")
assert pathlib.Path(sys.prefix).resolve() in pathlib.Path(stagemap.__file__).resolve().parents
view = stagemap.StageView(stagemap.example())
assert "data-stagemap-ready" in view._esm or "stagemapReady" in view._esm
assert view.mapping().target.notna().any()
assert stagemap.example("precisions").timings().time_ms.sum() > 0
view.save("run.stagemap")
assert len(stagemap.example("runtimes").compare_all(by="location").columns) == 5
shutil.copy(pathlib.Path(stagemap.__file__).parent / "examples/data/precisions/model.onnx", "model.onnx")
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install_and_use(address, folder):
    run(sys.executable, "-m", "venv", folder / "venv")
    tools = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    (folder / "bin").mkdir()
    if git := shutil.which("git"):
        (folder / "bin" / Path(git).name).symlink_to(git)
    inherited = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    here = {"cwd": folder, "env": inherited | {"PATH": os.pathsep.join([str(tools), str(folder / "bin")])}}
    run(tools / "python", "-m", "pip", "install", "--no-compile", address, "onnxruntime", **here)
    run(tools / "python", "-c", USE, **here)
    run(tools / "stagemap", "view", "run.stagemap", "-o", "page.html", **here)
    assert "tensorrt" in run(tools / "stagemap", "summary", "run.stagemap", **here)
    assert (folder / "page.html").stat().st_size > 50_000
    assert "onnxruntime" in run(tools / "stagemap", "profile", "model.onnx", **here)


def test_wheel(tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)  # the wheel is built from the sdist
    (wheel,), (sdist,) = tmp_path.glob("*.whl"), tmp_path.glob("*.tar.gz")
    with zipfile.ZipFile(wheel) as packed, tarfile.open(sdist) as source:
        assert "stagemap/py.typed" in packed.namelist()
        assert any(name.endswith("/LICENSE") for name in packed.namelist())
        assert not [name for name in source.getnames() if "node_modules" in name or ".venv" in name]
    install_and_use(wheel.as_uri(), tmp_path)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_git(tmp_path):
    """Installs the last commit, so a file that is missing from git shows here."""
    install_and_use(f"git+{ROOT.as_uri()}", tmp_path)


def test_the_readmes_installs_leave_onnx_runtime_alone():
    """pip would put it over onnxruntime-gpu."""
    needs = [need for need in metadata.requires("stagemap") if need.startswith(("onnxruntime", "stagemap"))]
    assert {re.search(r"extra == .(\w+)", need)[1] for need in needs} == {"onnxruntime", "dev"}
