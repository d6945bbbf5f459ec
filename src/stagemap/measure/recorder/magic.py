"""The cell magic `%%stagemap`."""

from __future__ import annotations

from typing import Any

from stagemap.errors import StagemapError


def register(shell: Any) -> None:
    def stagemap(line: str, cell: str) -> Any:
        """Record the cell, and show its slowest lines. `%%stagemap ws` also keeps the workspace as `ws`."""
        from stagemap.measure.recorder.block import record

        if (name := line.strip()) and not name.isidentifier():
            raise StagemapError(f"%%stagemap takes a variable's name for the workspace, and not {name!r}.")
        # Comments stand for the magic's line and for empty ones, so that the numbers are the cell's own.
        skipped = 1 + cell[: len(cell) - len(cell.lstrip())].count("\n")
        source = "#\n" * skipped + shell.transform_cell(cell)
        running = getattr(shell.displayhook, "prompt_count", shell.execution_count)
        code = shell.compile(source, shell.compile.cache(source, running), "exec")
        with record() as workspace:
            if name:
                shell.user_ns[name] = workspace
            exec(code, shell.user_global_ns, shell.user_ns)
        return workspace

    shell.register_magic_function(stagemap, "cell")
