"""What a profile leaves out, so that the sum of its rows is never taken for a whole inference."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from stagemap.ir import ops, work
from stagemap.ir.graph import Graph
from stagemap.ir.profile import NOT_TIMED
from stagemap.ir.roles import Dependence, dependences

_IDLE = ("constant", "bookkeeping", "view", "shape")  # a profiler may have no row for these
_FEW = 0.1  # of the light layers of a list of names, which does not show that they all do work
_SLIVER = 0.5  # of the latency
_CALL_MS = 0.2  # what calling any runtime from Python may take


class Gap(NamedTuple):
    reason: str  # a sentence
    whole_ms: float | None  # of an inference, if a file tells
    lacks_layers: bool = True  # otherwise the rest lies outside the layers


def active_layers(graph: Graph, timed: Collection[int] | None = None) -> list[int]:
    """The nodes of one copy of the network: the one that was timed, or else the first."""
    variants = {graph.nodes[i].hints.variant for i in (_with_rows(graph) if timed is None else timed)}
    variants = variants or {min((node.hints.variant for node in graph.nodes), default=0)}
    return [i for i, node in enumerate(graph.nodes) if node.hints.variant in variants]


def untimed_layers(graph: Graph, timed: Collection[int]) -> list[int]:
    """The nodes that work in every run, as far as the graph shows, and are not among `timed`."""
    nodes = graph.nodes
    # A branch may never have been taken.
    left = [i for i in active_layers(graph, timed) if i not in timed and nodes[i].owner is None]
    left = [i for i in left if not work.is_free_view(nodes[i]) and ops.node_category(nodes[i]) not in _IDLE]
    if left and not graph.is_schedule:  # what depends on no input is worked out once
        depends = dependences(graph)
        left = [i for i in left if depends[i] == Dependence.DATA]
    return left


def has_products(graph: Graph, layers: Collection[int]) -> bool:
    return any(ops.node_category(graph.nodes[i]) in work.PRODUCTS for i in layers)


def gap_of(graph: Graph) -> Gap | None:
    """Why the rows of a stage's profile are not all of its time, or None if they are."""
    profile, run = graph.profile, graph.run
    if profile is None:
        return None
    latency = run.compute_ms or run.latency_ms if profile.in_ms else None
    whole = latency if latency and latency > profile.total else None
    if launches := sum(row.measures == "launch" for row in profile.rows):
        return Gap(
            f"For {launches} layers, the profile times the launch of their work and not the work.", whole
        )
    if lost := sum(row.time_ms for row in profile.unmatched if row.name == NOT_TIMED):
        reason = f"By the file's own total, rows with {lost / profile.total:.0%} of the time are lost."
        return Gap(reason, profile.total)
    untimed = [] if profile.is_whole and graph.level >= 2 else untimed_layers(graph, _with_rows(graph))
    # A model's light nodes may have been fused into timed ones.
    is_many = graph.level >= 2 and len(untimed) > (_FEW * len(graph.nodes) if graph.is_schedule else 0)
    if is_many or has_products(graph, untimed):
        example = graph.nodes[untimed[0]].name[:80]
        return Gap(f"The profile has no time for {len(untimed)} of the layers, such as {example!r}.", whole)
    # On a CPU, a profiler's own work is most of what lies between the rows of the runs that it slowed.
    is_overhead = not run.benchmark and run.device in (None, "CPU")
    if whole and profile.total < min(_SLIVER * whole, whole - _CALL_MS) and not is_overhead:
        return Gap(
            f"The layers explain only {profile.total:.3g} ms of an inference's {whole:.3g} ms.", whole, False
        )
    return None


def _with_rows(graph: Graph) -> set[int]:
    return {graph.index[row.name] for row in graph.profile.rows} if graph.profile else set()
