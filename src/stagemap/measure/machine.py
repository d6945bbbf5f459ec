"""The name of this machine's processor, which says where a CPU's times hold."""

from __future__ import annotations

import contextlib
import platform
import re
import subprocess
import sys
from functools import cache
from pathlib import Path


def processor(threads: int | None) -> str:
    return _name() + (f", {threads} thread{'s' * (threads > 1)}" if threads else "")


@cache
def _name() -> str:
    name = ""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        if sys.platform == "linux":
            found = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
            name = found[1] if found else ""
        elif sys.platform == "darwin":
            name = subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True)
    return " ".join((name or platform.processor() or f"{platform.machine()} CPU").split())
