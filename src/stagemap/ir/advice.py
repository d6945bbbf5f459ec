"""What a tool's folder tells the findings: its wording, its own rules, and what its layers are.

It is the `advice` of a `Tool`. Every field is optional: the neutral rules have a neutral wording.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from stagemap.ir.graph import Node

if TYPE_CHECKING:
    from stagemap.ir.build import Build


class Tier(IntEnum):
    NEEDLESS = 0  # layers that need not exist; each counts under one such rule only
    SLOW = 1  # work that might be faster
    UNEXPLAINED = 2  # slow layers that no rule of an earlier tier has named
    CAVEAT = 3  # how far the files can be believed


class Diagnosis(NamedTuple):
    """One finding as a rule states it. Without layers it is dropped, unless `always` is set."""

    layers: Sequence[int]
    title: str
    evidence: str  # whole sentences
    advice: str
    extra_ms: float = 0.0  # at stake besides the layers' own time
    always: bool = False  # worth saying with no layers, or with next to no time at stake
    # Where in the source, if the rule knows better than the layers do.
    module: str | None = None
    location: str | None = None  # "model.py:12"


class Rule(NamedTuple):
    """A check, which goes by its function's name. It answers with one diagnosis, several or None."""

    check: Callable[[Build], Diagnosis | Iterable[Diagnosis] | None]
    tier: Tier = Tier.SLOW


class Traits(NamedTuple):
    """What a tool's own attributes say of a layer, where the neutral fields of its node do not."""

    reformat: bool = False  # it only changes a tensor's type or layout
    quantizer: bool = False  # it only quantises or dequantises
    copies: str | None = None  # "slice" or "concat": it copies data that might have stayed in place
    activation: bool = False  # it ends with an activation
    attention: bool = False  # it is a fused attention kernel
    transfer: bool = False  # it copies between the host and a device
    opaque: bool = False  # it is many kernels, reported as one
    concurrent: bool = False  # it runs beside other layers, on a stream of its own


# What to try about these layers. None keeps the neutral advice.
Remedy = Callable[["Build", Sequence[int]], "str | None"]


@dataclass(frozen=True)
class Advice:
    wording: Mapping[str, str | Remedy] = field(default_factory=dict)  # by the name of a neutral rule
    rules: Sequence[Rule] = ()  # the tool's own; those of tier NEEDLESS choose before the neutral ones
    skips: frozenset[str] = frozenset()  # neutral rules that would be false or idle for this tool
    traits: Callable[[Node], Traits] = lambda node: Traits()
    fast_half: bool = False  # a build that has 8-bit kernels could run its other layers in 16 bits
