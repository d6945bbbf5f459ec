"""Turn files and live objects into graphs and profiles.

`recognise` offers a source to each tool in `registry`, and `placing` decides which sources are stages
and which give timings to one.
"""

from __future__ import annotations

from stagemap.errors import StagemapError
from stagemap.formats import placing
from stagemap.formats.entries import Entry
from stagemap.formats.profiles.fit import fit_of
from stagemap.formats.reading import Reading, Upload
from stagemap.formats.recognise import read_one
from stagemap.ir.graph import Graph

__all__ = ["Reading", "Upload", "entries_of", "load_graph", "only_graph", "read"]


def read(source: object) -> Reading:
    """What one source holds, before it is placed among others."""
    return Reading(source) if isinstance(source, Graph) else read_one(source)


def entries_of(source: object, profile: object = None) -> list[Entry]:
    """The entry of one source, or the two of a (graph, profile) pair."""
    if isinstance(source, tuple):
        if len(source) != 2 or isinstance(source[0], tuple):
            raise StagemapError(f"A tuple of {len(source)} is no source. Pass a pair: (graph, profile).")
        if profile is not None:
            raise StagemapError("The profile is given twice. Pass a (graph, profile) tuple or profile=.")
        source, profile = source
    first = Entry(read(source), is_loaded=isinstance(source, Graph))
    if profile is None:
        return [first]
    second = Entry(read(profile), given_with=first)
    if first.reading.graph is None and (second.reading.graph or second.timings.rows):
        raise StagemapError(
            f"{first.file.name} is a profile: it has timings but no graph. The order is (graph, profile)."
        )
    return [first, second]


def only_graph(entries: list[Entry]) -> Graph:
    """The one stage that a source or a pair makes."""
    first, last = entries[0], entries[-1]
    if last is not first and first.reading.graph and not last.reading.graph and last.timings.rows:
        # There is no room for a second stage, so rows that mostly name the model's nodes time those.
        last.must_join = fit_of(first.graph, last.timings).is_mostly
    placing.stages_of(entries)
    if last is not first and last.is_stage:
        raise StagemapError(
            f"{last.file.name} times the layers that a runtime made of {first.file.name}, and not its own "
            f"nodes, so it is a stage of its own. Pass both to Workspace([{first.file.name!r}, "
            f"{last.file.name!r}]), which maps the one to the other."
        )
    return first.graph


def load_graph(source: object, profile: object = None) -> Graph:
    """The graph of a source with its timings. That of a profile alone is its schedule."""
    return only_graph(entries_of(source, profile))
