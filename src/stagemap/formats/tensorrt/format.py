"""TensorRT's sources: the inspector's JSON, logs, and the timings of trtexec and Nsight Systems."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from stagemap.errors import StagemapError
from stagemap.formats.format import Format, Match, Refusal, class_names
from stagemap.formats.profiles import documents
from stagemap.formats.profiles.join import attach
from stagemap.formats.profiles.schedule import FROM_PROFILE
from stagemap.formats.reading import FailedBuildError, Reading
from stagemap.formats.tensorrt import inspector, join, nsight, trtexec_json
from stagemap.formats.tensorrt.flags import EXPORT_LAYERS, EXPORT_PROFILE, KNOWN, NSYS_STATS
from stagemap.ir.file import File
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile

_ENGINE = (
    "a serialized TensorRT engine, which only TensorRT can open. On the machine that runs it: "
    f"trtexec --loadEngine={{name}} {EXPORT_LAYERS} {EXPORT_PROFILE}, then pass the two JSON files. "
    "For full detail the engine must also have been built with --profilingVerbosity=detailed."
)
_REBUILD = "Rebuild the engine with --profilingVerbosity=detailed (in Python, ProfilingVerbosity.DETAILED)."
_DEBUGGER = "Compile within torch_tensorrt.dynamo.Debugger(save_engine_profile=True) for detailed layers."
# How the ONNX parser names the node that it rejects: by its name, by its first output, or in a dump of it.
_REJECTED_NODE = re.compile(
    r"In node -?\d+ with name: (.{1,2000}?) and operator: "
    r'|While parsing node number \d+ \[[\w.]+ -> "([^"\n]+)"\]'
)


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
    known_flags = KNOWN
    how_to_profile = f"trtexec writes one with {EXPORT_PROFILE}."

    def read_text(self, text: str, file: File) -> Reading | None:
        from stagemap.formats.tensorrt import log

        if columns := nsight.aligned_columns(text, file.name):
            return Reading(profile=nsight.read(columns, file))
        try:
            reading = log.read(text, file)
        except StagemapError as error:
            if nodes := [name for found in _REJECTED_NODE.findall(text) for name in found if name]:
                raise FailedBuildError(str(error), nodes) from None
            raise
        return reading and replace(reading, is_log=True)

    def read_json(self, document: Any, file: File) -> Reading | None:
        graph = inspector.read(document, file)
        if graph is None:
            benchmark = trtexec_json.read_times(document, file)
            return Reading(profile=benchmark) if benchmark else None
        profile = documents.read(document, file, beside_layers=True)
        return Reading(attach(graph, profile) if profile else graph)

    def read_table(self, columns: dict[str, list[Any]], file: File, runs: int | None) -> Profile | None:
        if nsight.recognise(columns):
            return nsight.read(columns, file)
        return trtexec_json.read_profile(columns, file, runs)

    def is_document(self, container: Mapping[Any, Any] | list[Any]) -> bool:
        if isinstance(container, list):
            return bool(container) and all(map(inspector.is_layer, container))
        has_numbers = any(isinstance(value, int | float) for value in container.values())  # no source is one
        return "Layers" in container or (has_numbers and bool(inspector.find_engines(container, "<dict>")))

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
        is_from_torch = any(node.hints.call for node in graph.nodes)
        if graph.facts.get(FROM_PROFILE):
            remedy = _DEBUGGER if is_from_torch else f"trtexec writes one with {EXPORT_LAYERS}."
            yield (
                f"{name} is a profile without its layer file, so its layers have no precisions, shapes or "
                f"edges, and are mapped by name and order. {remedy}"
            )
        elif graph.facts.get("names_only"):
            remedy = _DEBUGGER if is_from_torch else _REBUILD
            yield f"{name} gives layer names only, with no precisions, shapes or edges. {remedy}"
        elif graph.facts.get("closed_regions"):
            yield f"{name} shows each compiled region as one opaque ForeignNode layer. {_REBUILD}"

    def match(self, graph: Graph, profile: Profile) -> Match:
        return join.match(graph, profile)

    def remedy(self, profile: Profile) -> str:
        return nsight.remedy(profile) or join.REMEDY

    def after_join(self, graph: Graph, profile: Profile, found: Match) -> Graph:
        join.warn_of_waits(graph)
        return graph

    def join_doubts(self, graph: Graph) -> Iterator[str]:
        return join.doubts(graph)

    def schedule(self, profile: Profile, source: Graph | None) -> Graph | None:
        from stagemap.formats.tensorrt import schedule

        is_own = profile.facts.get("tool") in self.profilers or schedule.names_layers(profile)
        return schedule.build(profile) if is_own else None


FORMAT = TensorRT()
