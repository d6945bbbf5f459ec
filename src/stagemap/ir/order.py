"""An order of a graph's nodes that shuffling the file does not change."""

from __future__ import annotations

import heapq
from weakref import WeakKeyDictionary

from stagemap.ir.graph import Graph

_known: WeakKeyDictionary[Graph, list[int]] = WeakKeyDictionary()


def canonical_order(graph: Graph) -> list[int]:
    """A topological order that depends on names and edges alone. An order of execution is kept as it is."""
    if graph not in _known:
        executed = graph.is_schedule or any(node.hints.kernel for node in graph.nodes)
        _known[graph] = list(range(len(graph.nodes))) if executed else _sorted(graph)
    return _known[graph]


def _sorted(graph: Graph) -> list[int]:
    nodes = graph.nodes
    waiting = [0] * len(nodes)
    consumers: list[list[int]] = [[] for _ in nodes]
    for producer, consumer, _ in graph.edges:
        waiting[consumer] += 1
        consumers[producer].append(consumer)
    # Length first, so that `linear_2` comes before `linear_10`.
    ready = [(len(node.name), node.name, i) for i, node in enumerate(nodes) if not waiting[i]]
    heapq.heapify(ready)
    order = []
    while ready:
        order.append(heapq.heappop(ready)[2])
        for consumer in consumers[order[-1]]:
            waiting[consumer] -= 1
            if not waiting[consumer]:
                heapq.heappush(ready, (len(nodes[consumer].name), nodes[consumer].name, consumer))
    return order + [i for i, count in enumerate(waiting) if count]  # the nodes on or behind a cycle
