"""What the browser asks of the kernel. js/src/hosts/kernel.ts is the other end."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from stagemap import formats
from stagemap.errors import StagemapError, StagemapWarning
from stagemap.view.state import checked_state
from stagemap.workspace.stage import Stage
from stagemap.workspace.workspace import Workspace


class Commands:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._chunks: dict[str, list[bytes]] = {}

    def answer(self, widget: Any, message: dict[str, Any], buffers: Sequence[Any]) -> None:
        """Every request gets a reply: an exception here would only reach the kernel's log."""
        commands: dict[str, Callable[..., bytes | None]] = {
            "chunk": lambda **arguments: self._chunk(buffers, **arguments),
            "add_uploads": self._add_uploads,
            "add_path": lambda path: self._add([Path(path).expanduser()]),
            "remove": self._workspace.remove,
            "reorder": self._workspace.reorder,
            "set_parent": self._workspace.set_parent,
            "download": self._download,
        }
        if "command" not in message:
            return
        content = error = None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", StagemapWarning)
            try:
                content = commands[message["command"]](**message["arguments"])
            except StagemapError as problem:
                error = str(problem)
            except Exception as problem:
                error = f"{type(problem).__name__}: {problem}"
        said = dict.fromkeys(str(each.message) for each in caught if each.category is StagemapWarning)
        reply = {"id": message["id"], "error": error, "warnings": list(said)}
        widget.send(reply, None if content is None else [content])

    def _chunk(self, buffers: Sequence[Any], upload: str) -> None:
        self._chunks.setdefault(upload, []).extend(map(bytes, buffers))

    def _add_uploads(self, names: dict[str, str]) -> None:
        self._add([formats.Upload(name, b"".join(self._chunks.pop(key, ()))) for key, name in names.items()])

    def _add(self, files: Sequence[Path | formats.Upload]) -> None:
        """All or nothing. Files come in any order, so logs and profiles wait for the graphs."""
        trial = Workspace._from_document(replace(self._workspace._document))
        engines, logs, profiles = [], [], []
        for file in files:
            graph = formats.read(file).graph
            if graph is None:
                profiles.append(file)
            elif graph.format != "tensorrt":
                trial.add(Stage(graph))
            elif graph.profile:
                logs.append(file)
            else:
                engines.append(file)
        # These are read again, because `add` decides whether a log is a stage, two, or an engine's timings.
        for file in engines + logs + profiles:
            trial.add(file)
        self._workspace._document.lineage = trial._lineage
        self._workspace._changed()

    def _download(self, kind: str, state: dict[str, Any], source_lines: bool) -> bytes:
        document = self._workspace._document
        seen = Workspace._from_document(replace(document, view=checked_state(state, document)))
        with tempfile.TemporaryDirectory(prefix="stagemap-") as folder:
            path = Path(folder) / "download"
            (seen.save if kind == "bundle" else seen.to_html)(path, source_lines=source_lines)
            return path.read_bytes()
