"""TensorRT's sources: the inspector's JSON, logs, and the timings of trtexec and Nsight Systems."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from stagemap.errors import StagemapError
from stagemap.formats.format import Format, Match, Refusal, class_names
from stagemap.formats.profiles import documents
from stagemap.formats.profiles.join import attach
from stagemap.formats.reading import Reading
from stagemap.formats.tensorrt import join, nsight
from stagemap.formats.tensorrt.flags import EXPORT_LAYERS, EXPORT_PROFILE, NSYS_STATS
from stagemap.ir.file import File
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile

_ENGINE = (
    "a serialized TensorRT engine, which only TensorRT can open. On the machine that runs it: "
    f"trtexec --loadEngine={{name}} {EXPORT_LAYERS} {EXPORT_PROFILE}, then pass the two JSON files. "
    "For full detail the engine must also have been built with --profilingVerbosity=detailed."
)
_REBUILD = "Rebuild the engine with --profilingVerbosity=detailed (in Python, ProfilingVerbosity.DETAILED)."


class TensorRT(Format):
    title = "TensorRT"
    reads = "TensorRT's layer information (JSON or a log)"
    refused = (
        Refusal(rb"(?:.{2}\0\0\{.*\})?[fp]trt", _ENGINE),  # some tools put a length and a JSON header first
        Refusal(
            rb"NVIDIA Tegra Profiler|SQLite format 3",
            f"a database or a Nsight Systems report. Run: {NSYS_STATS} {{name}}",
        ),
    )
    profilers = ("trtexec", "nsight")
    join_facts = (nsight.RANGES,)
    profile_remedy = join.REMEDY
    how_to_profile = f"trtexec writes one with {EXPORT_PROFILE}."

    def read_text(self, text: str, file: File) -> Reading | None:
        from stagemap.formats.tensorrt import log

        return log.read(text, file)

    def read_json(self, document: Any, file: File) -> Reading | None:
        from stagemap.formats.tensorrt import inspector

        graph = inspector.read(document, file)
        if graph is None:
            return None
        profile = documents.read(document, file, beside_layers=True)
        return Reading(attach(graph, profile) if profile else graph)

    def read_object(self, source: object, file: File) -> None:
        if "ICudaEngine" in class_names(source):
            raise StagemapError(
                "An ICudaEngine cannot be read directly. Pass engine.create_engine_inspector()"
                ".get_engine_information(tensorrt.LayerInformationFormat.JSON)."
            )

    def explain(self, file: File, text: str | None) -> str | None:
        # An engine's first bytes are undocumented and have changed between releases, so its name counts too.
        name = file.name.lower()
        if name.endswith((".engine", ".plan")) or (text is None and name.endswith(".trt")):
            return _ENGINE
        if text and " PushPop " in text:
            return f"a Nsight Systems report laid out for reading. Run: {NSYS_STATS} report.nsys-rep"
        return None

    def doubts(self, graph: Graph) -> Iterator[str]:
        name = graph.file.name
        if graph.facts.get("names_only"):
            yield f"{name} gives layer names only, with no precisions, shapes or edges. {_REBUILD}"
        elif graph.facts.get("closed_regions"):
            yield f"{name} shows each compiled region as one opaque ForeignNode layer. {_REBUILD}"

    def match(self, graph: Graph, profile: Profile) -> Match:
        return join.match(graph, profile)

    def join_doubts(self, graph: Graph) -> Iterator[str]:
        return join.doubts(graph)


FORMAT = TensorRT()
