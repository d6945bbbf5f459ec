"""Run every check and test, first installing whatever they need. Needs Python and Node.js 20 or newer."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from environments import ROOT, environment, is_root, run

SCRIPTS = ROOT / "scripts"
PYTEST = ("-m", "pytest", "-q", "-n", "2", "--dist", "loadfile")


@cache
def development_python() -> Path:
    # Several of the pinned releases no longer support Python 3.10.
    pins: list[str | Path] = ["-c", SCRIPTS / "constraints.txt"] if sys.version_info >= (3, 11) else []
    return environment(ROOT / ".venv", ["--editable", ".[dev]", *pins])


def find_python_310() -> str | None:
    candidates: list[list[str]] = [[sys.executable], ["python3.10"], ["py", "-3.10"]]
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    candidates += [[str(python)] for python in sorted(pyenv.glob("versions/3.10.*/bin/python"))]
    probe = "import ensurepip, sys; assert sys.version_info[:2] == (3, 10); print(sys.executable)"
    for command in candidates:
        if shutil.which(command[0]):
            answer = subprocess.run([*command, "-c", probe], capture_output=True, text=True)
            if answer.returncode == 0:
                return answer.stdout.strip()
    return None


def install_from_debian(*packages: str) -> bool:
    """Only as root, and not on Ubuntu, whose browser packages are only stubs for snaps."""
    system = Path("/etc/os-release")
    if not (is_root() and system.exists() and "ID=debian" in system.read_text().split()):
        return False
    os.environ["DEBIAN_FRONTEND"] = "noninteractive"
    run("apt-get", "update", "-qq")
    run("apt-get", "install", "-qq", "-y", "--no-install-recommends", *packages)
    return True


def chromium() -> str:
    """The browser's executable: one that is here, else Debian's, else Playwright's."""
    for name in (os.environ.get("STAGEMAP_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"):
        if name and (found := shutil.which(name)):
            return found
    if install_from_debian("chromium", "fonts-dejavu-core"):
        return "/usr/bin/chromium"
    python = development_python()
    run(python, "-m", "playwright", "install", *(["--with-deps"] if is_root() else []), "chromium")
    where = (
        "from playwright.sync_api import sync_playwright\n"
        "with sync_playwright() as playwright: print(playwright.chromium.executable_path)"
    )
    return subprocess.check_output([python, "-c", where], text=True).strip()


def passes(*command: str | Path, cwd: Path = ROOT) -> bool:
    return subprocess.run(command, cwd=cwd).returncode == 0


def lint() -> bool:
    python = development_python()
    checks = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"])
    failed = [check for check in checks if not passes(python, "-m", *check)]
    return not failed


def front_end() -> bool:
    npm = shutil.which("npm")
    if npm is None:
        print("npm is not on PATH. Install Node.js 20 or newer to check the front end.")
        return False
    run(npm, "ci", "--no-audit", "--no-fund", cwd=ROOT / "js")
    return passes(npm, "run", "check", cwd=ROOT / "js")


def oldest() -> bool:
    install: list[str | Path] = ["--editable", ".", "pytest", "pytest-xdist", "hypothesis"]
    if base := find_python_310():
        install += ["-c", SCRIPTS / "oldest.txt"]
    else:
        print("Python 3.10 is not installed, so this step tests pandas 2 under the current Python.")
        install += ["pandas<3"]
    python = environment(ROOT / ".venv-oldest", install, base or sys.executable)
    return passes(python, *PYTEST, "--ignore", "tests/browser", "-m", "not install")


def runtimes() -> bool:
    """Only on request, since this torch is a download of several gigabytes."""
    if not (base := find_python_310()):
        print("Python 3.10 is not installed, and the oldest runtimes need it.")
        return False
    install: list[str | Path] = [
        "--editable",
        ".[profile,onnxruntime]",
        "pytest",
        "pytest-xdist",
        "hypothesis",
    ]
    python = environment(ROOT / ".venv-runtimes", [*install, "-c", SCRIPTS / "oldest-runtimes.txt"], base)
    return passes(python, *PYTEST, "tests/measure")


def tests() -> bool:
    os.environ["STAGEMAP_CHROMIUM"] = chromium()
    if not (shutil.which("firefox-esr") or shutil.which("firefox") or install_from_debian("firefox-esr")):
        print("Firefox is not on PATH, so its test is skipped.")
    return passes(development_python(), *PYTEST)


STEPS: dict[str, Callable[[], bool]] = {"lint": lint, "js": front_end, "oldest": oldest, "tests": tests}
ALL_STEPS = STEPS | {"runtimes": runtimes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "steps", nargs="*", metavar="STEP", help=f"any of {', '.join(ALL_STEPS)} (default: all but the last)"
    )
    steps = parser.parse_args().steps or list(STEPS)
    if unknown := [step for step in steps if step not in ALL_STEPS]:
        parser.error(f"there is no step {unknown[0]!r}; choose from {', '.join(ALL_STEPS)}")
    results = {}
    for step in steps:
        print(f"\n== {step} ==", flush=True)
        start = time.monotonic()
        results[step] = ALL_STEPS[step](), time.monotonic() - start
    print()
    for step, (passed, seconds) in results.items():
        print(f"{step:<8}{'ok' if passed else 'FAILED':<8}{seconds:4.0f} s")
    sys.exit(0 if all(passed for passed, _ in results.values()) else 1)


if __name__ == "__main__":
    main()
