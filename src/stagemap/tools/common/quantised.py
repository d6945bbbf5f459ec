"""What a tool's `quantised` module tells the sensitivity analysis.

That module has `read(graph, data) -> Program` and `operations(program) -> list[Operation]`.
A node is its position in `Graph.nodes`, and an operand its position among the node's inputs in the file.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from stagemap.ir.graph import Graph
from stagemap.tools.common.running import Array, Run


class Range(NamedTuple):
    """Evenly spaced values from `low` to `high`."""

    low: float
    high: float
    levels: int


@dataclass(eq=False)
class Rounding:
    """Quantising an activation and dequantising it again."""

    apply: Callable[[Array], Array]
    dynamic: bool = False  # the range is taken from each input
    range: Range | None = None  # for integers with one fixed scale


class Weight(NamedTuple):
    values: Callable[[], Array]  # dequantised on request, in the layout of the quantised model
    bits: int | None  # None unless it is stored as integers
    per_tensor: bool


@dataclass(eq=False)
class Operation:
    """A node of a quantised model, with the roundings that are its doing."""

    node: int
    op: str  # the float operator that it stands for
    weights: dict[int, Weight] = field(default_factory=dict)
    operands: dict[int, Rounding] = field(default_factory=dict)
    shared: set[int] = field(default_factory=set)  # operands that other nodes then read rounded too
    results: dict[int, Rounding] = field(default_factory=dict)
    neighbours: list[int] = field(default_factory=list)  # nodes that would keep these roundings in place
    # Nodes to exclude with it, or the runtime quantises its weights after all as it loads the model.
    companions: list[int] = field(default_factory=list)
    # What the quantiser appended to the float node's name, before it looked for it among those to exclude.
    renamed: str = ""
    nested: bool = False  # inside a branch, a loop or a function, where it cannot be run on its own


class Program(Protocol):
    """A model that can be run in parts."""

    graph: Graph
    steps: list[int]  # the nodes that depend on the inputs, in order of execution

    def reads(self, node: int) -> Collection[str]:
        """Its operands, and what its subgraphs take from around them."""

    def operands(self, node: int) -> Sequence[str]:
        """An omitted one is ""."""

    def is_named(self, node: int) -> bool:
        """Whether the file gives it the name that it has in the graph."""

    def is_constant(self, name: str) -> bool:
        """Whether a tensor does not depend on the inputs."""

    def constant(self, name: str) -> Array | None:
        """The value of such a tensor."""

    def channel_axis(self, node: int, operand: int) -> int | None:
        """The axis of a weight along which each output channel could have its own scale."""

    def part(
        self, nodes: Sequence[int], results: Sequence[str], examples: Sequence[Run], threads: int
    ) -> Callable[[Run], Run]:
        """These nodes as a function of tensors like the examples'."""

    def single(
        self, node: int, example: Run, replaced: Mapping[int, Array], threads: int
    ) -> Callable[[Run, Mapping[int, Array]], Run]:
        """One node as a function of tensors, and of the operands that take the place of its own."""

    def whole(self, threads: int) -> Callable[[Run], Run]:
        """The model as it is written."""
