"""How each version of TensorRT is brought to compute in a precision, and which ONNX files it can read.

Up to 10 a flag lets the builder choose 16-bit kernels. From 11 only the file's types count. Both runners
take their settings from here, spelt as trtexec's flags.
"""

from __future__ import annotations

import shutil
from collections.abc import Collection, Mapping
from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.graph import Graph
from stagemap.tools.tool import Needs

_TYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}
_QUANTISERS = ("QuantizeLinear", "DequantizeLinear")
# Whoever gives one of these leaves the types to the builder.
_WEAK = (
    *("--fp16", "--bf16", "--int8", "--fp8", "--int4", "--best", "--calib"),
    *("--precisionConstraints", "--layerPrecisions", "--layerOutputTypes"),
)
_WEAK_BEFORE_11 = (*_WEAK, "--inputIOFormats", "--outputIOFormats", "--useDLACore")


def check(settings: Mapping[str, Any]) -> None:
    """What can be refused before any time is spent."""
    if (wanted := settings.get("precision")) not in (None, *_TYPES):
        raise StagemapError(
            f"tensorrt has no precision {wanted!r}. It has {', '.join(_TYPES)}. For 8 bits, give a quantised "
            "file as the build's model."
        )
    if settings.get("flags") is not None and not shutil.which("trtexec"):
        raise StagemapError(
            "flags are for trtexec, which is not on the PATH, and which pip does not install. Add the bin "
            "folder of TensorRT's own package to the PATH, or leave flags out. For FP16, set precision."
        )


def major_of(version: str) -> int:
    """Of "TensorRT 10.16.1". A trtexec that does not say is taken for 10."""
    number = version.rpartition(" ")[2].partition(".")[0]
    return int(number) if number.isdecimal() else 10


def needs(version: str, settings: Mapping[str, Any]) -> Needs:
    major, wanted = major_of(version), _TYPES.get(settings.get("precision") or "")
    if major < 10 and wanted == "bfloat16":
        raise StagemapError(f"{version} has no bf16. Use fp16, or TensorRT 10 or later.")
    return Needs(
        opset=17 if major < 10 else None,
        has_bfloat16=major >= 10 and wanted in (None, "bfloat16"),
        # The older builders narrow by themselves, but never widen.
        computes_in=wanted if major >= 11 or wanted == "float32" else None,
    )


def build_flags(
    major: int, settings: Mapping[str, Any], model: Graph, given: Collection[str] = ()
) -> list[str]:
    """Those to add to the flags of the names `given`, for a model that is as `needs` asks."""
    wanted = settings.get("precision")
    if major >= 11:
        if gone := [flag for flag in given if flag in _WEAK]:
            raise StagemapError(
                f"TensorRT {major} has no {gone[0]}: the types in the ONNX file decide. Set precision to "
                "fp16 or bf16, or quantise the file and give it as this build's model."
            )
        return []
    against = ("--fp16", "--bf16", "--best") if wanted == "fp32" else ("--stronglyTyped",)
    if wanted and (clash := [flag for flag in given if flag in against]):
        raise StagemapError(f"{clash[0]} would undo precision {wanted}. Leave one of them out.")
    types = {str(tensor.dtype) for tensor in model.tensors.values()}
    is_quantised = any(node.op.endswith(_QUANTISERS) for node in model.nodes)
    has_8_bit_floats = any(dtype.startswith("float8") for dtype in types)
    needed = {
        "--fp16": "float16" in types or wanted == "fp16",
        "--bf16": major >= 10 and ("bfloat16" in types or wanted == "bf16"),
        "--int8": is_quantised and not has_8_bit_floats,
        "--fp8": is_quantised and has_8_bit_floats,
    }
    flags = [flag for flag, is_needed in needed.items() if is_needed]
    if "--stronglyTyped" in given or "--best" in given:
        return []
    if flags and major == 10 and wanted in (None, "fp32") and not any(f in _WEAK_BEFORE_11 for f in given):
        return ["--stronglyTyped"]  # each layer in the type that the file gives it
    return [flag for flag in flags if flag not in given]
