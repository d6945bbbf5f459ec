"""`stagemap record`: run a script under the recorder, and print its slowest lines."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import traceback
import types
import warnings
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import stagemap
from stagemap.cli.formats import show_timings
from stagemap.errors import StagemapError

_SHOWN = 20  # rows, for a reader


def record(options: Namespace) -> int:
    """The exit status is the script's."""
    from stagemap.document.bundle import BUNDLE

    if not os.path.isfile(options.script):
        raise StagemapError(f"{options.script} is no file. Give a Python script, and then its arguments.")
    output = options.output and os.path.abspath(os.path.expanduser(options.output))  # the script may move
    if output:
        BUNDLE.check(output)  # refused now, not after the script's work
    status, script = 0, os.path.abspath(options.script)
    try:
        code = compile(Path(script).read_bytes(), script, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise StagemapError(f"{options.script} is no Python that can run: {error}") from None
    # A program that reads the table must not get the script's own output with it.
    aside = (
        contextlib.redirect_stdout(sys.stderr)
        if options.format in ("csv", "json")
        else contextlib.nullcontext()
    )
    with stagemap.record() as workspace, _as_main(options.script, options.arguments), aside:
        try:
            exec(code, vars(sys.modules["__main__"]))
        except SystemExit as end:
            status = end.code if isinstance(end.code, int) else int(end.code is not None)
            if not isinstance(end.code, int | None):
                print(end.code, file=sys.stderr)
        except BaseException as error:
            status, frames = 130 if isinstance(error, KeyboardInterrupt) else 1, error.__traceback__
            while frames and frames.tb_frame.f_code.co_filename != script:
                frames = frames.tb_next
            traceback.print_exception(type(error), error, frames)
    if output:
        workspace.save(output, source_lines=options.source_lines)
    show_timings(workspace.timings(by=options.by), options.format, most=_SHOWN)
    return status


@contextlib.contextmanager
def _as_main(script: str, arguments: list[str]) -> Iterator[None]:
    """What `python script.py` would give it."""
    from stagemap.measure.recorder.threads import is_of_pool

    before, main, threads = (sys.argv, sys.path[:]), sys.modules["__main__"], threading.enumerate()
    sys.modules["__main__"] = types.ModuleType("__main__")
    sys.modules["__main__"].__file__ = os.path.abspath(script)
    sys.argv, sys.path[0] = [script, *arguments], os.path.dirname(os.path.realpath(script))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = warnings._showwarning_orig  # type: ignore[attr-defined]
            yield
            # Python would wait for these before it exits. A pool's threads end only then.
            while left := [
                t for t in threading.enumerate() if not (t.daemon or t in threads or is_of_pool(t))
            ]:
                left[0].join()
    finally:
        sys.modules["__main__"] = main
        sys.argv, sys.path[:] = before
