"""Find the layer that each inserted layer is there for."""

from __future__ import annotations

from dataclasses import replace

from stagemap.ir.graph import Graph
from stagemap.tools.tensorrt import grammar

_LONGEST_CHAIN = 16  # of inserted layers in a row; a loop's may go round for ever


def assign_served(graph: Graph, names: list[grammar.Name]) -> None:
    """Set `hints.serves`: to the layer that the name tells, else along the data, else by order."""
    finder = _Finder(graph, names)
    for i, name in enumerate(names):
        if name.helper and (served := finder.served_by(i)) is not None:
            node = graph.nodes[i]
            node.hints = replace(node.hints, serves=graph.nodes[served].name)


class _Finder:
    def __init__(self, graph: Graph, names: list[grammar.Name]) -> None:
        self.graph, self.names = graph, names
        self.by_name: dict[tuple[int, str], int] = {}
        for i, node in enumerate(graph.nodes):
            self.by_name[node.hints.variant, grammar.without_profile(node.name)] = i
        for i, node in enumerate(graph.nodes):
            for part in names[i].parts:
                self.by_name.setdefault((node.hints.variant, part), i)
        order = range(len(names))
        self.nearest = {"after": self._last_worker(order), "before": self._last_worker(order[::-1])}

    def served_by(self, start: int) -> int | None:
        position, seen = start, {start}
        side = None
        while (helper := self.names[position].helper) and len(seen) < _LONGEST_CHAIN:
            side = helper.side if helper.beside or side is None else side
            options = [*self._named(position, helper.beside, side), *self._along_data(position, side)]
            following = next((i for i in options if i not in seen), None)
            if following is None:
                break
            position = following
            seen.add(position)
        return self._by_order(start) if self.names[position].helper else position

    def _named(self, position: int, name: str | None, side: grammar.Side) -> list[int]:
        # Names may repeat, so a neighbour of that name comes before any other layer.
        nodes = self.graph.nodes
        near = [i for i in self._neighbours(position, side) if nodes[i].name.rpartition("#")[0] == name]
        found = self.by_name.get((nodes[position].hints.variant, name or ""))
        return near if found is None else [*near, found]

    def _along_data(self, position: int, side: grammar.Side) -> list[int]:
        other: grammar.Side = "after" if side == "before" else "before"
        return self._neighbours(position, side) or self._neighbours(position, other)

    def _neighbours(self, position: int, side: grammar.Side) -> list[int]:
        node = self.graph.nodes[position]
        tensors, users = (
            (node.outputs, self.graph.readers) if side == "before" else (node.inputs, self.graph.writers)
        )
        return [i for tensor in tensors for i in users.get(tensor, ())[:_LONGEST_CHAIN]]

    def _by_order(self, position: int) -> int | None:
        name, nodes = self.names[position], self.graph.nodes
        sides = ("after", "before") if name.helper and name.helper.side == "after" else ("before", "after")
        options = [i for side in sides if (i := self.nearest[side][position]) is not None]
        options = [i for i in options if nodes[i].hints.variant == nodes[position].hints.variant]
        in_region = [i for i in options if name.region is not None and self.names[i].region == name.region]
        return next(iter(in_region or options), None)

    def _last_worker(self, order: range) -> dict[int, int | None]:
        """For each layer, the last one before it in `order` that does work of the model."""
        found: dict[int, int | None] = {}
        last = None
        for i in order:
            found[i] = last
            if not self.names[i].helper and self.graph.nodes[i].does != ("Constant",):
                last = i
        return found
