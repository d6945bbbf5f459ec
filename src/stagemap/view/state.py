"""What a bundle or a page keeps of the view: `ViewState` in js/src/payload.ts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from stagemap.workspace.document import Document

_BUILT_IN = ("operation", "differences", "time", "precision")


def colorings(document: Document) -> list[str]:
    return list(dict.fromkeys((*_BUILT_IN, *document.annotations)))


def default_coloring(document: Document) -> str:
    return "time" if any(graph.profile for graph in document.lineage.graphs.values()) else "operation"


def checked_state(state: Mapping[str, Any], document: Document) -> dict[str, Any]:
    """The part of a state that makes sense now. It may be a stranger's, or older than the stages."""
    graphs = document.lineage.graphs
    checked: dict[str, Any] = {
        key: state[key] for key in ("show_shapes", "show_constants") if isinstance(state.get(key), bool)
    }
    checked["selection"] = known_nodes(state.get("selection"), document)
    checked["hidden"] = [name for name in _texts(state.get("hidden")) if name in graphs]
    if isinstance(state.get("open"), list):
        checked["open"] = _texts(state["open"])
        checked["open_for"] = str(state.get("open_for", ""))
    for key, choices in (("color_by", colorings(document)), ("timed", list(graphs))):
        if state.get(key) in choices:
            checked[key] = state[key]
    return checked


def known_nodes(selection: Any, document: Document) -> list[list[str]]:
    """The pairs that exist, by name. The browser gives the nodes of a huge selection by position."""
    graphs = document.lineage.graphs
    known = []
    for pair in selection if isinstance(selection, list) else ():
        match pair:
            case [str(stage), str(name)] if stage in graphs and name in graphs[stage].index:
                known.append([stage, name])
            case [str(stage), int(at)] if stage in graphs and 0 <= at < len(graphs[stage].nodes):
                known.append([stage, graphs[stage].nodes[at].name])
    return known


def _texts(values: Any) -> list[str]:
    return [value for value in values if isinstance(value, str)] if isinstance(values, list | tuple) else []
