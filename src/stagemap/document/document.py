"""All that a workspace holds, which is also all that a bundle or a page keeps."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any

from stagemap.document.lineage import Lineage
from stagemap.tools.registry import tool_of

Annotation = dict[str, dict[str, float | str | bool]]  # stage -> node name -> value
# The lines of the notes that a capture wrote, and not the user.
FAILURE_NOTE = re.compile(
    r"^(?:(?:The export to )?(?P<build>.{1,80}?) failed, so (?:it has|there are) no times"
    r"|The stage .{1,99}? cannot be read, and is left out).*",
    re.MULTILINE,
)


@dataclass
class Document:
    lineage: Lineage
    notes: str = ""
    annotations: dict[str, Annotation] = field(default_factory=dict)  # by column name
    view: dict[str, Any] = field(default_factory=dict)  # the front end's saved state

    def without_source_lines(self) -> Document:
        """A copy with no stack traces or source text, which hold the author's code."""
        old = self.lineage
        graphs = {
            name: replace(
                graph,
                nodes=[replace(node, stack=()) for node in graph.nodes],
                about=replace(graph.about, sources=()),
                details=graph.details and tool_of(graph).without_source_lines(graph.details),
            )
            for name, graph in old.graphs.items()
        }
        # Stacks are evidence, so the links are made before they go.
        steps = {name: old.step(name) for name, parent in old.parents.items() if parent is not None}
        lineage = Lineage(graphs, old.parents, steps)
        lineage.names = list(old.names)
        return replace(self, lineage=lineage)
