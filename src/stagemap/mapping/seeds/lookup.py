"""Finding a graph's nodes by the names that another file gives for them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from stagemap.mapping.dataflow.graph import HUB, Dataflow
from stagemap.mapping.dataflow.roles import Role
from stagemap.mapping.links import grouped


class Names:
    """Looks up the nodes of a graph by name, also after a compiler has rewritten the punctuation."""

    def __init__(self, flow: Dataflow) -> None:
        self._exact = flow.graph.index
        self._flow = flow

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        return grouped((plain(name), i) for name, i in self._exact.items())

    @cached_property
    def _by_weight(self) -> dict[str, list[int]]:
        flow = self._flow
        uses = ((tensor, i) for i in flow.order if flow.role[i] is Role.COMPUTE for tensor in flow.weights[i])
        return grouped((plain(tensor.label or tensor.name), i) for tensor, i in uses)

    def find_by_weight(self, spellings: Iterable[str]) -> list[int]:
        """The computing nodes that use a weight of such a name, or more than `HUB` of them if there are."""
        return [i for name in spellings for i in self._by_weight.get(plain(name), [])[: HUB + 1]]

    def find(self, spellings: Sequence[str]) -> list[int]:
        """The nodes that these spellings may mean, likeliest first."""
        found = [self._exact[name] for name in spellings if name in self._exact]
        return found or [near[0] for name in spellings if len(near := self._loose.get(plain(name), [])) == 1]


def plain(name: str) -> str:
    """A name without the case and the punctuation that compilers rewrite."""
    return re.sub(r"[^a-z0-9]", "_", name.lower())
