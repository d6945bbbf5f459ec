"""Logs of trtexec and of TensorRT's API: engines, their timings and the ONNX graphs they came from."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from stagemap.errors import StagemapError, warn
from stagemap.formats import text
from stagemap.formats.profiles import documents
from stagemap.formats.reading import Reading
from stagemap.formats.tensorrt import (
    engine,
    inspector,
    log_lines,
    oneline,
    tensors,
    trtexec_facts,
    trtexec_table,
)
from stagemap.formats.tensorrt.flags import EXPORT_LAYERS
from stagemap.formats.tensorrt.parsed_onnx import ParsedOnnx
from stagemap.ir.file import File
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile

_IS_LOG = re.compile(r"&&&& \w+ TensorRT|\[TRT\]|\[TensorRT\]|\d\] \[[VIWE]\] ")
_MARKERS = re.compile(r"Layers\"?:|, LayerType: |Layer\(\w+\): |Time ?\(ms\)")
_JSON_LAYERS = re.compile(r'\{\s*"Layers"\s*:')

Style = Literal["detailed", "summary", "names"]


@dataclass
class _Build:
    """One engine, with each of the styles in which the log lists it."""

    is_rebuilt: bool = False  # a build ran since the list before this one
    onnx: ParsedOnnx | None = None
    lists: dict[Style, list[engine.Layer]] = field(default_factory=dict)
    bindings: list[engine.Layer] = field(default_factory=list)
    profile: Profile | None = None  # the last of its tables
    tables: int = 0
    has_heading: bool = True  # its list of layers begins with one
    facts: dict[str, Any] = field(default_factory=dict)


def read(content: str, file: File) -> Reading | None:
    """The log's last engine with its timings, or its timings alone. None if the text is no log."""
    is_log = _IS_LOG.search(content) is not None
    if not is_log and not _MARKERS.search(content):
        return None
    scan = _Scan(content, file)
    built = _distinct(scan.builds)
    if content.startswith("&&&& FAILED", content.rfind("&&&& ")):
        for build in (*built[-1:], scan.builds[-1]):
            build.facts["failed"] = True
    if not built:
        if profile := _last_profile(scan.builds[-1], file):
            return Reading(profile=profile)
        if is_log and not scan.errors and (profile := _printed(scan, file)):
            return Reading(profile=profile)
        if "latency_ms" in scan.builds[-1].facts:
            return Reading(profile=Profile([], file, facts={"tool": "trtexec"} | scan.builds[-1].facts))
        if is_log:
            raise _no_engine(file.name, scan.errors, cut=scan.running)
        return None
    last = built[-1]
    if len(built) > 1:
        warn(
            f"{file.name} holds {len(built)} engines, and this is the last. "
            "For another, cut the log after it."
        )
    if failure := next((error for error in scan.errors if "buildSerializedNetwork" in error), None):
        warn(
            f"{file.name} goes on to a build that failed ({failure[:200]}). "
            "This is the engine built before it."
        )
    graph = _graph(last, file)
    if not last.has_heading and _may_lack_head(graph, last, is_log=is_log):
        warn(
            f"{file.name} begins within its list of layers: there is no 'Layers:' line above them, so the "
            "first ones may be cut off. Pass the whole log."
        )
    logged = _last_profile(last, file) or _printed(scan, file, graph)
    return Reading(graph, described=last.onnx.graph(file) if last.onnx else None, logged=logged)


def _last_profile(build: _Build, file: File) -> Profile | None:
    if build.tables > 1:
        warn(
            f"{file.name} holds {build.tables} profiles, and this is the last. "
            "For another, cut the log after it."
        )
    if build.profile:
        build.profile.facts.update(build.facts)
    return build.profile


def _may_lack_head(graph: Graph, build: _Build, *, is_log: bool) -> bool:
    """A tensor that is read and never written is an input, unless its writer was cut off."""
    unwritten = [name for name in graph.readers if name not in graph.writers]
    if bindings := set(_names(build.bindings)):
        return not bindings.issuperset(unwritten)
    # Layers on their own were cut out on purpose. Layers with the rest of a log below them are its tail.
    return is_log or any(map(tensors.is_internal, unwritten))


def _printed(scan: _Scan, file: File, graph: Graph | None = None) -> Profile | None:
    """Timings that a script printed between the logger's messages, which have times of their own."""
    lines = [line for line in scan.raw if line.endswith("ms") and not _IS_LOG.search(line)]
    if graph:
        lines = [line for line in lines if line.rpartition(": ")[0] in graph.index]
    return documents.read_printed("\n".join(lines), file)


def _distinct(builds: list[_Build]) -> list[_Build]:
    """The engines. One that is listed again with no build in between, as on loading it, counts once."""
    found: list[_Build] = []
    for build in builds:
        earlier = found[-1] if found and not build.is_rebuilt else None
        styles = build.lists.keys() & earlier.lists.keys() if earlier else ()
        if earlier and all(_names(build.lists[style]) == _names(earlier.lists[style]) for style in styles):
            earlier.lists |= build.lists
            earlier.facts |= build.facts
            earlier.bindings = build.bindings or earlier.bindings
            earlier.profile = build.profile or earlier.profile
            earlier.tables += build.tables
            earlier.has_heading |= build.has_heading
        elif build.lists:
            found.append(build)
    return found


def _names(layers: list[engine.Layer]) -> list[str]:
    return [layer["Name"] for layer in layers]


def _graph(build: _Build, file: File) -> Graph:
    layers = build.lists.get("detailed")
    facts = dict(build.facts)
    if not layers:
        summary = build.lists.get("summary", [])
        typed = {layer["Name"]: layer for layer in summary}
        names = build.lists.get("names", summary)
        same = _names(names) == _names(summary)
        layers = summary if same else [typed.get(layer["Name"], layer) for layer in names]
        # Before 10, a detailed build leaves its regions closed too, so rebuilding would not help.
        opens = not str(facts.get("version")).startswith(("7.", "8.", "9."))
        facts["closed_regions"] = opens and any(layer.get("LayerType") == "Myelin" for layer in layers)
    return engine.build(layers, build.bindings, file, facts)


def _no_engine(name: str, errors: list[str], *, cut: bool) -> StagemapError:
    if errors:
        reason = next((error for error in errors if "Skipping tactic" not in error), errors[0])
        return StagemapError(
            f"{name} is the log of a failed build, so it holds no engine. TensorRT said: {reason[:400]!r}. "
            "Fix that and build again."
        )
    return StagemapError(
        f"{name} is a TensorRT log {'that is cut off, ' if cut else ''}with neither layers nor timings. "
        "Run trtexec with --profilingVerbosity=detailed --dumpLayerInfo --dumpProfile and keep the whole "
        f"log, or with {EXPORT_LAYERS}."
    )


class _Scan:
    """One pass over the lines, which sorts them into builds."""

    def __init__(self, content: str, file: File) -> None:
        self.file = file
        self.builds = [_Build()]
        self.errors: list[str] = []  # since the last list of layers
        self.running = False  # trtexec has started and not finished
        self.facts: dict[str, Any] = {}
        self.onnx: ParsedOnnx | None = None
        self.rebuilt = False  # a build has begun since the last list of layers
        self.layers: list[engine.Layer] | None = None  # the list being read
        self.headed = (
            False  # a heading or a logger's message has come, so the log did not begin within a list
        )
        self.raw = log_lines.lines_of(content)
        self.lines = [log_lines.LEVEL.sub("", line, count=1).strip(" \t") for line in self.raw]
        self.at = 0
        while self.at < len(self.lines):
            self.at += 1
            self._line(self.lines[self.at - 1])
        self._check_end()

    def _line(self, line: str) -> None:
        if oneline.is_detailed(line):
            self._layer("detailed", oneline.detailed(line))
        elif oneline.is_summary(line):
            self._layer("summary", oneline.summary(line))
        elif line in ("Layers:", "Engine Layer Information:"):
            self.layers, self.headed = None, True
            if line == "Layers:" and not next(filter(None, self.lines[self.at : self.at + 2]), "").startswith(
                "Name: "
            ):
                for name in self._block():
                    self._layer("names", {"Name": name})
        elif line in ("Bindings:", "I/O Tensors:"):
            self.layers = None
            self.builds[-1].bindings = [
                oneline.tensor(entry.removeprefix("Name: ")) for entry in self._block()
            ]
        elif line.startswith("Name: ") and self.layers is not None:
            self._layer("detailed", None)
        elif self._starts_json(self.at - 1):
            self.headed = True
            self._json()
        elif trtexec_table.is_header(line):
            profile, self.at = trtexec_table.read(self.lines, self.at - 1, self.file)
            self.builds[-1].profile = profile
            self.builds[-1].tables += 1
            self.builds[-1].facts.update(self.facts)
        else:
            self._message(line)

    def _message(self, line: str) -> None:
        key = line.partition(":")[0]
        raw = self.raw[self.at - 1]
        self.headed |= _IS_LOG.search(raw) is not None
        if line.startswith("&&&& "):
            self.running = line.startswith("&&&& RUNNING")
            if self.running:
                self.facts, self.layers = trtexec_facts.of_command(line), None
            elif line.startswith("&&&& FAILED"):
                self.errors.append("trtexec FAILED")
        elif "[E] " in raw[: len(raw) - len(line)] or raw.startswith(("[TensorRT] ERROR", "ERROR:")):
            self.errors.append(line)
        elif key == "ONNX IR version":
            self.onnx, self.rebuilt, self.layers = ParsedOnnx(), True, None
        elif line.startswith("Engine generation completed"):
            self.rebuilt, self.layers = True, None
        elif facts := trtexec_facts.of_summary(line, self.facts):
            self.builds[-1].facts.update(self.facts | facts)
        elif facts := trtexec_facts.of_setup(line, self.facts):
            self.facts.update(facts)
        else:
            if key == "Adding network input" and (self.onnx is None or self.onnx.outputs):
                self.onnx, self.rebuilt = ParsedOnnx(), True
            if self.onnx:
                self.onnx.feed(line, self.file.name)

    def _block(self) -> list[str]:
        """The lines of a message that goes on below its heading."""
        block = []
        while self.at < len(self.lines) and (line := self.lines[self.at]):
            logged = re.search(r"\[([VIWE])\] ", self.raw[self.at][: -len(line)])
            if logged and logged[1] in "WE":  # from stderr, which may come at any moment
                self.errors += [line] * (logged[1] == "E")
            elif logged or line in ("Bindings:", "I/O Tensors:") or line.startswith(("&&&& ", "=== ")):
                break
            else:
                block.append(line)
            self.at += 1
        return block

    def _layer(self, style: Style, layer: engine.Layer | None) -> None:
        if layer is None:
            raise StagemapError(
                f"{self.file.name} is cut off or wrapped in the layer on line {self.at}. "
                "Redirect the whole log to a file: copying it from a terminal breaks its lines."
            )
        if self.layers is None or self.layers is not self.builds[-1].lists.get(style):
            build = self.builds[-1]
            if build.lists:
                self.builds.append(build := _Build(self.rebuilt))
            self.layers = build.lists[style] = []
            build.onnx = self.onnx or build.onnx
            build.has_heading = self.headed
            build.facts.update(self.facts)
            self.onnx, self.rebuilt, self.errors = None, False, []
        self.layers.append(layer)

    def _starts_json(self, position: int) -> bool:
        opens = self.lines[position].startswith("{")
        return opens and _JSON_LAYERS.match("".join(self.lines[position : position + 2])) is not None

    def _json(self) -> None:
        """The inspector's JSON, printed among the log's lines."""
        end = next(filter(self._starts_json, range(self.at, len(self.lines))), len(self.lines))
        document = text.parse_json("\n".join(self.lines[self.at - 1 : end]), self.file.name, first_only=True)
        text.check_depth([document], self.file.name)
        for layers, bindings in inspector.find_engines(document, self.file.name):
            self.layers = None
            for layer in layers:
                self._layer("detailed" if "LayerType" in layers[0] else "names", layer)
            self.layers, self.builds[-1].bindings = None, bindings

    def _check_end(self) -> None:
        """A log may be trimmed to its layers, but not within them."""
        last = next(filter(None, reversed(self.lines)), "")
        if not self.layers or self.layers[-1]["Name"] not in last:
            return
        layer = self.layers[-1]
        inner = [tensors.is_internal(tensor["Name"]) for tensor in layer.get("Outputs", ())]
        if (inner and all(inner)) or (self.running and self.lines[-2:] != ["", ""]):
            warn(
                f"{self.file.name} ends within its list of layers, after {len(self.layers)} of them, "
                "so it may be cut off. Pass the whole log."
            )
