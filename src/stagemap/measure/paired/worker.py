"""The process of one script of `stagemap compare --run`. It answers each line on stdin with one of JSON."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import select
import shutil
import signal
import sys
import threading
import traceback
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NoReturn

from stagemap.errors import StagemapError

OUTPUTS, RECORDING = "outputs{}.npz", "recording.json.gz"


def serve(script: str, name: str, scratch: str) -> NoReturn:
    # The script gets neither channel: what it prints goes to the log, and it reads nothing.
    orders, answers = os.fdopen(os.dup(0), encoding="utf-8"), os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.platform != "win32":
        threading.Thread(target=_end_with_parent, args=(orders.fileno(), scratch), daemon=True).start()

    def answer(**fields: Any) -> None:
        print(json.dumps(fields), file=answers, flush=True)

    try:
        function = _built(script, name)
        # Only now, since a script may set the environment before it imports NumPy.
        from stagemap.measure.paired.side import Side
        from stagemap.tools.common import arrays

        side = Side(name, function, ((), {}), cleanup := ExitStack())  # noqa: F841  # it must stay open
        side.warm_up()
        for number, outputs in enumerate(side.outputs):
            arrays.save(Path(scratch, OUTPUTS.format(number)), outputs)
        files = {
            key: getattr(module, "__dict__", {}).get("__file__") for key, module in list(sys.modules.items())
        }
        answer(
            is_narrow=side.is_narrow,
            files={key: file for key, file in files.items() if isinstance(file, str)},
        )
        for order in orders:  # it ends if the parent does
            if order == "record\n":
                side.record()
            elif order == "write\n":
                side.recorded().write(Path(scratch, RECORDING))
            answer(turn=side.turn() if order == "turn\n" else None)
    except StagemapError as error:
        answer(error=str(error))
    os._exit(0)  # a runtime that hangs as it shuts down has still done its work


def _end_with_parent(orders: int, scratch: str) -> None:
    """Also in the middle of a build, as when a CI job is cancelled."""
    watch = select.poll()
    watch.register(orders, select.POLLHUP)
    watch.poll()
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _built(script: str, name: str) -> Any:
    sys.argv, sys.path[0] = [script], os.path.dirname(script)
    # It is no __main__, so the part of a script that runs it by itself stays out.
    loader = importlib.machinery.SourceFileLoader(Path(script).stem, script)
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(loader.name, module)
    try:
        loader.exec_module(module)
        function = module.build() if hasattr(module, "build") else None
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == script]
        place = f" at line {frames[-1].lineno}" if frames else ""
        raise StagemapError(f"{name} fails{place}: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise StagemapError(
            f"{name} must define build(), which returns the callable to time, such as lambda: model(x)."
        )
    return function
