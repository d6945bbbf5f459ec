"""A source on its way into a workspace, and what the paths of several say about which belong together."""

from __future__ import annotations

import itertools
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from stagemap.formats.profiles.schedule import FROM_PROFILE
from stagemap.formats.reading import Reading
from stagemap.ir.file import File
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile

_BUILT = 2  # the lowest Graph.level of what a runtime or a compiler makes of a model
# Words that say what kind of file it is, and not which build it belongs to.
_KINDS = frozenset(
    "layer layers info graph engine profile prof timing timings times latency trace log build run "  # noqa: SIM905
    "json csv txt gz".split()
)


@dataclass(eq=False)
class Entry:
    """One source. It is a stage if its reading has a graph, and else timings that look for their stage."""

    reading: Reading
    name: str | None = None  # as the user gave it, or as the workspace has it
    is_loaded: bool = False  # a stage that was read earlier, and has had its warnings
    is_listed: bool = True  # its place among the others is the user's choice, and so is evidence
    folder: str | None = None  # the folder that it was found in, where the user gave a folder
    given_with: Entry | None = None  # for timings: the stage that the user paired them with
    must_join: bool = False  # they time that stage's own nodes, and never make a stage
    went_to: Entry | None = None  # the stage that took these timings, or this log, in
    words: list[str] = field(default_factory=list)  # of its path, which may name a build: "fp16", "v2"

    @property
    def graph(self) -> Graph:
        assert self.reading.graph is not None
        return self.reading.graph

    @property
    def timings(self) -> Profile:
        found = self.reading.profile or self.reading.logged
        assert found is not None
        return found

    @property
    def file(self) -> File:
        return self.graph.file if self.reading.graph else self.timings.file

    @property
    def is_stage(self) -> bool:
        return self.reading.graph is not None and self.went_to is None

    @property
    def is_built(self) -> bool:
        """Whether a runtime made this stage's nodes. A model's own nodes are not what a profiler times."""
        return self.graph.level >= _BUILT

    @property
    def is_timed(self) -> bool:
        return bool(self.graph.profile or self.reading.logged)

    @property
    def is_schedule(self) -> bool:
        return bool(self.graph.facts.get(FROM_PROFILE))

    @property
    def label(self) -> str:
        return f"{self.name!r} ({self.file.name})" if self.name else self.file.name


def find_words(entries: Sequence[Entry]) -> None:
    """Give each entry the words of its path, from below the folder that holds them all."""
    paths = {entry: PurePath(entry.file.path).parts for entry in entries if entry.file.path}
    levels = zip(*(parts[:-1] for parts in paths.values()), strict=False)
    shared = len(list(itertools.takewhile(lambda folders: len(set(folders)) == 1, levels)))
    for entry in entries:
        path = "/".join(paths[entry][shared:]) if entry in paths else entry.file.name
        found = re.findall(r"[^\W_]+", os.path.splitext(path)[0].lower())
        entry.words = [word for word in found if word not in _KINDS]


def named_alike(entry: Entry, stages: Sequence[Entry]) -> Entry | None:
    """The one stage whose path has a word of the entry's path that no other stage's path has."""
    counts = Counter(word for stage in stages for word in set(stage.words))
    telling = {word for word in entry.words if counts[word] == 1}
    found = [stage for stage in stages if telling.intersection(stage.words)]
    return found[0] if len(found) == 1 else None


def closeness(a: Entry, b: Entry) -> float:
    """The share of their paths' words that two files have in common."""
    either = {*a.words, *b.words}
    return len({*a.words} & {*b.words}) / len(either) if either else 1
