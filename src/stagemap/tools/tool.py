"""A tool, as one object that lists its parts. A new tool is a folder with such an object in its `tool.py`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from stagemap.errors import StagemapError
from stagemap.ir.build import Advice
from stagemap.ir.graph import Graph
from stagemap.ir.meter import Meter
from stagemap.ir.profile import NodeShapes, Profile, Recording, Timing
from stagemap.ir.run import File
from stagemap.mapping.dialect import Dialect
from stagemap.tools.common.files import Content

Columns = dict[str, list[Any]]  # of a table, by their titles


@dataclass
class Reading:
    """One build in a source: a graph, what a profiler or a benchmark saw, or both."""

    graph: Graph | None = None
    recording: Recording | None = None
    # The model that the graph was made from, where a log describes it. It is a stage unless a file of
    # its format is given.
    described: Graph | None = None
    is_log: bool = False  # the same build may have written its graph and its times to files too
    name: str | None = None  # what a file of several graphs calls this one


Readings = Iterable[Reading]


class Refusal(NamedTuple):
    """A file that people bring by mistake."""

    start: bytes  # a regular expression for the file's first bytes
    what: str  # completes "<file> is ...", with the remedy; `{name}` stands for the file's name


@dataclass(frozen=True)
class Readers:
    """Every tool is asked about every source, so a reader quickly yields nothing for one of another tool.

    It raises StagemapError for a source of its own that is of no use.
    """

    what: str = ""  # for the list of supported files in messages, such as "ONNX"
    # The first look at any file: for binary formats, and for text too large to parse whole.
    content: Callable[[Content], Readings] = lambda content: ()
    text: Callable[[str, File], Readings] = lambda text, file: ()  # that is not JSON
    json: Callable[[Any, File], Readings] = lambda document, file: ()  # or a dict or list of the user's
    live: Callable[[object, File], Readings] = lambda source, file: ()  # see `class_names`
    # A table in the tool's own layout, with any count of runs that stands beside it.
    table: Callable[[Columns, File, int | None], Recording | None] = lambda columns, file, runs: None
    # Stages that are spread over several of a folder's files, each with the files that it used.
    folder: Callable[[Sequence[Path]], Iterable[tuple[Reading, Sequence[Path]]]] = lambda paths: ()
    # Whether a dict or list that stands where several sources may is the tool's parsed JSON.
    is_document: Callable[[Mapping[Any, Any] | list[Any]], bool] = lambda container: False
    refused: tuple[Refusal, ...] = ()
    # What a file is that no tool could read, worded like a `Refusal`. A binary file has no text.
    explain: Callable[[File, str | None], str | None] = lambda file, text: None
    # Warnings about a stage, given once it is known that no other file completes it.
    doubts: Callable[[Graph], Iterable[str]] = lambda graph: ()


class Match(NamedTuple):
    """A profile's rows, sorted into those that time a node of a graph and those that do not."""

    graph: Graph  # as the profile ran it, where only a run tells what the nodes are
    timed: dict[int, Timing]  # by the node's position
    unmatched: list[Timing]
    node_shapes: NodeShapes = {}  # noqa: RUF012
    remarks: tuple[str, ...] = ()
    has_own_ranges: bool = False  # rows that name no node are to be expected


@dataclass(frozen=True)
class Profiler:
    names: tuple[str, ...] = ()  # the values of `Run.tool` that are this tool's
    how: str = ""  # a sentence on how the tool is made to write a profile
    # What to do when a profile does not fit a graph.
    remedy: Callable[[Profile], str] = lambda _: "Pass a profile after its own graph, from the same build."
    # The join of a graph and a profile, either of which is this tool's. None joins them by name.
    match: Callable[[Graph, Profile], Match | None] = lambda graph, profile: None
    # A graph for a profile that comes without one. A plain table is offered to every tool.
    schedule: Callable[[Profile], Graph | None] = lambda profile: None
    is_layer_name: Callable[[str], bool] = lambda name: False  # whether only this tool makes such a name
    of_ranges: tuple[str, ...] = ()  # those of `names` whose rows are named ranges


class Needs(NamedTuple):
    """What an ONNX file must be like for one build."""

    opset: int | None = None  # the newest that the runtime reads
    has_bfloat16: bool = False  # whether an export may keep that type
    computes_in: str | None = None  # a type that the file is to be converted to


class Runtime(NamedTuple):
    """How `stagemap.profile` times a model on the tool."""

    runner: str  # "module:function", imported only in the child process. See `common/job.py`.
    reads: str  # the stage that it runs: "pytorch" or "onnx"
    how: str  # to install it
    package: str | None = None  # which it needs
    program: str | None = None  # on the PATH, which serves in place of the package
    settings: tuple[str, ...] = ()  # those that a user may give it
    check: Callable[[Mapping[str, Any]], None] = lambda settings: None  # refuses values of those
    # Whether it takes an NVIDIA GPU's memory, given the job's device and its settings.
    uses_gpu: Callable[[str, Mapping[str, Any]], bool] = lambda device, settings: device.startswith("cuda")
    # For one whose versions read different files: a runner that only tells its version, and what that
    # version needs under a build's settings.
    version: str | None = None
    needs: Callable[[str, Mapping[str, Any]], Needs] = lambda version, settings: Needs()
    turn: int = 1  # runtimes take their turns in this order, so that the slowest to start comes last
    # For one that runs a live callable in the caller's process: a context manager of the callable and the
    # job. It gives the callable to time, and a list to which it adds its own files as it ends.
    live: str | None = None


@dataclass(frozen=True, eq=False)
class Tool:
    name: str  # as in `Graph.dialect`
    title: str = ""  # as its makers write it
    readers: Readers = field(default_factory=Readers)
    profiler: Profiler = field(default_factory=Profiler)
    dialect: Dialect = field(default_factory=Dialect)
    meter: Meter = field(default_factory=Meter)
    advice: Advice | None = None
    runtime: Runtime | None = None
    # These need NumPy, so they are given by name and imported when they are used.
    running: str | None = None  # a `common.running.Running`: how `accuracy` runs one of its stages
    quantised: str | None = None  # a module that lets `sensitivity` take its quantised models apart
    # Regular expressions for the tool's settings. A page or a bundle keeps of a flag only what one matches.
    known_flags: tuple[str, ...] = ()
    # The dataclasses of `Graph.details` and `Profile.details`. A bundle keeps their fields by name.
    graph_details: type | None = None
    profile_details: type | None = None
    without_source_lines: Callable[[Any], object] = lambda details: details  # of either kind of details


class NotOursError(StagemapError):
    """A file of no format that stagemap reads. In a folder, it is passed over without a word."""


class FailedBuildError(StagemapError):
    """The log of a build that failed at a node. `nodes` are that node's name or those of its outputs."""

    def __init__(self, message: str, nodes: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.nodes = nodes


def class_names(source: object) -> set[str]:
    """The names of an object's class and of its bases, which tell its kind without importing its package."""
    return {kind.__name__ for kind in type(source).__mro__}
