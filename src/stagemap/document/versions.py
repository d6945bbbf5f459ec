"""Which stages hold a version of the code, and so take no lines from the stage above them."""

from __future__ import annotations

from collections.abc import Callable

from stagemap.ir import stacks
from stagemap.ir.graph import Graph
from stagemap.mapping.links import grouped


def versions(graphs: dict[str, Graph], ancestors: Callable[[str], list[str]]) -> set[str]:
    """The root, each program below a program, and each recording that ran other lines than its neighbour."""

    def has_code(name: str) -> bool:
        return any(node.stack for node in graphs[name].nodes)

    def is_version(name: str) -> bool:
        graph, above = graphs[name], ancestors(name)[1:]
        alike = [other for other in above if graphs[other].format == graph.format]
        is_source = alike and (graph.level == 0 or graph.is_recording) and has_code(name)
        return not above or bool(is_source and any(map(has_code, alike)))

    found = set(filter(is_version, graphs))
    roots = {name: next(filter(found.__contains__, ancestors(name))) for name in graphs if name not in found}
    alike = grouped(((root, graphs[name].format), name) for name, root in roots.items())
    for (root, _), names in alike.items():
        if names[1:] and (recordings := [name for name in names if graphs[name].is_recording])[1:]:
            own, lines = _lines(graphs[root]), {name: _lines(graphs[name]) for name in recordings}
            of_root = max(lines.values(), key=lambda each: len(each & own))
            found.update(name for name in recordings if lines[name] != of_root)
    return found


def _lines(graph: Graph) -> set[tuple[int, str]]:
    frames = (frame for stack in {node.stack for node in graph.nodes} for frame in stack)
    return {(frame.line, frame.code) for frame in frames if not stacks.is_framework(frame)}
