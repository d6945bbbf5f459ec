"""What one producer's files mean. Each tool's folder describes its own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from stagemap.ir.graph import Graph, Node
from stagemap.ir.ops import Vocabulary

if TYPE_CHECKING:
    from stagemap.mapping.dataflow.roles import Steps
    from stagemap.mapping.matching.constraints import Constraint
    from stagemap.mapping.rule import Rule

# Where a dialect's rules run: after the shared rules of that phase. `pipeline.py` describes the phases.
Phase = Literal["record", "seed", "search", "compute", "finish"]


@dataclass(frozen=True)
class Dialect:
    # Its own spellings of operators, beyond those in `ir/ops.py`.
    operators: Vocabulary = field(default_factory=dict)
    # A regular expression for the folders of its own Python code, whose lines are not the model's.
    own_code: str | None = None
    # "complete": a cited node went nowhere else. "partial": it may also lie in nodes that cite nothing.
    provenance: Literal["complete", "partial", "absent"] = "absent"
    # The formats that the tool takes its model from. Empty if any earlier stage may be its parent.
    compiles: tuple[str, ...] = ()
    # Whether a kernel's `does` lists its operators as they run, rather than sorted.
    ordered_kernels: bool = True
    # How the tool orders work that could run in any order: as the source lists it, or as late as possible.
    order: Literal["source", "depth-first"] = "source"
    rules: Mapping[Phase, tuple[Rule, ...]] = field(default_factory=dict)
    # The shared rules that would mislead here, such as those that guess where the dialect's own rules know.
    skips: tuple[Rule, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    # The primitives of a node, where its operators alone would mislead. None leaves it to them.
    steps: Callable[[Graph, Node], Steps | None] = lambda graph, node: None
    # The size of a convolution's or a product's weight, where the file gives it as an attribute.
    weight_count: Callable[[Node], int | None] = lambda node: None
    # The operator and the module that the name of a cited source node tells, for when that source is absent.
    cited: Callable[[str], tuple[str | None, str | None]] = lambda name: (None, None)
    # Whether the compiler made a name up. Two builds may then give it to different things.
    is_generated: Callable[[str], bool] = lambda name: False
