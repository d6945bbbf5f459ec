"""OpenVINO: what its layers mean, and its sources, which are XML and the reports of benchmark_app."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stagemap.ir.graph import Graph
from stagemap.ir.run import File
from stagemap.mapping.dialect import Dialect
from stagemap.mapping.seeds import provenance
from stagemap.tools.common.files import Content
from stagemap.tools.openvino import counters, layers, operators, rules
from stagemap.tools.openvino.advice import ADVICE
from stagemap.tools.openvino.operators import METER
from stagemap.tools.tool import (
    Profiler,
    Readers,
    Reading,
    Readings,
    Runtime,
    Tool,
    class_names,
)

DIALECT = Dialect(
    operators=operators.VOCABULARY,
    provenance="partial",
    compiles=("onnx", "openvino_ir"),
    rules={
        "record": (rules.original_names, rules.exported_calls, rules.product_before_its_bias),
        "search": (rules.first_steps, rules.rest_of_pattern),
        "finish": (rules.own_conversions,),
    },
    constraints=(rules.norm_matched_by_light_work, rules.bias_apart_from_its_convolution),
    skips=(provenance.cited_names,),  # it would take the names of tensors and generated ones for faults
    cited=lambda name: (layers.operator_of(name), layers.module_of(name)),
    is_generated=layers.is_generated,
)


# No document type may come before the root, so a file cannot define entities that expand without end.
_XML_START = re.compile(r"\ufeff?\s*(<\?xml[^>]*>\s*)?(<!--[^>]*-->\s*)*<net[\s>]")
_COUNTERS_START = re.compile(r"\ufeff?layerName[;,]execStatus[;,]")
_PRINTED_COUNTERS = re.compile(r"layerType: .{1,200}execType: ")
_HOW = "benchmark_app writes both with -report_type detailed_counters -exec_graph_path runtime.xml."
_HOW_TO_PROFILE = "OpenVINO times its runtime graph if it is compiled with PERF_COUNT and saved after a run."


def _read_content(content: Content) -> Readings:
    start = content.head_text
    if _XML_START.match(start):
        from stagemap.tools.openvino import model

        yield model.read(content.text(), content.file)
    elif _COUNTERS_START.match(start):
        yield Reading(recording=counters.from_csv(content.text(), content.file))
    elif start.startswith("Command line parameters") and "\nExecution results" in start:
        yield Reading(recording=counters.summary_from_csv(content.text(), content.file))


def _read_json(document: Any, file: File) -> Readings:
    keys = document.keys() if isinstance(document, dict) else set()
    if keys >= {"cmd_options", "execution_results"}:
        yield Reading(recording=counters.summary_from_json(document, file))
    elif keys & {"avg_performance", "detailed_performance"}:
        yield Reading(recording=counters.from_json(document, file))
    elif isinstance(document, list) and document and "ProfilingInfo" in class_names(document[0]):
        yield Reading(recording=counters.from_objects(document, file))


def _explain(file: File, text: str | None) -> str | None:
    if text and _PRINTED_COUNTERS.search(text):
        return f"what benchmark_app -pc prints, with names cut short. Pass a graph and a report: {_HOW}"
    if text is None and file.name.endswith(".bin") and Path(file.path or "-").with_suffix(".xml").is_file():
        return "the weights of an OpenVINO model. Pass the .xml beside it, which finds them."
    return None


def _doubts(graph: Graph) -> Iterator[str]:
    if graph.format == "openvino" and graph.profile is None:
        yield f"{graph.file.name} has no times. {_HOW_TO_PROFILE}"


OPENVINO = Tool(
    "openvino",
    "OpenVINO",
    Readers("OpenVINO's XML and counters", _read_content, json=_read_json, explain=_explain, doubts=_doubts),
    Profiler(
        ("openvino",),
        _HOW_TO_PROFILE,
        lambda _: f"Pass the counters with the runtime graph of the same model and device: {_HOW}",
        counters.match,
        counters.schedule,
    ),
    DIALECT,
    METER,
    ADVICE,
    Runtime(
        "stagemap.tools.openvino.runner:capture", "onnx", "pip install openvino", "openvino",
        settings=("config", "rounds"), uses_gpu=lambda device, settings: False,
    ),
    known_flags=(r"(?:PERFORMANCE_HINT|INFERENCE_PRECISION_HINT|INFERENCE_NUM_THREADS|NUM_STREAMS)=\w+$",),
    profile_details=counters.Layers,
)  # fmt: skip
