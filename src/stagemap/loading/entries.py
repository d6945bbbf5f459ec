"""One input before it is assigned to a stage, and what the paths of several say about which go together."""

from __future__ import annotations

import itertools
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile, Recording
from stagemap.ir.run import File
from stagemap.loading.join import BUILT, join
from stagemap.loading.summarise import summarise
from stagemap.tools.tool import Reading

# Words that say what kind of file it is, and not which build it belongs to.
_KINDS = frozenset(
    "layer layers info graph engine profile prof timing timings times latency trace log build run "  # noqa: SIM905
    "json csv txt gz".split()
)
# These may tell two stages of a folder apart, but not two builds.
_ROLES = frozenset({"trtexec", "benchmark", "report", "runtime", "model", "output", "stdout", "optimized"})
_WORD = re.compile(r"(?:[^\W_]|(?<=\d)\.(?=\d))+")  # a version, as in trt10.3, is one word
_PRECISIONS = frozenset({"fp32", "tf32", "fp16", "bf16", "int8", "fp8", "int4", "fp4"})


@dataclass(eq=False)
class Entry:
    """It is a stage if it has a graph, and else a profile or a benchmark that looks for its stage."""

    file: File
    graph: Graph | None = None
    profile: Profile | None = None  # as it was read. Without rows, it is a benchmark.
    recording: Recording | None = None  # that the profile was made from
    described: Graph | None = None  # these three as in `Reading`
    is_log: bool = False
    own_name: str | None = None
    warnings: Sequence[str] = ()  # of its reader, held back until it is known that it is used
    name: str | None = None  # as the user gave it, or as the workspace has it
    is_loaded: bool = False  # a stage that was read earlier
    is_listed: bool = True  # its place among the others is the user's choice, and so is evidence
    folder: str | None = None  # the folder that it was found in, where the user gave a folder
    given_with: Entry | None = None  # the stage that the user paired it with
    must_join: bool = False  # it times that stage's own nodes, and never makes a stage
    may_replace: bool = True  # any profile of that stage
    attached_to: Entry | None = None  # the stage that took it in
    words: list[str] = field(default_factory=list)  # of its path, which may name a build: "fp16", "v2"

    @classmethod
    def of(cls, reading: Reading, warnings: Sequence[str], runs: int | None) -> Entry:
        graph, recording = reading.graph, reading.recording
        profile = summarise(recording, runs) if recording else None
        if graph and warnings:
            graph = graph.told(warnings=tuple(warnings))
        elif profile:
            profile.warnings = (*warnings, *profile.warnings)
        if graph and profile:  # a file's own times are of its own graph, however much of either is cut off
            found = join(graph, profile)
            if not found.match.timed:
                raise found.refusal()
            graph = found.timed_graph()
        source = graph or profile
        assert source is not None
        return cls(
            source.file, graph, profile, recording, reading.described, reading.is_log, reading.name, warnings
        )

    @property
    def stage(self) -> Graph:
        assert self.graph is not None
        return self.graph

    @property
    def is_stage(self) -> bool:
        return self.graph is not None and self.attached_to is None

    @property
    def is_built(self) -> bool:
        """Whether a runtime made this stage's nodes. A model's own nodes are not what a profiler times."""
        return self.stage.level >= BUILT

    @property
    def label(self) -> str:
        return f"{self.name!r} ({self.file.name})" if self.name else self.file.name


def find_words(entries: Sequence[Entry]) -> None:
    """Give each entry the words of its path, from below the folder that holds them all."""
    paths = {entry: PurePath(entry.file.path).parts for entry in entries if entry.file.path}
    levels = zip(*(parts[:-1] for parts in paths.values()), strict=False)
    shared = len(list(itertools.takewhile(lambda folders: len(set(folders)) == 1, levels)))
    for entry in entries:
        path = "/".join(paths[entry][shared:]) if entry in paths else entry.file.name * _has_name(entry)
        entry.words = [
            word for word in _WORD.findall(os.path.splitext(path)[0].lower()) if word not in _KINDS
        ]


def named_alike(entry: Entry, stages: Sequence[Entry]) -> Entry | None:
    """The one stage with the entry's stem or else the one with a word of its path that no other has."""
    if len(twins := [stage for stage in stages if has_same_stem(stage, entry)]) == 1:
        return twins[0]
    counts = Counter(word for stage in stages for word in set(stage.words))
    telling = {word for word in entry.words if counts[word] == 1}
    found = [stage for stage in stages if telling.intersection(stage.words)]
    return found[0] if len(found) == 1 else None


def has_same_stem(a: Entry, b: Entry) -> bool:
    """Whether two files are named as one build's are, such as fp16.layers.json and fp16.profile.json."""
    return set(a.words) == set(b.words) and _has_name(a) and _has_name(b)


def named_apart(a: Entry, b: Entry) -> bool:
    """Whether each path has a word that the other lacks, as those of two builds have."""
    ours, theirs = set(a.words) - _ROLES, set(b.words) - _ROLES
    return not (ours <= theirs or theirs <= ours)


def name_other_precisions(a: Entry, b: Entry) -> bool:
    ours, theirs = (_PRECISIONS.intersection(entry.words) for entry in (a, b))
    return bool(ours and theirs and ours.isdisjoint(theirs))


def _has_name(entry: Entry) -> bool:
    return not entry.file.name.startswith("<")  # an object or a text is called after its type
