"""What a tool's `format.py` tells stagemap: the sources that it reads, and those that it refuses."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from stagemap.formats.files import Content
from stagemap.formats.reading import Reading
from stagemap.ir.file import File
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile, Timing


class Refusal(NamedTuple):
    """A file that people bring by mistake."""

    start: bytes  # a regular expression for the file's first bytes
    what: str  # completes "<file> is ...", with the remedy; `{name}` stands for the file's name


class Match(NamedTuple):
    """A profile's rows, sorted into those that time a node of some graph and those that do not."""

    timed: dict[int, Timing]  # by the node's position
    unmatched: list[Timing]


class Format:
    """A tool overrides what applies to it, and puts an instance in `FORMAT`.

    Every tool is asked about every source, in the order of `registry.TOOLS`. So a `read_*` method
    returns None quickly for a source that is not its own, and imports its reader only for one that is.
    It raises StagemapError for a source of its own that is of no use.
    """

    title: str = ""  # the tool's name as its makers write it
    reads: str = ""  # for the list of supported files in messages, such as "ONNX"
    refused: tuple[Refusal, ...] = ()
    profilers: tuple[str, ...] = ()  # the values of `Profile.facts["tool"]` that are this tool's
    join_facts: tuple[str, ...] = ()  # keys of `Profile.facts` that only `match` needs, dropped after it
    # What to do when this tool's profile does not fit a graph.
    profile_remedy: str = "Pass a profile right after its own graph, from the same build."
    # Regular expressions for the tool's settings. A page or a bundle keeps of a flag only what one matches.
    known_flags: tuple[str, ...] = ()
    how_to_profile: str = ""  # a sentence on how this tool is made to write a profile

    def read_bytes(self, content: Content) -> Reading | None:
        """The first look at any file: for binary formats, and for text too large to parse whole."""
        return None

    def read_text(self, text: str, file: File) -> Reading | None:
        """Text that is not JSON, decoded, with newlines as line ends."""
        return None

    def read_json(self, document: Any, file: File) -> Reading | None:
        """A parsed JSON file, or a dict or list that the user passed."""
        return None

    def is_document(self, container: Mapping[Any, Any] | list[Any]) -> bool:
        """Whether a dict or list that stands where several sources may is this tool's parsed JSON."""
        return False

    def read_object(self, source: object, file: File) -> Reading | None:
        """A live object. `class_names` tells its kind without importing its package."""
        return None

    def read_table(self, columns: dict[str, list[Any]], file: File, runs: int | None) -> Profile | None:
        """A table of times in this tool's own layout, from a CSV file, a DataFrame or a list of objects."""
        return None

    def read_files(self, paths: Sequence[Path]) -> Iterator[tuple[Reading, Sequence[Path]]]:
        """Stages that are spread over several of a folder's files, each with the files that it used."""
        return iter(())

    def explain(self, file: File, text: str | None) -> str | None:
        """What a file is that no tool could read, worded like a `Refusal`. A binary file has no `text`."""
        return None

    def doubts(self, graph: Graph) -> Iterator[str]:
        """Warnings about a stage of this dialect, given once it is known that no other file completes it."""
        return iter(())

    def without_source_lines(self, facts: dict[str, Any]) -> dict[str, Any]:
        """A stage's facts, less those of this tool's own that tell the author's files and lines."""
        return facts

    def replay(self, graph: Graph, profile: Profile) -> Graph:
        """This tool's graph as the profile ran it, where only a run tells what the nodes are."""
        return graph

    def match(self, graph: Graph, profile: Profile) -> Match | None:
        """The join of a graph and a profile, either of which is this tool's. None joins them by name."""
        return None

    def after_join(self, graph: Graph, profile: Profile, found: Match) -> Graph:
        """Add to a graph what else this tool's profile tells of it. `profile` is as it was read."""
        return graph

    def remedy(self, profile: Profile) -> str:
        return self.profile_remedy

    def join_doubts(self, graph: Graph) -> Iterator[str]:
        """Warnings about a graph that this tool's profile was just joined to, with every row matched."""
        return iter(())

    def schedule(self, profile: Profile, source: Graph | None) -> Graph | None:
        """A graph for a profile that comes without one, which is joined to it unless it has a profile.

        The profile is this tool's, or a plain table, which a tool takes only if it knows the names for its
        own. `source` is the stage nearest to the framework's program, if there is a model at all.
        """
        return None


def class_names(source: object) -> set[str]:
    """The names of an object's class and of its bases."""
    return {kind.__name__ for kind in type(source).__mro__}
