"""Inductor's sources: a TORCH_TRACE log, a folder of a compilation's artifacts, an AOTInductor package."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from stagemap.formats.eager.format import is_trace
from stagemap.formats.files import Content
from stagemap.formats.format import Format, Match
from stagemap.formats.inductor.keys import BREAKS, PROVENANCE, RECOMPILED, TRACED, Traced
from stagemap.formats.reading import NotOursError, Reading
from stagemap.ir.file import File
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile

# A line of a TORCH_TRACE log. A launcher may put the rank before it.
RECORD = re.compile(rb"(?:\[rank\d+\]: ?)?[VIWEC]\d{4} [\d:.]+ +\d+ [^\n]*?:\d+\] (\{[^\n]*)")
_PROVENANCE = re.compile(rb'\s*\{\s*"(?:preToPost|postToPre|cppCodeToPost|[^"]+"\s*:\s*\{\s*"stack_traces)"')
_RECORD_IT = (
    "Compile with TORCH_TRACE=folder and INDUCTOR_PROVENANCE=1 in the environment, and pass the log that "
    "appears in that folder."
)
_PIECE = (
    "one of the artifacts of an Inductor compilation. Pass the folder that holds them all, with "
    "output_code.py, or the TORCH_TRACE log."
)


class Inductor(Format):
    known_flags = (r"mode=[\w-]+$",)
    title = "TorchInductor"
    reads = "torch.compile's TORCH_TRACE log or artifacts, AOTInductor's package"

    def read_bytes(self, content: Content) -> Reading | None:
        is_log = RECORD.match(content.head.lstrip(b"\xef\xbb\xbf\r\n"))
        if _PROVENANCE.match(content.head):
            raise NotOursError(f"{content.file.name} is {_PIECE}")
        if not is_log and not (content.head.startswith(b"PK\x03\x04") and _lists_package(content)):
            return None
        from stagemap.formats.inductor import artifacts, reader

        found = artifacts.from_log(content) if is_log else artifacts.from_package(content)
        return reader.read(found, content.file) if found else None

    def read_text(self, text: str, file: File) -> Reading | None:
        if "async_compile" not in text and "AOTInductorModel" not in text:
            return None
        from stagemap.formats.inductor import artifacts, reader, wrapper

        if not wrapper.is_wrapper(text):
            return None
        return reader.read(artifacts.Artifacts({"0/0": {artifacts.CODE: text}}), file)

    def read_files(self, paths: Sequence[Path]) -> Iterator[tuple[Reading, Sequence[Path]]]:
        if any(re.search(r"output_code|wrapper", path.name) for path in paths):
            from stagemap.formats.inductor import artifacts, reader

            for found, file, used in artifacts.from_files(paths):
                yield reader.read(found, file), used

    def explain(self, file: File, text: str | None) -> str | None:
        is_graph = text and re.match(r"\s*class \S+\(torch\.nn\.Module\):\s+def forward\(", text)
        return f"an FX graph as text, such as {_PIECE}" if is_graph else None

    def doubts(self, graph: Graph) -> Iterator[str]:
        name = graph.file.name
        if TRACED not in graph.facts:
            yield (
                f"{name} times a compiled model, but no compilation of those kernels is given, so they are "
                f"placed by their names and order alone. {_RECORD_IT}"
            )
        elif not graph.facts.get(PROVENANCE):
            yield (
                f"{name} does not record which nodes each kernel came from, so some are placed by their "
                f"names and order alone. {_RECORD_IT}"
            )
        if graph.facts.get(RECOMPILED) and graph.profile is None:
            yield (
                f"{name} has several compilations of one function, and only the last is shown. "
                "Add a torch.profiler trace, which tells which of them ran."
            )

    def without_source_lines(self, facts: dict[str, Any]) -> dict[str, Any]:
        kept = dict(facts)
        if TRACED in facts:
            kept[TRACED] = [Traced.from_json(call)._replace(lines=()) for call in facts[TRACED]]
        if BREAKS in facts:
            kept[BREAKS] = [found | {"location": None, "inside": None} for found in facts[BREAKS]]
        return kept

    def replay(self, graph: Graph, profile: Profile) -> Graph:
        if not is_trace(profile):
            return graph
        from stagemap.formats.eager import schedule
        from stagemap.formats.inductor import reader

        return reader.as_run(graph, profile) if TRACED in graph.facts else schedule.rebuilt(graph, profile)

    def match(self, graph: Graph, profile: Profile) -> Match | None:
        if not is_trace(profile) or TRACED not in graph.facts:
            return None
        from stagemap.formats.inductor import reader

        return reader.match(graph, profile)


def _lists_package(content: Content) -> bool:
    """A zip's directory is at its end."""
    return b"data/aotinductor/" in content.head or b"data/aotinductor/" in content.data[-(1 << 20) :]


FORMAT = Inductor()
