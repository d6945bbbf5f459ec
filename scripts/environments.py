"""Virtual environments inside the checkout, for the scripts and the benchmarks. Standard library only."""

from __future__ import annotations

import hashlib
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def run(*command: str | Path, cwd: Path = ROOT) -> None:
    """Run a step of the set-up, and stop the script if it fails."""
    words = [str(word) for word in command]
    if code := subprocess.run(words, cwd=cwd).returncode:
        sys.exit(f"This command failed with status {code}: {shlex.join(words)}")


def python_in(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def environment(folder: Path, install: Sequence[str | Path], base: str = sys.executable) -> Path:
    """The Python of an environment after `pip install <install>`, which is skipped if nothing changed."""
    python, stamp = python_in(folder), folder / "installed.sha256"
    files = [ROOT / "pyproject.toml", *(word for word in install if isinstance(word, Path))]
    recipe = repr([ROOT, install, *(file.read_bytes() for file in files)])
    digest = hashlib.sha256(recipe.encode()).hexdigest()
    if python.exists() and stamp.exists() and stamp.read_text() == digest:
        return python
    print(f"Installing into {folder} ...", file=sys.stderr, flush=True)
    has_pip = (
        python.exists() and not subprocess.run([python, "-c", "import pip"], capture_output=True).returncode
    )
    if not has_pip:
        run(base, "-m", "venv", folder)
    run(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *install)
    stamp.write_text(digest)
    return python


def is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0
