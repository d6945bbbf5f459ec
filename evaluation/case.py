"""A question with a known answer: the true links of two files, or the true time of each module."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

Pair = tuple[str, str]  # a node of the source file, and a node of the second file
SPLITS = ("development", "held-out")


@cache
def _splits() -> dict[str, str]:
    listed = json.loads(Path(__file__).with_name("split.json").read_text())
    return {architecture: split for split in SPLITS for architecture in listed[split]}


def split_of(architecture: str) -> str:
    """Rules and fits may learn from `development` only. An architecture that is not listed is held out."""
    return _splits().get(architecture, "held-out")


@dataclass(frozen=True, kw_only=True)
class Case:
    run: str
    architecture: str
    name: str
    group: str  # the counts of one group's cases are added up, and a run's figure is the mean of its groups

    @property
    def split(self) -> str:
        return split_of(self.architecture)


@dataclass(frozen=True, kw_only=True)
class LinkCase(Case):
    """Every name is as in `source` and `second`, also where the run has renamed the nodes."""

    source: Path
    second: Path
    truth: frozenset[Pair]
    sources: frozenset[str]  # the nodes of `source` that are scored
    targets: frozenset[str]  # the nodes of `second` that are scored
    # Some truth knows an n:m group only as a whole, so a finer answer inside the group is right.
    coarse: bool = False
    # Complete truth can also judge a link from a scored node to one of these constants, sizes and no-ops.
    idle_sources: frozenset[str] = frozenset()
    idle_targets: frozenset[str] = frozenset()
    # For an engine: the operator of each source node that should be placed somewhere.
    operators: Mapping[str, str] = field(default_factory=dict)
    original_names: Mapping[str, str] = field(default_factory=dict)  # of renamed nodes, for messages

    def is_scored(self, pair: Pair) -> bool:
        return pair[0] in self.sources and pair[1] in self.targets

    def is_judged(self, pair: Pair) -> bool:
        source, target = pair
        if source in self.sources:
            return target in self.targets or target in self.idle_targets
        return source in self.idle_sources and target in self.targets


@dataclass(frozen=True, kw_only=True)
class TimeCase(Case):
    files: tuple[Path, ...]  # what the user has
    reference: tuple[Path, ...]  # the full set of files, whose answer counts as true
