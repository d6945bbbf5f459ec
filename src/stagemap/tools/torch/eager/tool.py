"""torch.profiler's source: the Chrome trace that `export_chrome_trace` writes."""

from __future__ import annotations

import json
import re
from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile
from stagemap.ir.run import File
from stagemap.mapping.dialect import Dialect
from stagemap.tools.common.files import Content
from stagemap.tools.tool import Match, Profiler, Readers, Reading, Readings, Runtime, Tool
from stagemap.tools.torch.eager import rules
from stagemap.tools.torch.eager.advice import ADVICE
from stagemap.tools.torch.eager.details import TOOL, Steps
from stagemap.tools.torch.export.work import METER

_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")
_EVENT = re.compile(rb'"cat"\s*:\s*"(cpu_op|python_function|Operator)"|"pid"\s*:\s*"CPU functions"')
_HEADER = re.compile(rb'"(deviceProperties|traceName)"\s*:.*"traceEvents"', re.S)


def _read_content(content: Content) -> Readings:
    head = content.head
    if _JSON.match(head) and b'"stagemap_recording"' in head:
        from stagemap.tools.torch.eager import recorded

        yield Reading(recording=recorded.read(content))
        return
    if _JSON.match(head) and (_EVENT.search(head) or _HEADER.search(head)):
        from stagemap.tools.torch.eager import reader

        yield Reading(recording=reader.read(content))


def _read_json(document: Any, file: File) -> Readings:
    """A trace that the user has parsed, or that was saved again in another encoding or order."""
    events = document.get("traceEvents") if isinstance(document, dict) else document
    if isinstance(events, list) and any(isinstance(e, dict) and e.get("cat") == "cpu_op" for e in events):
        devices = document.get("deviceProperties", []) if isinstance(document, dict) else []
        text = json.dumps({"deviceProperties": devices, "traceEvents": events})
        yield from _read_content(Content(text.encode(), file))


def _read_live(source: object, file: File) -> Readings:
    if hasattr(source, "export_chrome_trace") and hasattr(source, "key_averages"):
        raise StagemapError(
            "A torch.profiler session is read from its file. Call export_chrome_trace('trace.json') on "
            "it, and pass that."
        )
    return ()


def _explain(file: File, text: str | None) -> str | None:
    if text and re.search(r"Name +Self CPU (?:total )?%", text[: 1 << 16]):
        return (
            "the table that torch.profiler prints. It adds up all calls of an operator, so it cannot tell "
            "layers apart. Call export_chrome_trace('trace.json') on the profiler, and pass that file."
        )
    return None


def _match(graph: Graph, profile: Profile) -> Match | None:
    """A trace times no nodes but its own steps: it is a stage, which the mapper links to a model."""
    if profile.run.tool != TOOL:
        return None
    index = graph.index if graph.about.producer == TOOL else {}
    timed = {index[row.name]: row for row in profile.rows if row.name in index}
    return Match(graph, timed, [row for row in profile.rows if row.name not in index], has_own_ranges=True)


def _schedule(profile: Profile) -> Graph | None:
    if not isinstance(profile.details, Steps):
        return None
    from stagemap.tools.torch.eager import schedule

    return schedule.build(profile.details, profile.file)


EAGER = Tool(
    "eager",
    "PyTorch eager",
    Readers(
        "torch.profiler's Chrome trace",
        content=_read_content,
        json=_read_json,
        live=_read_live,
        explain=_explain,
    ),
    Profiler(
        (TOOL,),
        "PyTorch writes one with torch.profiler's export_chrome_trace.",
        lambda _: "Pass a trace by itself, or after the compilation log of the model that it timed.",
        _match,
        _schedule,
    ),
    # Its operators are ATen's, which are spelt and counted as in an exported program.
    Dialect(compiles=("pytorch",), rules={"record": (rules.marked_nodes, rules.same_order)}),
    METER,
    ADVICE,
    Runtime(
        "stagemap.tools.torch.eager.runner:capture",
        "pytorch",
        "pip install torch",
        "torch",
        turn=0,
        live="stagemap.tools.torch.eager.runner:live",
    ),
    profile_details=Steps,
    without_source_lines=Steps.without_source_lines,
)
