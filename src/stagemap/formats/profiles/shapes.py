"""Choose among the runs of a profile by their input shapes."""

from __future__ import annotations

from dataclasses import replace

from stagemap.errors import StagemapError
from stagemap.formats.profiles import fit, schedule
from stagemap.formats.recognise import guard
from stagemap.ir.graph import Graph


def with_shapes(graph: Graph, shapes: str | int) -> Graph:
    """The graph with the times of one kind of run, which is given by its name or its position."""
    choices = graph.profile.other_shapes if graph.profile else []
    if not choices:
        raise StagemapError(
            f"{graph.file.name} has no profile with runs of different shapes, so there is none to pick."
        )
    names = [choice.facts.get("shapes") for choice in choices]
    position = names.index(shapes) if shapes in names else shapes
    if not isinstance(position, int) or not 0 <= position < len(choices):
        raise StagemapError(
            f"{choices[0].file.name} has no runs called {shapes!r}. The kinds: {', '.join(map(repr, names))}."
        )
    chosen = replace(choices[position], other_shapes=choices)
    with guard(chosen.file.name):  # a bundle may have held anything
        if graph.facts.get(schedule.FROM_PROFILE):  # its nodes and their shapes are those of the runs too
            graph = schedule.of_a_tool(chosen, None) or graph
        return fit.joined(graph, chosen)
