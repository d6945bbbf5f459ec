"""Turn files and live objects into graphs and profiles."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from stagemap.errors import StagemapError, warn
from stagemap.formats import limits, refusals
from stagemap.formats.profiles.join import attach, matching_share, unjoined
from stagemap.formats.reading import Reading, Upload
from stagemap.formats.recognise import read_one
from stagemap.formats.registry import format_of
from stagemap.formats.tensorrt.inspector import is_layer
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile

__all__ = ["Reading", "Upload", "attach", "load_graph", "read", "read_all", "read_timings_of"]

# Two builds of one model share many layer names, so a log must share nearly all to be the same engine.
_SAME_ENGINE = 0.95


def read(source: Any, *, profile: Any = None) -> Reading:
    """What one source holds. `profile` is joined to its graph."""
    return _finished(_read(source, profile), source)


def read_timings_of(source: Any, engines: Mapping[str, Graph]) -> tuple[str | None, Reading]:
    """As `read`. If the source is a log that only times one of `engines`: its name, and it with the times."""
    reading = _read(source, None)
    for name in reversed(list(engines)):
        if reading.graph and _times_engine(reading, Reading(engines[name])):
            return name, _with_timings(Reading(engines[name]), reading)
    return None, _finished(reading, source)


def load_graph(source: Any, profile: Any = None) -> Graph:
    return _graph_of(read(source, profile=profile))


def read_all(sources: Sequence[Any]) -> list[tuple[int | None, Graph]]:
    """The stages that a list of sources makes, each with its source's position (None if it was added)."""
    if sources and all(map(is_layer, sources)):
        sources = [list(sources)]  # one engine's bare list of layers, not a list of engines
    stages: list[_Entry] = []
    for position, source in enumerate(sources):
        reading = _read(source, None)
        if stages and (reading.graph is None or _times_engine(reading, stages[-1].reading)):
            stages[-1].reading = _with_timings(stages[-1].reading, reading)
        else:
            _graph_of(reading)
            stages.append(_Entry(position, reading, _is_loaded(source)))

    has_onnx = any(_graph_of(stage.reading).format == "onnx" for stage in stages)
    result: list[tuple[int | None, Graph]] = []
    added = set()
    for stage in stages:
        graph, described = _graph_of(_joined(stage.reading)), stage.reading.described
        if described and not has_onnx:
            outline = tuple((node.name, node.op, node.inputs, node.precision) for node in described.nodes)
            if outline not in added:  # two builds of one file hang off one stage
                added.add(outline)
                result.append((None, described))
        if not stage.was_loaded:
            _warn_of_doubts(graph)
        result.append((stage.position, graph))
    return result


@dataclass
class _Entry:
    position: int
    reading: Reading
    was_loaded: bool  # and so has had its warnings


def _is_loaded(source: Any) -> bool:
    return isinstance(source[0] if isinstance(source, tuple) and source else source, Graph)


def _read(source: Any, profile: Any) -> Reading:
    if isinstance(source, tuple):
        if len(source) != 2 or isinstance(source[0], tuple):
            raise StagemapError(f"A tuple of {len(source)} is no source. Pass a pair: (graph, profile).")
        if profile is not None:
            raise StagemapError("The profile is given twice. Pass a (graph, profile) tuple or profile=.")
        source, profile = source
    reading = Reading(source) if isinstance(source, Graph) else read_one(source)
    if reading.graph:
        limits.check_edges(reading.graph, reading.graph.file.name)
    return reading if profile is None else _with_timings(reading, _read(profile, None))


def _finished(reading: Reading, source: Any) -> Reading:
    reading = _joined(reading)
    if reading.graph and not _is_loaded(source):
        _warn_of_doubts(reading.graph)
    return reading


def _joined(reading: Reading) -> Reading:
    if reading.graph and reading.logged:
        return replace(reading, graph=attach(reading.graph, reading.logged), logged=None)
    return reading


def _graph_of(reading: Reading) -> Graph:
    if reading.graph is None:
        raise refusals.profile_alone(_profile_of(reading).file.name)
    return reading.graph


def _profile_of(reading: Reading) -> Profile:
    if profile := reading.profile or reading.logged:
        return profile
    graph = _graph_of(reading)
    if graph.profile is None:
        raise StagemapError(
            f"{graph.file.name} is given as a profile, but holds a graph and no per-layer timings. "
            f"The order is (graph, profile); trtexec writes a profile with {refusals.EXPORT_PROFILE}."
        )
    return unjoined(graph.profile)


def _times_engine(later: Reading, earlier: Reading) -> bool:
    """Whether a log that holds an engine is only the profile of the stage before it."""
    engine = _graph_of(earlier)
    untimed = engine.format == "tensorrt" and not (engine.profile or earlier.logged)
    return untimed and later.logged is not None and matching_share(engine, later.logged) >= _SAME_ENGINE


def _with_timings(reading: Reading, timings: Reading) -> Reading:
    graph, profile = _graph_of(reading), _profile_of(timings)
    if graph.profile and graph.profile.file is not graph.file:
        warn(
            f"{profile.file.name} replaces {graph.profile.file.name} as the profile of {graph.file.name}. "
            "To keep both, pass the graph twice, each time with one profile."
        )
    fuller = timings.graph
    if fuller and graph.facts.get("names_only") and fuller.index.keys() == graph.index.keys():
        graph = replace(fuller, file=graph.file)  # a verbose log knows the tensors that a list of names lacks
    return Reading(attach(graph, profile), described=reading.described or timings.described)


def _warn_of_doubts(graph: Graph) -> None:
    for doubt in format_of(graph).doubts(graph):
        warn(doubt)
