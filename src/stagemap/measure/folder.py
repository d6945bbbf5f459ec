"""The folder of a capture. A new one is made aside, and then takes the place of the old one's files only.

One rename makes the finished capture the folder's own: readers take it from `captured.READY` from then on.
Its files are moved into place afterwards, in steps that can be repeated, so an interruption loses nothing.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from stagemap.errors import StagemapError
from stagemap.loading import captured
from stagemap.loading.captured import MANIFEST, READY, Manifest
from stagemap.measure import child, onnx_source
from stagemap.tools.tensorrt import trtexec_runner

_COPYING_S = 2
_SAMPLED_BYTES = 1 << 24  # a graph is checked whole, and weights by their size and their start


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self._ready = path, path / READY
        self.draft = self._ready.with_name("draft")  # where the new capture is written

    @contextlib.contextmanager
    def claimed(self, names: Iterable[str]) -> Iterator[None]:
        """Keep other captures out. `names` are what the new one may write at the top of the folder."""
        work = self._ready.parent
        if any(path.is_symlink() for path in (work, work / "lock", self._ready)):
            raise self._in_the_way(work.name)
        work.mkdir(parents=True, exist_ok=True)
        lock = FileLock(work / "lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise StagemapError(
                f"Another capture is being written to {self.path}. Wait for it, or give another folder."
            ) from None
        try:
            self._move_in()  # what a capture that was killed has left
            shutil.rmtree(self.draft, ignore_errors=True)
            self._check_names(names)
            self.draft.mkdir()
            yield
        finally:
            shutil.rmtree(self.draft, ignore_errors=True)
            with contextlib.suppress(OSError):  # on Windows, releasing it deletes it
                os.unlink(lock.lock_file)
            lock.release()
            with contextlib.suppress(OSError):
                work.rmdir()

    def finish(self, manifest: Manifest, *, is_whole: bool) -> Path:
        """Put the draft in place, and return where that is. A part of a capture replaces no earlier one."""
        files = sorted(path for path in self.draft.rglob("*") if path.is_file())
        manifest.files = {path.relative_to(self.draft).as_posix(): _checksum(path) for path in files}
        captured.write(manifest, self.draft)
        earlier = self._earlier_files()
        if taken := next(
            (name for name in (*manifest.files, MANIFEST) if self._is_taken(name, earlier)), None
        ):
            raise StagemapError(
                f"{self._in_the_way(taken)} The new capture is whole, in {self._set_aside()}."
            )
        if earlier and not is_whole:
            return self._set_aside()
        try:
            self.draft.rename(self._ready)
            self._move_in()
        except KeyboardInterrupt:
            self._move_in()
            raise
        return self.path

    def _set_aside(self) -> Path:
        return self.draft.rename(Path(tempfile.mkdtemp(prefix="new-capture-", dir=self.path)) / "capture")

    def _move_in(self) -> None:
        if (self._ready / MANIFEST).is_file():
            new, earlier = captured.load(self._ready / MANIFEST).files, self._earlier_files()
            for name in earlier - new.keys():
                (self.path / name).unlink()
                for above in PurePosixPath(name).parents[:-1]:
                    with contextlib.suppress(OSError):  # one with the user's files in it stays
                        (self.path / above).rmdir()
            for name in (name for name in new if captured.file_in(self._ready, name)):
                if self._is_taken(name, earlier):
                    raise self._in_the_way(name)
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                os.replace(self._ready / name, self.path / name)
            os.replace(self._ready / MANIFEST, self.path / MANIFEST)
        shutil.rmtree(self._ready, ignore_errors=True)

    def _check_names(self, names: Iterable[str]) -> None:
        """Refuse now what would stand in the way after minutes of compiling."""
        listed, earlier = self._listed(), self._earlier_files()
        for name in names:
            inside = [file for file in listed if PurePosixPath(file).parts[0] == name]
            is_shared = bool(listed) and (self.path / name).is_dir() and not (self.path / name).is_symlink()
            for path in inside or ([] if is_shared else [name]):
                if self._is_taken(path, earlier):
                    raise self._in_the_way(path)

    def _is_taken(self, name: str, earlier: set[str]) -> bool:
        """Whether writing this file would replace one of the user's, or go through a link."""
        above = (self.path / folder for folder in PurePosixPath(name).parents[:-1])
        if any(path.is_symlink() or (path.exists() and not path.is_dir()) for path in above):
            return True
        is_own = captured.is_manifest(self.path / name) if name == MANIFEST else name in earlier
        return os.path.lexists(self.path / name) and not is_own

    def _earlier_files(self) -> set[str]:
        """Those of the capture that is in place. One that was edited since is the user's."""
        listed = ((name, captured.file_in(self.path, name), known) for name, known in self._listed().items())
        return {name for name, path, known in listed if path and self._is_unchanged(path, known)}

    def _is_unchanged(self, path: Path, checksum: str | None) -> bool:
        if checksum:
            return checksum == _checksum(path)
        # The manifest was written last. Copying a folder takes a moment, in any order.
        return path.stat().st_mtime <= (self.path / MANIFEST).stat().st_mtime + _COPYING_S

    def _listed(self) -> dict[str, str | None]:
        if not captured.is_manifest(self.path / MANIFEST):
            return {}
        manifest = captured.load(self.path / MANIFEST)
        if not manifest.files:
            return dict.fromkeys(_unlisted_files(manifest, self.path))
        return {name: checksum for name, checksum in manifest.files.items() if captured.stays_inside(name)}

    def _in_the_way(self, name: str) -> StagemapError:
        return StagemapError(
            f"{self.path / name} is no part of an earlier capture, or was changed since, so it is not "
            "overwritten. Move it away, or give another folder."
        )


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return f"{path.stat().st_size}:{zlib.crc32(file.read(_SAMPLED_BYTES)):08x}"


def _unlisted_files(manifest: Manifest, folder: Path) -> Iterator[str]:
    """A manifest of stagemap 0.1 names the files of stages, and not their weights and logs."""
    names = [f"{failed}/{child.LOG_FILE}" for failed in manifest.failures]
    for entry in manifest.stages:
        names += [*entry.files, f"{entry.name}/{trtexec_runner.LOG_FILE}"]
        for name in entry.files[:1]:
            with contextlib.suppress(StagemapError):  # it is no ONNX file, or is gone
                weights = onnx_source.weight_files(captured.file_in(folder, name) or folder)
                names += [(PurePosixPath(name).parent / each).as_posix() for each in weights]
    return (name for name in names if captured.file_in(folder, name))
