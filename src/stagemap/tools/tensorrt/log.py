"""Logs of trtexec and of TensorRT's API: engines, their timings and the ONNX graphs they came from."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Literal

from stagemap.errors import StagemapError, warn
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Recording
from stagemap.ir.run import File, Run
from stagemap.tools.common import text
from stagemap.tools.tables import documents
from stagemap.tools.tensorrt import engine, oneline, tensors, trtexec
from stagemap.tools.tensorrt.flags import EXPORT_LAYERS
from stagemap.tools.tensorrt.parsed_onnx import ParsedOnnx
from stagemap.tools.tool import Reading

_IS_LOG = re.compile(r"&&&& \w+ TensorRT|\[TRT\]|\[TensorRT\]|\d\] \[[VIWE]\] ")
_MARKERS = re.compile(r"Layers\"?:|, LayerType: |Layer\(\w+\): |Time ?\(ms\)")
_JSON_LAYERS = re.compile(r'\{\s*"Layers"\s*:')

Style = Literal["detailed", "summary", "names"]


@dataclass
class _Build:
    """One engine, with each of the styles in which the log lists it, and what was measured of it."""

    command: trtexec.Command
    is_rebuilt: bool = False  # a build ran since the list before this one
    onnx: ParsedOnnx | None = None
    lists: dict[Style, list[engine.Layer]] = field(default_factory=dict)
    bindings: list[engine.Layer] = field(default_factory=list)
    has_heading: bool = True  # its list of layers begins with one
    run: Run = field(default_factory=Run)
    tables: list[Recording] = field(default_factory=list)
    printed: list[str] = field(default_factory=list)  # lines of a script's own that may be timings


def read(content: str, file: File) -> list[Reading]:
    """Each engine with each of its profiles, and any timings without an engine. Nothing if it is no log."""
    is_log = _IS_LOG.search(content) is not None
    if not is_log and not _MARKERS.search(content):
        return []
    scan = _Scan(content, file)
    builds = _distinct(scan.builds)
    engines = [build for build in builds if build.lists]
    printed = [line for build in scan.builds for line in build.printed]
    may_be_printed = is_log and not (engines or scan.errors or any(build.tables for build in builds))
    if may_be_printed and (recording := documents.read_printed("\n".join(printed), file)):
        return [Reading(recording=recording, is_log=True)]
    if not builds:
        if is_log:
            raise _no_engine(file.name, scan.errors, cut=scan.running)
        return []
    last = scan.builds[-1]
    failure = next((error for error in scan.errors if "buildSerializedNetwork" in error), None)
    if failure or (last.run.failed and not (last.lists or last.tables or last.run.latency)):
        raise StagemapError(
            f"{file.name} ends with a build that failed ({(failure or scan.errors[0])[:400]!r}), so what it "
            "holds is of an earlier one. Fix that and build again, or cut the log before that build."
        )
    names = Counter(
        name for build in engines for name in {n for each in build.lists.values() for n in _names(each)}
    )
    readings = []
    for build in builds:
        graph = _graph(build, file, is_log=is_log) if build.lists else None
        recordings = [replace(table, run=table.run.updated(build.run)) for table in build.tables]
        if graph and not recordings:
            # A script may time its engines in any order, so names tell whose a line is, where they can.
            lines = build.printed if any(names[name] > 1 for name in graph.index) else printed
            own = "\n".join(line for line in lines if line.rpartition(": ")[0] in graph.index)
            recordings = list(filter(None, [documents.read_printed(own, file)]))
        described = build.onnx.graph(file) if build.onnx else None
        readings += [Reading(graph, recording, described, is_log=True) for recording in recordings]
        if not recordings:
            readings.append(
                Reading(graph, None if graph else Recording(file, build.run), described, is_log=True)
            )
    return readings


def _may_lack_head(graph: Graph, build: _Build, *, is_log: bool) -> bool:
    """A tensor that is read and never written is an input, unless its writer was cut off."""
    unwritten = [name for name in graph.readers if name not in graph.writers]
    if bindings := set(_names(build.bindings)):
        return not bindings.issuperset(unwritten)
    # Layers on their own were cut out on purpose. Layers with the rest of a log below them are its tail.
    return is_log or any(map(tensors.is_internal, unwritten))


def _distinct(builds: list[_Build]) -> list[_Build]:
    """Those that hold anything. An engine that is loaded or listed again counts once for each measurement."""
    found: list[_Build] = []
    for build in builds:
        if not (build.lists or build.tables or build.run.latency):
            continue
        earlier = next((each for each in reversed(found) if _is_same_engine(each, build, found[-1])), None)
        if earlier is None:
            found.append(build)
            continue
        build.lists = earlier.lists = earlier.lists | build.lists
        build.bindings = earlier.bindings = build.bindings or earlier.bindings
        build.has_heading = earlier.has_heading = earlier.has_heading or build.has_heading
        build.onnx = earlier.onnx = earlier.onnx or build.onnx
        conditions = ((earlier.run.shapes, build.run.shapes), (earlier.run.device, build.run.device))
        is_unlike = any(ours and theirs and ours != theirs for ours, theirs in conditions)
        if (earlier.tables and build.tables) or (is_unlike and (earlier.tables or earlier.run.latency)):
            build.run = earlier.run.of_build().updated(build.run)
            found.append(build)
        else:
            earlier.run = earlier.run.updated(build.run)
            earlier.tables += build.tables
            earlier.printed += build.printed
    return found


def _is_same_engine(earlier: _Build, build: _Build, latest: _Build) -> bool:
    styles = build.lists.keys() & earlier.lists.keys()
    if build.is_rebuilt or any(
        _names(build.lists[style]) != _names(earlier.lists[style]) for style in styles
    ):
        return False
    if earlier.command.plan and build.command.plan:
        # One path may be relative, and the other not.
        ends = (PurePath(each.command.plan or "").parts[::-1] for each in (earlier, build))
        return all(ours == theirs for ours, theirs in zip(*ends, strict=False))
    listed = {name for layers in earlier.lists.values() for name in _names(layers)}
    is_timed_again = build.tables and listed.issuperset(row.name for row in build.tables[0].rows)
    return earlier is latest and bool(styles or is_timed_again or earlier.command is build.command)


def _names(layers: list[engine.Layer]) -> list[str]:
    return [layer["Name"] for layer in layers]


def _graph(build: _Build, file: File, *, is_log: bool) -> Graph:
    layers, closed = build.lists.get("detailed"), False
    if not layers:
        summary = build.lists.get("summary", [])
        typed = {layer["Name"]: layer for layer in summary}
        names = build.lists.get("names", summary)
        same = _names(names) == _names(summary)
        layers = summary if same else [typed.get(layer["Name"], layer) for layer in names]
        # Before 10, a profile does not open a region either.
        opens = not (build.run.version or "").startswith(("7.", "8.", "9."))
        closed = opens and any(layer.get("LayerType") == "Myelin" for layer in layers)
    graph = replace(engine.build(layers, build.bindings, file, closed_regions=closed), logged=build.run)
    if not build.has_heading and _may_lack_head(graph, build, is_log=is_log):
        warn(
            f"{file.name} begins within its list of layers: there is no 'Layers:' line above them, so the "
            "first ones may be cut off. Pass the whole log."
        )
    return graph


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
        self.builds = [_Build(trtexec.Command())]
        self.errors: list[str] = []  # since the last list of layers
        self.running = False  # trtexec has started and not finished
        self.onnx: ParsedOnnx | None = None
        self.rebuilt = False  # a build has begun since the last list of layers
        self.layers: list[engine.Layer] | None = None  # the list being read
        self.headed = (
            False  # a heading or a logger's message has come, so the log did not begin within a list
        )
        self.raw = oneline.lines_of(content)
        self.lines = [oneline.LEVEL.sub("", line, count=1).strip(" \t") for line in self.raw]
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
        elif trtexec.is_header(line):
            table, self.at = trtexec.read_table(self.lines, self.at - 1, self.file)
            self.builds[-1].tables.append(table)
        else:
            self._message(line)

    def _message(self, line: str) -> None:
        key = line.partition(":")[0]
        raw = self.raw[self.at - 1]
        is_logged, build = _IS_LOG.search(raw) is not None, self.builds[-1]
        self.headed |= is_logged
        if raw.endswith("ms") and not is_logged:
            build.printed.append(raw)
        if line.startswith("&&&& "):
            self.running = line.startswith("&&&& RUNNING")
            if self.running:
                command = trtexec.Command(line)
                self.builds.append(_Build(command, not command.loads, run=command.run))
                self.layers = None
            elif line.startswith("&&&& FAILED"):
                self.errors.append("trtexec FAILED")
                build.run = replace(build.run, failed=True)
        elif "[E] " in raw[: len(raw) - len(line)] or raw.startswith(("[TensorRT] ERROR", "ERROR:")):
            self.errors.append(line)
        elif key == "ONNX IR version":
            self.onnx, self.rebuilt, self.layers = ParsedOnnx(), True, None
        elif line.startswith("Engine generation completed"):
            self.rebuilt, self.layers = True, None
        elif build.command.read(line):
            build.run = build.command.run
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
                run = build.run if build.command.run.tool and not self.rebuilt else build.run.of_build()
                self.builds.append(
                    build := _Build(build.command, self.rebuilt, run=replace(run, device=build.run.device))
                )
            self.layers = build.lists[style] = []
            build.onnx = self.onnx or build.onnx
            build.has_heading = self.headed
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
        for layers, bindings, _ in engine.find_engines(document, self.file.name):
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
