"""ONNX Runtime's sources: its profiles. The model that it saves after optimising is an ONNX file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from stagemap.formats.files import Content
from stagemap.formats.format import Format, Match, Refusal
from stagemap.formats.onnxruntime import join, qnn
from stagemap.formats.onnxruntime.providers import STEPS
from stagemap.formats.profiles.schedule import FROM_PROFILE
from stagemap.formats.reading import Reading
from stagemap.ir.file import File
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile

_CATEGORIES = ("Session", "Node")
_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*\[\s*\{[^{}]*"cat"\s*:\s*"(?:Session|Node)"')


class OnnxRuntime(Format):
    title = "ONNX Runtime"
    refused = (
        Refusal(
            rb".{4}ORTM", "in ONNX Runtime's own .ort format. Pass the .onnx file that it was made from."
        ),
    )
    profilers = ("onnxruntime",)
    profile_remedy = "Pass it right after the model that the same session saved as optimized_model_filepath."
    known_flags = (r"providers=[\w\[\]', ]+$", r"options=[\w{}':, ]+$")
    how_to_profile = "ONNX Runtime writes one with SessionOptions.enable_profiling."
    join_facts = (STEPS,)

    def read_bytes(self, content: Content) -> Reading | None:
        if not _START.match(content.head):
            return None
        from stagemap.formats.onnxruntime import profile

        found = profile.read_bytes(content)
        return Reading(profile=found) if found else None

    def read_json(self, document: Any, file: File) -> Reading | None:
        events = document.get("traceEvents") if isinstance(document, dict) else document
        if not isinstance(events, list) or not any(map(_is_event, events)):
            return None
        from stagemap.formats.onnxruntime import profile

        return Reading(profile=profile.read_events(events, file))

    def read_table(self, columns: dict[str, list[Any]], file: File, runs: int | None) -> Profile | None:
        columns = {title.lower(): values for title, values in columns.items()}
        if columns.keys() >= set(qnn.TITLES):
            return qnn.read(columns, file)
        if columns.keys() >= {"cat", "name", "dur"} and any(
            cat in _CATEGORIES for cat in map(str, columns["cat"])
        ):
            from stagemap.formats.onnxruntime import profile

            return profile.read_columns(columns, file)
        return None

    def doubts(self, graph: Graph) -> Iterator[str]:
        if graph.facts.get(FROM_PROFILE) and graph.profile and not graph.profile.facts.get("compiled"):
            yield (
                f"{graph.file.name} is a profile without the model that ran, so its nodes have no edges, "
                "and are mapped by name, shape and order. SessionOptions.optimized_model_filepath saves it."
            )

    def match(self, graph: Graph, profile: Profile) -> Match | None:
        return join.match(graph, profile)

    def after_join(self, graph: Graph, profile: Profile, found: Match) -> Graph:
        return join.finish(graph, profile, {i: row.name for i, row in found.timed.items()})

    def remedy(self, profile: Profile) -> str:
        if profile.facts.get("compiled"):  # such a session cannot save its optimised model
            return "Give the profile as a source of its own, after the model, and its rows become a stage."
        return self.profile_remedy

    def schedule(self, profile: Profile, source: Graph | None) -> Graph | None:
        if STEPS not in profile.facts:
            return None
        from stagemap.formats.onnxruntime.schedule import schedule

        return schedule(profile)


def _is_event(item: Any) -> bool:
    return isinstance(item, dict) and item.get("cat") in _CATEGORIES and "ph" in item


FORMAT = OnnxRuntime()
