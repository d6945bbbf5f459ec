"""torch.profiler's source: the Chrome trace that `export_chrome_trace` writes."""

from __future__ import annotations

import json
import re
from typing import Any

from stagemap.errors import StagemapError
from stagemap.formats.eager.keys import DOUBTS, RECORDING, TOOL
from stagemap.formats.files import Content
from stagemap.formats.format import Format, Match
from stagemap.formats.reading import Reading
from stagemap.ir.file import File
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile

_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")
_EVENT = re.compile(rb'"cat"\s*:\s*"(cpu_op|python_function|Operator)"|"pid"\s*:\s*"CPU functions"')
_HEADER = re.compile(rb'"(deviceProperties|traceName)"\s*:.*"traceEvents"', re.S)


class Eager(Format):
    title = "PyTorch eager"
    reads = "torch.profiler's Chrome trace"
    profilers = (TOOL,)
    join_facts = (RECORDING, DOUBTS)
    how_to_profile = "PyTorch writes one with torch.profiler's export_chrome_trace."
    profile_remedy = "Pass a trace by itself, or after the compilation log of the model that it timed."

    def read_bytes(self, content: Content) -> Reading | None:
        head = content.head
        if not _JSON.match(head) or not (_EVENT.search(head) or _HEADER.search(head)):
            return None
        from stagemap.formats.eager import schedule

        return Reading(profile=schedule.read(content))

    def read_json(self, document: Any, file: File) -> Reading | None:
        """A trace that the user has parsed, or that was saved again in another encoding or order."""
        events = document.get("traceEvents") if isinstance(document, dict) else document
        if not isinstance(events, list):
            return None
        if not any(isinstance(event, dict) and event.get("cat") == "cpu_op" for event in events):
            return None
        devices = document.get("deviceProperties", []) if isinstance(document, dict) else []
        text = json.dumps({"deviceProperties": devices, "traceEvents": events})
        return self.read_bytes(Content(text.encode(), file))

    def read_object(self, source: object, file: File) -> Reading | None:
        if hasattr(source, "export_chrome_trace") and hasattr(source, "key_averages"):
            raise StagemapError(
                "A torch.profiler session is read from its file. Call export_chrome_trace('trace.json') on "
                "it, and pass that."
            )
        return None

    def replay(self, graph: Graph, profile: Profile) -> Graph:
        from stagemap.formats.eager import schedule

        return schedule.rebuilt(graph, profile) if is_trace(profile) else graph

    def match(self, graph: Graph, profile: Profile) -> Match | None:
        """A trace times no nodes but its own steps: it is a stage, which the mapper links to a model."""
        if not is_trace(profile):
            return None
        index = graph.index if graph.facts.get("producer") == TOOL else {}
        timed = {index[row.name]: row for row in profile.rows if row.name in index}
        return Match(timed, [row for row in profile.rows if row.name not in index])

    def schedule(self, profile: Profile, source: Graph | None) -> Graph | None:
        if not is_trace(profile):
            return None
        from stagemap.formats.eager import schedule

        return schedule.as_stage(profile, source)


def is_trace(profile: Profile) -> bool:
    return profile.facts.get("tool") == TOOL


FORMAT = Eager()
