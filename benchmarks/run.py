"""Time stagemap and its peers, and print the table of docs/performance.md. Linux only.

Run it with the development environment's Python. The peers are installed into their own on first use.
"""

from __future__ import annotations

import argparse
import compileall
import os
import platform
import re
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from measure import HERE, Failed
from rows import BENCHMARKS, WITH_PEERS, Bench

sys.path.insert(0, str(HERE.parent / "scripts"))
from environments import ROOT, environment

VERDICTS = {True: "met", False: "**missed**", None: "peer not run"}


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    packages = ", ".join(f"{name} {version(name)}" for name in ("pandas", "onnx", "anywidget"))
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{memory:.0f} GiB; Python {platform.python_version()}, {packages}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with large/ and tensorrt/vggt/")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--repeat", type=int, default=5, help="runs to take the median of (default: 5)")
    parser.add_argument("--no-peers", action="store_true", help="time stagemap alone")
    parser.add_argument("--no-slow-peers", action="store_true", help="skip Netron and onnx_diagnostic (6 GB)")
    parser.add_argument("--peers", type=Path, default=ROOT / ".venv-peers", help="the peers' environment")
    options = parser.parse_args()
    if not (options.corpus / "large" / "model.pt2").is_file():
        parser.error(f"{options.corpus} has no large/model.pt2; docs/performance.md lists the inputs")
    # pip does this for an installed package, and so for the peers, but not for an editable one.
    compileall.compile_dir(ROOT / "src", quiet=1)
    peers = None
    if not options.no_peers and WITH_PEERS.intersection(options.only):
        peers = environment(options.peers.resolve(), ["-r", HERE / "peers.txt"])

    print(
        f"{machine()}\n\n| Work | stagemap | Beside it | Target | Result | Load |\n{'|---' * 6}|", flush=True
    )
    failures = []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            options.corpus.resolve(), Path(scratch), options.repeat, peers, not options.no_slow_peers
        )
        for name in options.only:
            try:
                for row in BENCHMARKS[name](bench):
                    cells = (
                        row.work,
                        row.ours,
                        row.against,
                        row.target,
                        VERDICTS[row.met],
                        f"{row.load:.1f}",
                    )
                    print(f"| {' | '.join(cells)} |", flush=True)
            except (Failed, subprocess.TimeoutExpired) as error:  # the other rows are still worth having
                failures.append(f"{name}: {error}")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
