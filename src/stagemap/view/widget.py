"""`StageView`: a workspace on screen, and the few traits that browser and kernel share."""

from __future__ import annotations

import gzip
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import anywidget
import traitlets

from stagemap.analysis import link_tables
from stagemap.errors import StagemapError, suggestion
from stagemap.view import page
from stagemap.view.commands import Commands
from stagemap.view.notices import progress_bar, text_summary
from stagemap.view.payload import build_payload
from stagemap.view.state import checked_state, colorings, default_coloring, known_nodes
from stagemap.workspace.base import StageKey
from stagemap.workspace.document import Document
from stagemap.workspace.lineage import find_node
from stagemap.workspace.stage import Stage
from stagemap.workspace.workspace import PathLike, Workspace

if TYPE_CHECKING:
    import pandas as pd

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _forwarded(
    method: Callable[Concatenate[Workspace, Arguments], Result],
) -> Callable[Concatenate[StageView, Arguments], Result]:
    @wraps(method)
    def forward(self: StageView, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return method(self.workspace, *args, **kwargs)

    return forward


def _from_browser(selection: Any, view: StageView) -> list[list[str]]:
    """A click may arrive after its stage has gone."""
    return known_nodes(selection, view.workspace._document)


class StageView(anywidget.AnyWidget):
    """The stages of a model side by side. `sources` is a `Workspace`, or whatever one is made from.

    `selection` is a list of `(stage, node)`: clicks set it, and setting it moves the view. `color_by` is
    "operation", "differences", "time", "precision" or the name of an annotation. `height` is in pixels.
    """

    _esm = page.script()

    selection: Any = traitlets.List().tag(sync=True, from_json=_from_browser)
    color_by = traitlets.Unicode("operation").tag(sync=True)
    height = traitlets.Int(720, min=200).tag(sync=True)

    _payload = traitlets.Bytes().tag(sync=True)  # gzipped JSON
    _folding: Any = traitlets.Dict().tag(sync=True)  # the rest of the view's state
    _notes = traitlets.Unicode().tag(sync=True)

    def __init__(
        self, sources: Any, *, parents: Mapping[Any, StageKey | None] | None = None, **traits: Any
    ) -> None:
        self._unsubscribe: Callable[[], None] = lambda: None
        if unknown := [name for name in traits if not self.has_trait(name)]:
            hint = suggestion(unknown[0], ("selection", "color_by", "height", "parents"))
            raise TypeError(f"StageView has no argument {unknown[0]!r}.{hint}")
        if isinstance(sources, Workspace) and parents:
            raise StagemapError("This workspace has its parents already. Change one with its set_parent.")
        with progress_bar("Reading and mapping the stages"):
            ready = isinstance(sources, Workspace)
            self._workspace: Workspace = sources if ready else Workspace(sources, parents=parents)
            self._drawn = self._contents()
            payload = self._packed()
        document = self._workspace._document
        folding = checked_state(document.view, document)
        saved = {
            "selection": folding.pop("selection"),
            "color_by": folding.pop("color_by", default_coloring(document)),
        }
        super().__init__(_payload=payload, _folding=folding, _notes=document.notes, **(saved | traits))
        self._unsubscribe = self._workspace._subscribe(self._follow)
        self.on_msg(Commands(self._workspace).answer)

    @property
    def workspace(self) -> Workspace:
        """What is shown. The view follows every change to it."""
        return self._workspace

    @property
    def selected(self) -> pd.DataFrame:
        """The selection and its counterparts in every stage, as `trace` gives them."""
        return link_tables.trace(self._workspace._lineage, self.selection)

    def select(self, stage: StageKey, nodes: str | Iterable[str]) -> None:
        """Select one node of a stage, or several, and bring them into view."""
        name = self._workspace._lineage.resolve(stage)
        some = [nodes] if isinstance(nodes, str) or not isinstance(nodes, Iterable) else nodes
        self.selection = [(name, node) for node in some]

    def __getitem__(self, stage: StageKey) -> Stage:
        return self._workspace[stage]

    __contains__ = _forwarded(Workspace.__contains__)
    __iter__ = _forwarded(Workspace.__iter__)
    summary = _forwarded(Workspace.summary)
    mapping = _forwarded(Workspace.mapping)
    trace = _forwarded(Workspace.trace)
    timings = _forwarded(Workspace.timings)
    work = _forwarded(Workspace.work)
    compare = _forwarded(Workspace.compare)
    findings = _forwarded(Workspace.findings)
    diff = _forwarded(Workspace.diff)
    accuracy = _forwarded(Workspace.accuracy)

    def save(self, path: PathLike, *, source_lines: bool = True) -> None:
        """`Workspace.save`, with the selection, the colouring and the open modules."""
        Workspace._from_document(self._as_seen()).save(path, source_lines=source_lines)

    def to_html(self, path: PathLike, *, source_lines: bool = True) -> None:
        """`Workspace.to_html`, with the selection, the colouring and the open modules."""
        payload = gzip.decompress(self._payload).decode()
        page.write_html(self._as_seen(), path, source_lines=source_lines, payload=payload)

    def close(self) -> None:
        """Stop following the workspace, and take the view off the page."""
        self._unsubscribe()
        super().close()

    def __repr__(self) -> str:
        return text_summary(self._workspace._lineage)

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        # Some releases of anywidget cut the text short, and a closed widget has nothing but its text.
        found = super()._repr_mimebundle_(**kwargs) if self.comm else None
        data, metadata = found if isinstance(found, tuple) else (found or {}, {})
        return data | {"text/plain": repr(self)}, metadata

    @traitlets.validate("selection")
    def _check_selection(self, proposal: Any) -> list[tuple[str, str]]:
        lineage = self._workspace._lineage
        pairs = []
        for pair in proposal.value:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise StagemapError(
                    f"selection holds {pair!r}, but is a list of (stage, node) pairs. "
                    "The short way is view.select(stage, nodes)."
                )
            stage = lineage.resolve(pair[0])
            graph = lineage.graphs[stage]
            pairs.append((stage, graph.nodes[find_node(graph, stage, pair[1])].name))
        return list(dict.fromkeys(pairs))

    @traitlets.validate("color_by")
    def _check_coloring(self, proposal: Any) -> str:
        name: str = proposal.value
        choices = colorings(self._workspace._document)
        if name not in choices:
            raise StagemapError(
                f"Cannot colour by {name!r}.{suggestion(name, choices)} "
                f"Use one of {', '.join(map(repr, choices))}, or add a column with workspace.annotate."
            )
        return name

    @traitlets.observe("_notes")
    def _take_notes(self, change: Any) -> None:
        if change.new != self._workspace.notes:
            self._workspace.notes = change.new

    def _contents(self) -> tuple[Any, ...]:
        """Equal for as long as the payload is."""
        document = self._workspace._document
        annotations = {name: dict(values) for name, values in document.annotations.items()}
        return document.lineage, list(document.lineage.names), annotations

    def _packed(self) -> bytes:
        text = page.to_json(build_payload(self._workspace._document))
        return gzip.compress(text.encode(), compresslevel=1, mtime=0)

    def _follow(self) -> None:
        document = self._workspace._document
        with self.hold_sync():
            self._notes = document.notes
            if self._contents() == self._drawn:
                return
            self._payload, self._drawn = self._packed(), self._contents()
            self.selection = known_nodes(self.selection, document)
            if self.color_by not in colorings(document):
                self.color_by = default_coloring(document)

    def _as_seen(self) -> Document:
        document = self._workspace._document
        state = self._folding | {"selection": self.selection, "color_by": self.color_by}
        return replace(document, view=checked_state(state, document))
