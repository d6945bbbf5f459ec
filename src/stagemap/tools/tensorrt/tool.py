"""TensorRT's sources: the inspector's JSON, logs, and the timings of trtexec and Nsight Systems."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.profile import Recording
from stagemap.ir.run import File
from stagemap.tools.tables import documents
from stagemap.tools.tensorrt import engine, join, nsight, precision, trtexec
from stagemap.tools.tensorrt.advice import ADVICE
from stagemap.tools.tensorrt.dialect import DIALECT
from stagemap.tools.tensorrt.flags import EXPORT_LAYERS, EXPORT_PROFILE, KNOWN, NSYS_STATS
from stagemap.tools.tensorrt.operators import METER
from stagemap.tools.tool import (
    Columns,
    FailedBuildError,
    Profiler,
    Readers,
    Reading,
    Readings,
    Refusal,
    Runtime,
    Tool,
    class_names,
)

_ENGINE = (
    "a serialized TensorRT engine, which only TensorRT can open. On the machine that runs it: "
    f"trtexec --loadEngine={{name}} {EXPORT_LAYERS} {EXPORT_PROFILE}, then pass the two JSON files. "
    "For full detail the engine must also have been built with --profilingVerbosity=detailed."
)
# How the ONNX parser names the node that it rejects: by its name, by its first output, or in a dump of it.
_REJECTED_NODE = re.compile(
    r"In node -?\d+ with name: (.{1,2000}?) and operator: "
    r'|While parsing node number \d+ \[[\w.]+ -> "([^"\n]+)"\]'
)
_REFUSED = (
    Refusal(rb"(?:.{2}\0\0\{.*\})?[fp]trt", _ENGINE),  # some tools put a length and a JSON header first
    Refusal(
        rb"NVIDIA Tegra Profiler|SQLite format 3",
        f"a database or a Nsight Systems report. Run: {NSYS_STATS} {{name}}",
    ),
)


def _read_text(text: str, file: File) -> Readings:
    from stagemap.tools.tensorrt import log

    if columns := nsight.aligned_columns(text, file.name):
        return [Reading(recording=nsight.read(columns, file))]
    try:
        return log.read(text, file)
    except StagemapError as error:
        if nodes := [name for found in _REJECTED_NODE.findall(text) for name in found if name]:
            raise FailedBuildError(str(error), nodes) from None
        raise


def _read_json(document: Any, file: File) -> Readings:
    engines = engine.find_engines(document, file.name)
    for layers, bindings, holder in engines:
        # Times may stand anywhere in a report on one engine. Of several, each has its own beside it.
        times = documents.read(holder if engines[1:] else document, file, beside_layers=True)
        yield Reading(engine.build(layers, bindings, file), times)
    if not engines and (benchmark := trtexec.read_times(document, file)):
        yield Reading(recording=benchmark)


def _read_table(columns: Columns, file: File, runs: int | None) -> Recording | None:
    return (
        nsight.read(columns, file) if nsight.recognise(columns) else trtexec.read_profile(columns, file, runs)
    )


def _is_document(container: Mapping[Any, Any] | list[Any]) -> bool:
    if isinstance(container, list):
        return bool(container) and all(map(engine.is_layer, container))
    has_numbers = any(isinstance(value, int | float) for value in container.values())  # no source is one
    return "Layers" in container or (has_numbers and bool(engine.find_engines(container, "<dict>")))


def _read_live(source: object, file: File) -> Readings:
    if "ICudaEngine" in class_names(source):
        raise StagemapError(
            "An ICudaEngine cannot be read directly. Pass engine.create_engine_inspector()"
            ".get_engine_information(tensorrt.LayerInformationFormat.JSON)."
        )
    return ()


def _explain(file: File, text: str | None) -> str | None:
    # An engine's first bytes are undocumented and have changed between releases, so its name counts too.
    name = file.name.lower()
    if name.endswith((".engine", ".plan")) or (text is None and name.endswith(".trt")):
        return _ENGINE
    if text and " PushPop " in text:
        return f"a Nsight Systems report laid out for reading. Run: {NSYS_STATS} report.nsys-rep"
    return None


TENSORRT = Tool(
    "tensorrt",
    "TensorRT",
    Readers(
        "TensorRT's layer information (JSON or a log)",
        content=trtexec.read_export,
        text=_read_text,
        json=_read_json,
        live=_read_live,
        table=_read_table,
        is_document=_is_document,
        refused=_REFUSED,
        explain=_explain,
    ),
    Profiler(
        join.PROFILERS,
        f"trtexec writes one with {EXPORT_PROFILE}.",
        join.remedy,
        join.match,
        join.schedule,
        join.is_layer_name,
        of_ranges=("nsight",),
    ),
    DIALECT,
    METER,
    ADVICE,
    Runtime(
        "stagemap.tools.tensorrt.runner:capture",
        "onnx",
        "pip install tensorrt",
        "tensorrt",
        program="trtexec",
        turn=2,
        settings=("precision", "flags"),  # the flags are trtexec's own, as a list or as one line
        check=precision.check,
        uses_gpu=lambda device, settings: True,
        version="stagemap.tools.tensorrt.runner:version",
        needs=precision.needs,
    ),
    running="stagemap.tools.tensorrt.running:RUNNING",
    known_flags=KNOWN,
    graph_details=engine.Listing,
    profile_details=nsight.Ranges,
)
