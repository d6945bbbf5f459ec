"""ONNX Runtime: its own operators and its profiles. The model that it saves is an ONNX file."""

from __future__ import annotations

import re
from typing import Any

from stagemap.ir import ops
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile, Recording
from stagemap.ir.run import File
from stagemap.mapping.dialect import Dialect
from stagemap.tools.common.files import Content
from stagemap.tools.onnx.work import METER
from stagemap.tools.onnxruntime import fused, join, qnn
from stagemap.tools.onnxruntime.advice import ADVICE
from stagemap.tools.onnxruntime.providers import Session
from stagemap.tools.tool import (
    Columns,
    Profiler,
    Readers,
    Reading,
    Readings,
    Refusal,
    Runtime,
    Tool,
)

_OPERATORS = {
    "attention": {
        f"matmul {ops.SOFTMAX} matmul": """multiheadattention groupqueryattention qattention packedattention
            packedmultiheadattention decodermaskedmultiheadattention decodermaskedselfattention
            pagedattention""",
    },
    "conv": {"conv": "fusedconv nhwcconv nhwcfusedconv"},
    "matmul": {
        "matmul": """fusedgemm fusedmatmul qgemm matmulintegertofloat dynamicquantizematmul matmulnbits
            matmulbnb4 matmulfpq4 gemmfloat8""",
    },
    "norm": {
        f"add {ops.NORMALIZE} mul add": "skiplayernormalization",
        f"gather gather add {ops.NORMALIZE} mul add": "embedlayernormalization",
        ops.RMS: "simplifiedlayernormalization",
        f"add {ops.RMS}": "skipsimplifiedlayernormalization",
    },
    "pool": {"sum": "qlinearglobalaveragepool qlinearaveragepool", "maxpool": "nhwcmaxpool"},
    "reduce": {"sum": "qlinearreducemean"},
    "activation": {
        "leaky": "qlinearleakyrelu",
        "sigmoid": "qlinearsigmoid",
        "sigmoid mul": "quickgelu",
        f"bias {ops.GELU}": "biasgelu",
        ops.GELU_TANH: "fastgelu",
        ops.SOFTMAX: "qlinearsoftmax",
    },
    "index": {"concat": "qlinearconcat", "gather": "gatherblockquantized"},
    "elementwise": {
        "add": "qlinearadd",
        "mul": "qlinearmul",
        "select": "qlinearwhere",
    },
    "control": {"recurrent": "dynamicquantizelstm"},
    "reformat": {"identity": "reorderinput reorderoutput memcpyfromhost memcpytohost"},
}

DIALECT = Dialect(
    operators=_OPERATORS, order="depth-first", steps=fused.steps, weight_count=fused.weight_count
)


_CATEGORIES = ("Session", "Node")
_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*\[\s*\{[^{}]*"cat"\s*:\s*"(?:Session|Node)"')
_OWN_FORMAT = Refusal(
    rb".{4}ORTM", "in ONNX Runtime's own .ort format. Pass the .onnx file that it was made from."
)


def _read_content(content: Content) -> Readings:
    if _START.match(content.head):
        from stagemap.tools.onnxruntime import profile

        if found := profile.read_bytes(content):
            yield Reading(recording=found)


def _read_json(document: Any, file: File) -> Readings:
    events = document.get("traceEvents") if isinstance(document, dict) else document
    if isinstance(events, list) and any(map(_is_event, events)):
        from stagemap.tools.onnxruntime import profile

        yield Reading(recording=profile.read_events(events, file))


def _is_event(item: Any) -> bool:
    return isinstance(item, dict) and item.get("cat") in _CATEGORIES and "ph" in item


def _read_table(columns: Columns, file: File, runs: int | None) -> Recording | None:
    columns = {title.lower(): values for title, values in columns.items()}
    if columns.keys() >= set(qnn.TITLES):
        return qnn.read(columns, file)
    if columns.keys() >= {"cat", "name", "dur"} and any(str(cat) in _CATEGORIES for cat in columns["cat"]):
        from stagemap.tools.onnxruntime import profile

        return profile.read_columns(columns, file)
    return None


def _remedy(profile: Profile) -> str:
    if isinstance(profile.details, Session) and profile.details.compiled:  # it cannot save its model
        return "Give the profile as a source of its own, after the model, and its rows become a stage."
    return "Pass it right after the model that the same session saved as optimized_model_filepath."


def _schedule(profile: Profile) -> Graph | None:
    if not isinstance(profile.details, Session):
        return None
    from stagemap.tools.onnxruntime.join import schedule

    return schedule(profile.details, profile.file)


ONNX_RUNTIME = Tool(
    "onnxruntime",
    "ONNX Runtime",
    Readers(content=_read_content, json=_read_json, table=_read_table, refused=(_OWN_FORMAT,)),
    Profiler(
        ("onnxruntime",),
        "ONNX Runtime writes one with SessionOptions.enable_profiling.",
        _remedy,
        join.match,
        _schedule,
    ),
    DIALECT,
    METER,  # an optimised model's operators are counted as any ONNX model's are
    ADVICE,
    Runtime(
        "stagemap.tools.onnxruntime.runner:capture",
        "onnx",
        # Its packages write to one folder, so that installing a second one breaks the first.
        "pip install onnxruntime, or in its place onnxruntime-gpu for CUDA.",
        "onnxruntime",
        # `providers` as InferenceSession takes them, attributes of SessionOptions, and its config entries.
        settings=("providers", "options", "config"),
    ),
    known_flags=(r"providers=[\w\[\]', ]+$", r"options=[\w{}':, ]+$"),
    profile_details=Session,
)
