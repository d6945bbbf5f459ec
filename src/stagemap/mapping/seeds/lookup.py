"""Finding a graph's nodes by the names that another file gives for them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property

from stagemap.mapping.dataflow.graph import HUB, Dataflow
from stagemap.mapping.dataflow.roles import Role


class Names:
    """Looks up the nodes of a graph by name, also after a compiler has rewritten the punctuation."""

    def __init__(self, flow: Dataflow) -> None:
        self._exact = flow.graph.index
        self._flow = flow
        self._loose: dict[str, int | None] | None = None

    @cached_property
    def _by_weight(self) -> dict[str, list[int]]:
        flow = self._flow
        users: dict[str, list[int]] = {}
        for i in flow.order:
            for tensor in flow.weights[i] if flow.role[i] is Role.COMPUTE else ():
                users.setdefault(plain(tensor.label or tensor.name), []).append(i)
        return users

    def find_by_weight(self, spellings: Iterable[str]) -> list[int]:
        """The computing nodes that use a weight of such a name, or more than `HUB` of them if there are."""
        return [i for name in spellings for i in self._by_weight.get(plain(name), [])[: HUB + 1]]

    def find(self, spellings: Iterable[str]) -> list[int]:
        """The nodes that these spellings may mean, likeliest first."""
        spellings = list(spellings)
        found = [self._exact[name] for name in spellings if name in self._exact]
        if found:
            return found
        if self._loose is None:
            self._loose = {}
            for name, i in self._exact.items():
                key = plain(name)
                self._loose[key] = None if key in self._loose else i
        return [near for name in spellings if (near := self._loose.get(plain(name))) is not None]


def plain(name: str) -> str:
    """A name without the case and the punctuation that compilers rewrite."""
    return re.sub(r"[^a-z0-9]", "_", name.lower())
