"""What each call really computes. Inductor's record of that is a hint, which errs in known ways.

It lists all nodes that a kernel's buffers were lowered from. So a kernel cites the product before it through
a view, and the convolution after it whose weight it repacks. A library call cites all that went into its
operands, and one whose result is later overwritten in place cites the node that overwrites it.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stagemap.ir import ops
from stagemap.ir.work import PRODUCTS
from stagemap.tools.torch.eager.names import in_vocabulary
from stagemap.tools.torch.inductor.fx_text import FxGraph, FxNode
from stagemap.tools.torch.inductor.wrapper import Call


@dataclass
class Work:
    """One call's part of a graph."""

    nodes: list[str] = field(default_factory=list)  # what it computes, in the graph's order
    biases: list[str] = field(default_factory=list)  # products of earlier library calls, whose bias it adds
    serves: int | None = None  # a later library call whose operands it copies into another layout


def graph_of_names(cited: Mapping[str, Sequence[str]]) -> FxGraph:
    """Where the graph itself is missing. FX names a node after its operator: `addmm_2`."""
    names = dict.fromkeys(name for names in cited.values() for name in names)
    return FxGraph({name: FxNode(name, re.sub(r"(_default)?(_\d+)?$", "", name)) for name in names})


def divide(
    calls: Sequence[Call], cited: Mapping[str, Sequence[str]], graph: FxGraph, *, is_lowered: bool
) -> list[Work]:
    """`cited` gives the nodes of `graph` that the record lists for each call's key."""
    listed = [
        sorted(graph.nodes.keys() & set(cited.get(call.key, ())), key=graph.position.__getitem__)
        for call in calls
    ]
    owners = _library_nodes(calls, listed, graph)
    division = _Division(calls, graph, owners, is_lowered)
    return [division.next_call(k, listed[k]) for k in range(len(calls))]


def _library_nodes(calls: Sequence[Call], listed: list[list[str]], graph: FxGraph) -> dict[str, int]:
    """The one node that each library call performs, with the call's position."""
    owners: dict[str, int] = {}
    library = [k for k, call in enumerate(calls) if not call.is_generated]
    # From the last call back, since of two that cite one node the earlier only lent its buffer. This also
    # deals out in order the nodes of older logs, where all calls of one function share a key.
    for k in reversed(library):
        work = [graph.nodes[name] for name in listed[k] if not graph.nodes[name].is_view]
        alike = [node for node in work if _performs(calls[k], node)]
        # A fusion pass leaves its node a name that tells nothing. It is the last that went into the call.
        candidates = alike or [node for node in work if not node.is_leaf][-1:]
        shared = calls[k].key == calls[k].name
        if free := [node for node in (candidates if shared else candidates[-1:]) if node.name not in owners]:
            owners[free[-1].name] = k
    settled = set(owners.values())
    in_kernels = {name for k, call in enumerate(calls) if call.is_generated for name in listed[k]}
    for k in (k for k in library if k not in settled):
        spare = (
            node for node in graph.nodes.values() if node.name not in owners and _performs(calls[k], node)
        )
        if node := next((n for n in spare if n.category in PRODUCTS or n.name not in in_kernels), None):
            owners[node.name] = k
    return owners


def _performs(call: Call, node: FxNode) -> bool:
    op = in_vocabulary(call.op)
    if (category := ops.category((op,))) in PRODUCTS:
        return node.category == category
    return ops.canonical(op) == ops.canonical(in_vocabulary(node.op))


class _Division:
    """Follows the calls in order, and knows what has been computed by then."""

    def __init__(
        self, calls: Sequence[Call], graph: FxGraph, owners: dict[str, int], is_lowered: bool
    ) -> None:
        self._calls, self._graph, self._owners = calls, graph, owners
        self._is_lowered = is_lowered  # if not, a node that is a product also stands for its bias or mask
        self._owned = {k: name for name, k in owners.items()}
        self._computed: set[str] = set()
        self._stored: set[str] = set()  # what a library call has read, and is therefore in memory
        self._waits_for: dict[str, int] = {}  # the last library call whose result a node needs
        for name, node in graph.nodes.items():
            self._waits_for[name] = max(
                [owners.get(name, -1), *map(self._waits_for.__getitem__, node.operands)]
            )

    def next_call(self, k: int, listed: list[str]) -> Work:
        if self._calls[k].is_generated:
            work = self._kernel(k, listed)
        else:
            work = Work([self._owned[k]] if k in self._owned else [])
            graph = self._graph
            self._stored.update(graph.base[x] for name in work.nodes for x in graph.nodes[name].operands)
        self._computed.update(work.nodes)
        return work

    def _kernel(self, k: int, listed: list[str]) -> Work:
        graph, owners, work = self._graph, self._owners, Work()
        kept: set[str] = set()
        cited = set(listed)
        may_be_template = not re.match("triton_(poi|red|per)_", self._calls[k].name) or not self._is_lowered
        for name in reversed(listed):
            node, readers = graph.nodes[name], graph.consumers[name]
            if node.is_view or node.is_leaf or name in self._stored or self._waits_for[name] > k:
                continue
            if node.category in PRODUCTS and name not in owners:
                # A template computes a product, once, from operands that are in memory.
                if may_be_template and name not in self._computed:
                    kept.add(name)
                    self._stored.update(
                        x for x in map(graph.base.__getitem__, node.operands) if x in self._computed
                    )
                continue
            needed = cited.isdisjoint(readers) or any(r in kept or owners.get(r, -1) > k for r in readers)
            if name in owners:
                has_bias = node.category in ops.HEAVY and len(set(node.operands)) > 2
                if has_bias and needed and self._calls[owners[name]].omits_operand:
                    work.biases.insert(0, name)
            # Cheap nodes are computed again wherever they are needed, rather than stored.
            elif needed or name not in self._computed:
                kept.add(name)
        work.nodes = [name for name in listed if name in kept]
        later = [name for name in listed if owners.get(name, -1) > k]
        if work.nodes or work.biases:  # only a convolution asks for its weight in another layout
            work.serves = next((owners[n] for n in later if graph.nodes[n].category == "conv"), None)
        else:
            later += [
                r for name in listed for r in graph.consumers[graph.base[name]] if owners.get(r, -1) > k
            ]
            following = (n for n in range(k + 1, len(self._calls)) if not self._calls[n].is_generated)
            work.serves = owners[later[0]] if later else next(following, k - 1 if k else None)
        return work
