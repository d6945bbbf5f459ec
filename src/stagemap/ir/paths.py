"""Short names for files. A whole path tells who its author is, and differs from machine to machine."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import count, takewhile

from stagemap.ir import stacks
from stagemap.ir.graph import Frame

Stack = tuple[Frame, ...]

_OUTSIDE = re.compile(r"^(?:/|~\w*/|[A-Za-z]:/|file:)|(?:^|/)\.\./")  # not relative to a project
# Folders that hold one folder for each user.
_HOMES = r"(?:.*/)?(?:home\w*(?:/(?-i:[A-Z][A-Z.]+)(?=/.+/))?|users?|\w*scratch|u)"
_HOMES += r"|/(?:data\d*|mnt|nfs|raid|storage)"
_HOME = re.compile(rf"(?:{_HOMES})/(?P<user>[^/]+(?=/)|[^/.]+$)|/root|~[^/]*|[A-Za-z]:", re.IGNORECASE)


def short_names(files: Iterable[str], used: set[str]) -> dict[str, str]:
    """A name for each path that is not relative: its last part, and as many folders as tell it from others.

    No folder from a home folder upwards is used, so two files that differ only there are numbered.
    An installed file keeps its package, by which a framework's lines are known. `used` has the names that are
    taken, and gains the new ones.
    """
    names: dict[str, str] = {}
    namesakes = defaultdict[str, dict[str, list[str]]](dict)
    for file in sorted(set(files)):
        path = file.replace("\\", "/")
        if not _OUTSIDE.search(path):
            continue
        if installed := stacks.from_package(path):
            names[file] = installed
        else:
            namesakes[path.rstrip("/").rpartition("/")[2]].setdefault(path, []).append(file)
    for spellings in namesakes.values():
        for files_of_path, name in zip(spellings.values(), _told_apart(list(spellings), used), strict=True):
            names |= dict.fromkeys(files_of_path, name)
    return names


def _told_apart(paths: list[str], used: set[str]) -> list[str]:
    levels = zip(*(path.split("/")[:-1] for path in paths), strict=False) if paths[1:] else ()
    shared = sum(1 for _ in takewhile(lambda folders: len(set(folders)) == 1, levels))
    own = os.path.expanduser("~").replace("\\", "/").rstrip("/")
    users = {own.rpartition("/")[2], *(home["user"] for path in paths if (home := _HOME.match(path)))}
    # A user's name may stand in other folders too, as in /tmp/torchinductor_name.
    user = re.compile(rf"(?<![^\W_])(?:{'|'.join(re.escape(name or '~') for name in users)})(?![^\W_])")
    allowed = [_below_home(path, shared, own, user) for path in paths]
    names: list[str] = []
    for depth in range(1, min(max(map(len, allowed)), 20) + 1):
        longer = ["/".join(parts[-depth:]) for parts in allowed]
        if not names or len(set(longer) - used) > len(set(names) - used):
            names = longer
    for i, name in enumerate(names):
        if name in used:
            names[i] = next(other for n in count(2) if (other := f"({n})/{name}") not in used)
        used.add(names[i])
    return names


def _below_home(path: str, shared: int, own: str, user: re.Pattern[str]) -> list[str]:
    """The parts of a path that may be shown, less the first `shared`, which tell nothing apart."""
    homes = own if f"{path}/".startswith(f"{own}/") else "", (_HOME.match(path) or [""])[0]
    parts = path.split("/")[max(shared, *(home.count("/") + 1 for home in homes)) :]
    folders = [part for part in parts if part not in ("", ".", "..", "~")]
    named = [
        i for i, part in enumerate(folders) if user.search(part) and (folders[i + 1 :] or "." not in part)
    ]
    return folders[max(named, default=-1) + 1 :] or ["~"]


class SourceNames(dict[str, str]):
    """The short names of the files in some stack traces."""

    def __init__(self, groups: Iterable[Iterable[str]]) -> None:
        """Each group has the files of one stage. Across stages, a relative name may be of the same file."""
        stages = list(map(set, groups))
        mixed = (files for files in stages if any(_OUTSIDE.search(f.replace("\\", "/")) for f in files))
        files = set[str]().union(*mixed)
        super().__init__(short_names(files, set(files)))
        self._frames: dict[Frame, Frame] = {}  # thousands of stacks share a few

    def stack(self, stack: Stack) -> Stack:
        return tuple([self._frames.get(frame) or self._renamed(frame) for frame in stack]) if self else stack

    def _renamed(self, frame: Frame) -> Frame:
        return self._frames.setdefault(frame, frame._replace(file=self.get(frame.file, frame.file)))

    def in_text(self, text: str) -> str:
        for file in sorted(self, key=len, reverse=True) if "/" in text or "\\" in text else ():
            text = text.replace(file, self[file]).replace(file.replace("\\", "/"), self[file])
        return text
