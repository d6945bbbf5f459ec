"""The order in which alignment visits nodes, and by which it breaks ties."""

from __future__ import annotations

import heapq

from stagemap.ir.graph import Graph


def canonical_order(graph: Graph) -> list[int]:
    """A topological order that depends on names and edges, but not on the order in the file."""
    nodes = graph.nodes
    if any(node.hints.kernel for node in nodes):
        return list(range(len(nodes)))  # an engine's order is that of execution, which also cuts its cycles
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
