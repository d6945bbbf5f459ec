"""What the reader of a trace keeps, for the join, the mapper and the findings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from stagemap.ir.graph import Frame, Function, Usage
from stagemap.tools.torch.eager.shapes import Operand, Sizes

TOOL = "torch.profiler"

# Keys of `Node.attributes`.
NODE = "node"  # the program's node, where a range in the trace names it
KERNELS = "kernels"  # what the operator launched on a device
CUDA_GRAPH = "cuda_graph"  # a kernel that a CUDA graph replayed
COPIES = "copies"  # a view or a cast that had to copy
BACKWARD = "backward_of"  # as in `Step.backward`
FRAME = "graph"  # the compiled graph or region, such as "1/0"


class Step(NamedTuple):
    """What ran. It is equal for the same step of two runs."""

    name: str  # "aten::linear", or a kernel's
    operands: tuple[Operand, ...] = ()  # if shapes were recorded
    result: Sizes | None = None
    frame: str | None = None  # the torch.compile region around it, such as "1/0"
    compiled: bool = False  # called by a compiled graph, and not by the Python between two of them
    opens: bool = False  # the first step of one call of a compiled graph
    node: str | None = None  # the program's node, where a range names it
    module: str | None = None  # the modules around it, by class and counter: "Block_1.Linear_3"
    kernels: tuple[str, ...] = ()  # what it launched on a device
    replayed: bool = False  # a kernel of a CUDA graph, for which no operator ran
    copies: bool = False  # it copied a tensor on the way, as a reshape may have to
    ranges: tuple[str, ...] = ()  # the user's own around it, outermost first
    stack: int | None = None  # in `Steps.stacks`
    backward: str | None = None  # in a backward pass: the row of its forward step, or "" if there is none
    module_class: str | None = None  # where `module` is a true path
    usage: Usage | None = None


@dataclass(frozen=True)
class Steps:
    steps: dict[str, Step]  # by the name of their row, in the order in which they ran
    stacks: Sequence[tuple[Frame, ...]] = ()
    sources: tuple[Function, ...] = ()
    is_recorded: bool = False  # by stagemap's recorder, and not read from a trace

    def without_source_lines(self) -> Steps:
        return replace(self, stacks=[()] * len(self.stacks), sources=())
