"""OpenVINO's sources: an IR or a runtime graph in XML, and the reports of benchmark_app."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from stagemap.formats.files import Content
from stagemap.formats.format import Format, Match, class_names
from stagemap.formats.reading import Reading
from stagemap.ir.file import File
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile

# No document type may come before the root, so a file cannot define entities that expand without end.
_XML_START = re.compile(r"\ufeff?\s*(<\?xml[^>]*>\s*)?(<!--[^>]*-->\s*)*<net[\s>]")
_COUNTERS_START = re.compile(r"\ufeff?layerName[;,]execStatus[;,]")
_PRINTED_COUNTERS = re.compile(r"layerType: .{1,200}execType: ")
_HOW = "benchmark_app writes both with -report_type detailed_counters -exec_graph_path runtime.xml."


class OpenVino(Format):
    title = "OpenVINO"
    reads = "OpenVINO's XML and counters"
    profilers = ("openvino",)
    join_facts = ("layers", "sorted")
    profile_remedy = f"Pass the counters with the runtime graph of the same model and device: {_HOW}"
    known_flags = (r"(?:PERFORMANCE_HINT|INFERENCE_PRECISION_HINT|INFERENCE_NUM_THREADS|NUM_STREAMS)=\w+$",)
    how_to_profile = (
        "OpenVINO times its runtime graph if it is compiled with PERF_COUNT and saved after a run."
    )

    def read_bytes(self, content: Content) -> Reading | None:
        start = content.head_text
        if _XML_START.match(start):
            from stagemap.formats.openvino import model

            return Reading(model.read(content.text(), content.file))
        if _COUNTERS_START.match(start):
            from stagemap.formats.openvino import counters

            return Reading(profile=counters.from_csv(content.text(), content.file))
        if start.startswith("Command line parameters") and "\nExecution results" in start:
            from stagemap.formats.openvino import benchmark

            return Reading(profile=benchmark.from_csv(content.text(), content.file))
        return None

    def read_json(self, document: Any, file: File) -> Reading | None:
        if isinstance(document, dict) and {"cmd_options", "execution_results"} <= document.keys():
            from stagemap.formats.openvino import benchmark

            return Reading(profile=benchmark.from_json(document, file))
        is_report = isinstance(document, dict) and document.keys() & {
            "avg_performance",
            "detailed_performance",
        }
        is_live = isinstance(document, list) and document and "ProfilingInfo" in class_names(document[0])
        if not (is_report or is_live):
            return None
        from stagemap.formats.openvino import counters

        return Reading(profile=(counters.from_json if is_report else counters.from_objects)(document, file))

    def explain(self, file: File, text: str | None) -> str | None:
        if text and _PRINTED_COUNTERS.search(text):
            return f"what benchmark_app -pc prints, with names cut short. Pass a graph and a report: {_HOW}"
        if text is None and file.name.endswith(".bin") and file.path and _has_xml_beside(file.path):
            return "the weights of an OpenVINO model. Pass the .xml beside it, which finds them."
        return None

    def doubts(self, graph: Graph) -> Iterator[str]:
        if graph.facts.get("never_timed") and graph.profile is None:
            yield f"{graph.file.name} has no times. {self.how_to_profile}"

    def match(self, graph: Graph, profile: Profile) -> Match | None:
        if profile.facts.get("tool") != "openvino":
            return None
        from stagemap.formats.openvino import counters

        return counters.match(graph, profile)

    def schedule(self, profile: Profile, source: Graph | None) -> Graph | None:
        if profile.facts.get("tool") != "openvino":
            return None
        from stagemap.formats.openvino import counters

        return counters.schedule(profile)


def _has_xml_beside(path: str) -> bool:
    from pathlib import Path

    return Path(path).with_suffix(".xml").is_file()


FORMAT = OpenVino()
