"""`stagemap record`: run a script under the recorder, and print its slowest lines."""

from __future__ import annotations

import contextlib
import os
import runpy
import sys
import traceback
import warnings
from argparse import Namespace
from collections.abc import Iterator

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
    # A program that reads the table must not get the script's own output with it.
    aside = (
        contextlib.redirect_stdout(sys.stderr)
        if options.format in ("csv", "json")
        else contextlib.nullcontext()
    )
    with stagemap.record() as workspace, _as_main(options.script, options.arguments), aside:
        try:
            runpy.run_path(script, run_name="__main__")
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
    before = sys.argv, sys.path[:]
    sys.argv, sys.path[0] = [script, *arguments], os.path.dirname(os.path.realpath(script))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = warnings._showwarning_orig  # type: ignore[attr-defined]
            yield
    finally:
        sys.argv, sys.path[:] = before
