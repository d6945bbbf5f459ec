"""A workspace that remembers which of its sources each stage came from."""

from __future__ import annotations

import re

from stagemap.analysis.builds import stages_of
from stagemap.analysis.regression import Regression, Version
from stagemap.document.lineage import Lineage
from stagemap.errors import StagemapError
from stagemap.ir.profile import Stat
from stagemap.loading.sources import Given
from stagemap.workspace import Workspace


class Sides:
    def __init__(self, sources: list[Given], places: list[str], runs: int | None = None) -> None:
        """`places` has what messages call each source."""
        self.places = places
        self.workspace = Workspace.__new__(Workspace)
        self.made = made = self.workspace._read(sources, {}, runs)
        # Each stage, and the position of the argument that it came from.
        self.given_by = {name: position for position, names in enumerate(made) for name in names}
        position = len(made) - 1
        for name in reversed(self.workspace.parents):  # a model that a log describes stands before its engine
            position = self.given_by.setdefault(name, position)
        # What each is called in its own bundle or folder. A plain file gives it no name.
        self.own_names = {name: made[self.given_by[name]].get(name) for name in self.given_by}

    @property
    def lineage(self) -> Lineage:
        return self.workspace._lineage

    def stage(self, word: str) -> str:
        """The name of a stage that is given by name or by position."""
        is_position = word not in self.workspace and re.fullmatch(r"-?\d{1,9}", word)
        return self.lineage.resolve(int(word) if is_position else word)

    def optional_stage(self, word: str | None) -> str | None:
        return None if word is None else self.stage(word)

    def pair(self, a: str | None, b: str | None, *, builds: bool) -> tuple[str, str]:
        """Two stages to set side by side. One that is not given is the latest that is like the other."""
        graphs, names = self.lineage.graphs, self.lineage.names

        def latest(other: str | None) -> str:
            def rank(name: str) -> tuple[object, ...]:
                graph = graphs[name]
                build = builds and (graph.profile is not None, graph.level)
                alike = other and (
                    self.given_by[name] != self.given_by[other],
                    graph.format == graphs[other].format,
                )
                return build, alike, names.index(name)

            # The other engines of one program are no alternatives.
            together = stages_of(self.lineage, other) if other and builds else [other]
            others = [name for name in names if name not in together]
            return max(others or [name for name in names if name != other], key=rank)

        self.need_two_stages()
        left, right = self.optional_stage(a), self.optional_stage(b)
        right = latest(left) if right is None else right
        left = latest(right) if left is None else left
        swap = a is None and b is None and names.index(left) > names.index(right)
        return (right, left) if swap else (left, right)

    def path_of(self, stage: str) -> str:
        return self.places[self.given_by[stage]]

    def regression(
        self, pair: tuple[str, str], on: str | None = None, stat: Stat | None = None
    ) -> Regression:
        old, new = (Version(stage, on or self.own_source(stage)) for stage in pair)
        return Regression(self.lineage, old, new, stat)

    def own_source(self, stage: str) -> str:
        """The model that a build was made from: that of its own bundle or folder, or else the root."""
        lineage = self.lineage
        above, graph = lineage.ancestors(stage), lineage.graphs[stage]
        above = above[: above.index(lineage.root(stage)) + 1]
        own = [name for name in above[1:] if self.given_by[name] == self.given_by[stage]]
        if own:
            return own[-1]
        if graph.is_recording:
            return stage
        # A model that was timed as it is, beside another version of itself.
        return stage if graph.level < 2 and graph.format == lineage.graphs[above[-1]].format else above[-1]

    def need_two_stages(self) -> None:
        if len(self.workspace) < 2:
            raise StagemapError(f"{self.places[0]} is the only stage, and this takes two. Give another file.")
