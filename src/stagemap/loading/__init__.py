"""From sources to stages.

`recognise` offers a source to each tool, `summarise` makes a profile of what a profiler saw, `join` finds
each row's node, `placing` decides which stage gets which profile, and `assembly` names the stages.
"""

from __future__ import annotations

from stagemap.errors import StagemapError
from stagemap.ir.graph import Graph
from stagemap.loading import placing
from stagemap.loading.entries import Entry
from stagemap.loading.join import join
from stagemap.loading.recognise import read


def entries_of(source: object, profile: object = None, runs: int | None = None) -> list[Entry]:
    """The entries of one source, or the two of a (graph, profile) pair."""
    if isinstance(source, tuple):
        if len(source) != 2 or isinstance(source[0], tuple):
            raise StagemapError(f"A tuple of {len(source)} is no source. Pass a pair: (graph, profile).")
        if profile is not None:
            raise StagemapError("The profile is given twice. Pass a (graph, profile) tuple or profile=.")
        source, profile = source
    if profile is None:
        return read(source, runs)
    first, second = (only(read(each, runs)) for each in (source, profile))
    if first.graph is None and (second.graph or (second.profile and second.profile.rows)):
        raise StagemapError(
            f"{first.file.name} is a profile: it has timings but no graph. The order is (graph, profile)."
        )
    if first.graph is None:  # a profile and its benchmark
        placing.stages_of([first], runs)
    second.given_with = first
    return [first, second]


def only(entries: list[Entry]) -> Entry:
    if entries[1:]:
        raise StagemapError(
            f"{entries[0].file.name} holds {len(entries)} graphs or profiles, and this takes one. Open it "
            f"with Workspace([{entries[0].file.name!r}]), which makes a stage of each."
        )
    return entries[0]


def load_graph(source: object, profile: object = None, runs: int | None = None) -> Graph:
    """The one stage that a source or a pair makes. That of a profile alone is its schedule."""
    entries = entries_of(source, profile, runs)
    first, last = entries[0], entries[-1]
    if last.given_with is None:
        only(entries)
    elif last.profile and last.profile.rows and not last.graph:
        last.must_join = join(first.stage, last.profile).is_mostly
    placing.stages_of(entries, runs)
    if last is not first and last.is_stage:
        raise StagemapError(
            f"{last.file.name} times the layers that a runtime made of {first.file.name}, and not its own "
            f"nodes, so it is a stage of its own. Pass both to Workspace([{first.file.name!r}, "
            f"{last.file.name!r}]), which maps the one to the other."
        )
    return first.stage
