"""What the browser asks of the kernel. js/src/hosts/kernel.ts is the other end."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from stagemap.errors import StagemapError, StagemapWarning
from stagemap.tools.common.files import Upload
from stagemap.view.state import checked_state
from stagemap.workspace import Workspace


class Commands:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._chunks: dict[str, list[bytes]] = {}

    def answer(self, widget: Any, message: dict[str, Any], buffers: Sequence[Any]) -> None:
        """Every request gets a reply: an exception here would only reach the kernel's log."""
        commands: dict[str, Callable[..., bytes | None]] = {
            "chunk": lambda **arguments: self._chunk(buffers, **arguments),
            "add_uploads": self._add_uploads,
            "add_path": lambda path, stage: self._add([Path(path).expanduser()], stage),
            "rename": self._workspace.rename,
            "move_profile": self._move_profile,
            "set_notes": self._set_notes,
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

    def _add_uploads(self, names: dict[str, str], stage: str | None) -> None:
        files = [Upload(name, b"".join(self._chunks.pop(key, ()))) for key, name in names.items()]
        self._add(files, stage)

    def _add(self, files: Sequence[Path | Upload], stage: str | None) -> None:
        """All or nothing, in any order. With a stage, the one file is its profile."""
        if stage is None:
            self._workspace._add_all(files)
        elif len(files) == 1:
            self._workspace.set_profile(stage, files[0])
        else:
            raise StagemapError(f"A stage has one profile, but {len(files)} files were given. Choose one.")

    def _move_profile(self, stage: str, to: str | None) -> None:
        if to is None:
            self._workspace.set_profile(stage, None)
        else:
            self._workspace._move_profile(stage, to)

    def _set_notes(self, text: str) -> None:
        self._workspace.notes = text

    def _download(self, kind: str, state: dict[str, Any]) -> bytes:
        document = self._workspace._document
        view = checked_state(state, document)
        seen = Workspace._from_document(replace(document, view=view))
        with tempfile.TemporaryDirectory(prefix="stagemap-") as folder:
            path = Path(folder) / "download"
            write = seen.save if kind == "bundle" else seen.to_html
            write(path, source_lines=view.get("source_lines", True))
            return path.read_bytes()
