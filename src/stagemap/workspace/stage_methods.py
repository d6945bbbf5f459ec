"""The methods of `Workspace` that add, remove and arrange stages and their profiles."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from stagemap._helpers.garbage_collection import collector_paused
from stagemap.errors import StagemapError
from stagemap.formats.profiles import fit
from stagemap.workspace.assembly import Assembly
from stagemap.workspace.base import StageKey, WorkspaceBase
from stagemap.workspace.sources import Source, checked_name, name_taken
from stagemap.workspace.stage import Stage


class StageMethods(WorkspaceBase):
    """A change that fails leaves the workspace as it was."""

    @collector_paused()
    def add(self, source: Source, *, name: str | None = None, parent: StageKey | None = None) -> Stage:
        """Add a source, and return the stage that it made or timed. Of several, that is the last.

        Args:
            source: As for `Workspace`. A profile goes to the stage that it fits.
            name: For the new stage. With a profile, the name of a stage that exists says which it times.
            parent: What the stage was made from, where the guess would be wrong.

        Example:
            >>> ws.add("int8.layers.json", name="int8", parent="qdq")
            >>> ws.add("int8.profile.json", name="int8")
        """
        assembly = Assembly(self._document)
        above = None if parent is None else assembly.existing[self._name(parent)]
        entries = assembly.add(source, None if name is None else checked_name(name), is_listed=False)
        if len(entries) == 1 and not entries[0].folder:
            entry, is_profile = entries[0], entries[0].reading.graph is None
            if name in assembly.existing and (is_profile or entry.reading.logged):
                entry.given_with, entry.must_join, entry.name = assembly.existing[name], True, None
            elif is_profile:
                entry.given_with = above
        if above and (stages := [entry for entry in entries if entry.is_stage and not entry.given_with]):
            assembly.set_parent(min(stages, key=lambda stage: stage.graph.level), above)
        self._adopt(assembly.finish())
        return self._stage(assembly.stage_of([e for e in entries if e.is_stage or e.went_to][-1]))

    @collector_paused()
    def set_profile(self, stage: StageKey, profile: Source | None) -> None:
        """Give a stage this profile in place of any that it has. One that mostly does not fit is refused.

        Args:
            stage: The stage whose nodes the profile's rows name.
            profile: A file or a table of timings, or None to remove the stage's profile.

        Example:
            >>> ws.set_profile("fp16", "fp16.profile.json")
            >>> ws.set_profile("fp16", None)
        """
        name = self._name(stage)
        if profile is None:
            self._replace_graph(name, replace(self._lineage.graphs[name], profile=None))
            return
        assembly = Assembly(self._document)
        entries = assembly.add(profile, is_listed=False)
        if len(entries) > 1 or any(entry.folder for entry in entries):
            raise StagemapError("set_profile takes one profile. Pass a folder, a bundle or a pair to add.")
        for entry in entries:
            entry.given_with, entry.must_join = assembly.existing[name], True
        self._adopt(assembly.finish())

    def remove(self, stage: StageKey) -> None:
        """Remove a stage. Its children are mapped anew to the stages that remain.

        Example:
            >>> ws.remove("onnx")
        """
        lineage, name = self._lineage, self._name(stage)
        if len(lineage.names) == 1:
            raise StagemapError(f"{name!r} is the only stage. Add another before you remove it.")
        graphs = {other: graph for other, graph in lineage.graphs.items() if other != name}
        self._revise(graphs, {c: p for c, p in lineage.chosen.items() if name not in (c, p)})

    def rename(self, stage: StageKey, name: str) -> None:
        """Give a stage another name. Its place, parent, links and annotations stay.

        Example:
            >>> ws.rename("tensorrt_2", "int8")
        """
        old = self._name(stage)
        if checked_name(name) != old and name in self._lineage.graphs:
            raise name_taken(name)
        assembly = Assembly(self._document)
        assembly.existing[old].name = name
        self._adopt(assembly.finish())

    def reorder(self, names: Iterable[StageKey]) -> None:
        """Put the panes in this order, which lists each stage once. The parents stay as they are.

        Example:
            >>> ws.reorder(["fp16", "onnx", "int8"])
        """
        order = list(self._names(*([names] if isinstance(names, str) else names)))
        if sorted(order) != sorted(self._lineage.names):
            raise StagemapError(f"reorder got {order}, but needs each of {self._lineage.names} once.")
        self._lineage.names = order
        self._changed()

    def set_parent(self, stage: StageKey, parent: StageKey | None) -> None:
        """Say which stage another was made from. With None it becomes the root.

        Example:
            >>> ws.set_parent("int8", "qdq")
        """
        self._choose_parents({self._name(stage): self._optional(parent)})

    def _choose_parents(self, parents: dict[str, str | None]) -> None:
        if not parents:
            self._adopt(self._document)
            return
        has_new_root = None in parents.values()
        kept = {c: p for c, p in self._lineage.chosen.items() if p is not None or not has_new_root}
        self._revise(self._lineage.graphs, kept | parents)

    @collector_paused()
    def _add_all(self, sources: Iterable[Source]) -> None:
        """Add files that come in no order, as when they are dropped on the view."""
        assembly = Assembly(self._document)
        for source in sources:
            assembly.add(source, is_listed=False)
        self._adopt(assembly.finish())

    def _move_profile(self, source: StageKey, target: StageKey) -> None:
        """Give one stage's profile to another."""
        old, new = self._names(source, target)
        graphs = dict(self._lineage.graphs)
        if graphs[old].profile is None:
            raise StagemapError(f"Stage {old!r} has no profile to move.")
        profile, graphs[old] = fit.detached(graphs[old]), replace(graphs[old], profile=None)
        graphs[new] = fit.timed(graphs[new], profile)
        self._revise(graphs, self._lineage.chosen)
