"""Which source nodes bear a layer's time, and what to call them."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from stagemap.document.lineage import Lineage
from stagemap.errors import StagemapError, suggestion, warn
from stagemap.ir import ops, stacks
from stagemap.ir.graph import ROOT, UNATTRIBUTED, Node

KEYS = ("module", "location", "op", "category", "node", "class", "role", "precision")
_INDEX = re.compile(r"(?<![^.])\d+(?![^.])")  # a level of a module path that is only a number


class Part(NamedTuple):
    """The part of one layer's time that falls to one source node, or to none."""

    source: int | None
    share: float
    overhead: bool  # the layer does none of the source's work; it is only there for it
    probability: float | None = 1.0  # of the link that this rests on; None if it is not known


def parts(lineage: Lineage, on: str, stage: str) -> list[list[Part]]:
    """For each node of `stage`, its parts among the nodes of `on`. Their shares sum to 1."""
    nodes = lineage.graphs[stage].nodes
    if on == stage:
        return [[Part(i, 1.0, node.hints.inserted is not None)] for i, node in enumerate(nodes)]
    relation = lineage.relation(on, stage)
    found: list[list[Part]] = [[] for _ in nodes]
    for row in relation.rows:
        if row.target is None:
            continue
        if row.source is None:
            served = relation.served.get(row.target)
            # An inserted layer is placed as surely as the operation that it serves.
            links = [] if served is None else relation.by_source[served]
            chances = [link.probability for link in links if link.probability is not None]
            chance = max(chances, default=None) if links else 1.0
            found[row.target].append(Part(served, 1.0, row.kind == "inserted", chance))
        else:
            found[row.target].append(Part(row.source, row.share or 0.0, False, row.probability))
    return found


def check_grouping(by: str, depth: int | None, choices: tuple[str, ...] = KEYS) -> None:
    if by not in choices:
        raise StagemapError(
            f"Cannot group by {by!r}.{suggestion(str(by), choices)} Use one of {', '.join(choices)}."
        )
    if depth is None:
        return
    if by not in ("module", "role", "region"):
        raise StagemapError(f"depth shortens module paths, so it means nothing with by={by!r}. Leave it out.")
    if isinstance(depth, bool) or not hasattr(depth, "__index__") or depth < 0:
        raise StagemapError(f"depth is {depth!r}. Give the number of module levels to keep, such as 1 or 2.")


def labeller(lineage: Lineage, on: str, by: str, depth: int | None) -> Callable[[int | None, Node], str]:
    """A function from a node of `on`, and the layer that does its work, to the row that they belong in."""
    if by == "precision":  # a property of what ran, whatever the source asked for
        return lambda _, layer: layer.precision or UNATTRIBUTED
    nodes, origins = lineage.graphs[on].nodes, lineage.origins(on)
    labels: dict[str, Callable[[int], str | None]] = {
        "module": lambda i: shorten(origins[i].module, depth),
        "role": lambda i: _INDEX.sub("*", shorten(origins[i].module, depth)),
        "class": lambda i: origins[i].module_class,
        "location": lambda i: stacks.location(origins[i].stack),
        "op": lambda i: nodes[i].op,
        "category": lambda i: ops.node_category(nodes[i]),
        "node": lambda i: nodes[i].name,
    }
    label = labels[by]
    return lambda i, _: UNATTRIBUTED if i is None else label(i) or UNATTRIBUTED


def warn_of_one_row(lineage: Lineage, on: str, by: str) -> None:
    """Say so if the files lack what `by` asks for, so that the table can have only one row."""
    origins = lineage.origins(on)
    if by in ("module", "role") and not any(origin.module for origin in origins):
        lacking = "a module"
    elif by == "class" and not any(origin.module_class for origin in origins):
        lacking = "a module's class"
    elif by == "location" and not any(origin.stack for origin in origins):
        lacking = "a source line"
    else:
        return
    warn(
        f"No node of stage {on!r} ({lineage.graphs[on].file.name}) names {lacking}, so all the time is in "
        "one row. Group with by='node' or by='op', or add the model's .pt2 file."
    )


def shorten(module: str | None, depth: int | None = None) -> str:
    """The first `depth` levels of a module path."""
    return ".".join((module or "").split(".")[:depth]) or ROOT
