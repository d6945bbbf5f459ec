"""The tensors of an engine: types, layouts, and which are inputs, outputs and weights."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from stagemap.ir.graph import Node, Role, Shape, Tensor, element_count
from stagemap.mapping.links import grouped
from stagemap.tools.tensorrt.grammar import without_profile

_SPELLINGS = {
    "float32": "float float32 fp32",
    "float16": "half float16 fp16",
    "bfloat16": "bfloat16 bf16",
    "float64": "double float64 fp64",
    "float8_e4m3fn": "fp8 float8 fp8e4m3 e4m3 float8e4m3fn",
    "float8_e8m0fnu": "e8m0 ue8m0 fp8e8m0",
    "float4_e2m1fn": "fp4 float4 fp4e2m1 e2m1 nvfp4 float4e2m1",
    "bool": "bool boolean",
    **{name: name for bits in (4, 8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")},
}
_DTYPES = {word: dtype for dtype, words in _SPELLINGS.items() for word in words.split()}
_WIDTHS = {"two": 2, "four": 4, "eight": 8, "sixteen": 16, "thirty-two": 32, "sixty-four": 64}
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_CONSTANT = re.compile(r"^__mye\d.*(?:const|_alpha|_beta)|_constant[A-Z]\w{0,64}$")
_NAMED_CONSTANT = re.compile(r"(.+)_constant[A-Z]\w{0,64}$")
_INTERNAL = re.compile(r"__my|Reformatted (?:In|Out)put Tensor |.*_myl\d+$")


@lru_cache(maxsize=1024)
def dtype_of(text: str) -> str | None:
    """The type that a format's description names. Whole words only: BFloat16 is no Float."""
    words = re.findall(r"[a-z0-9]+", text.lower())
    keys = (key for word in words for key in (word, word.removeprefix("k")))
    return next((_DTYPES[key] for key in keys if key in _DTYPES), None)


@lru_cache(maxsize=1024)
def layout_of(text: str) -> str | None:
    """The layout, named as in TensorRT's TensorFormat (linear, hwc8, chw32), or else in the file's words."""
    words = text.lower().strip()
    if not words or words.strip(".") in _DTYPES or words.startswith(("n/a", "unknown", "none")):
        return None
    if named := re.search(r"\(k(\w+)\)", words):
        return named[1]
    depth = "d" if re.search(r"3 spatial|three spatial|ndhwc", words) else ""
    if (vector := re.search(r"(?<![\w-])([\w-]+) wide channel", words)) and vector[1] in _WIDTHS:
        return f"c{depth}hw{_WIDTHS[vector[1]]}"
    if "channel major" in words:
        padded = re.search(r"channel % (\d+)", words)
        return f"{depth}hwc{padded[1] if padded else ''}"
    if "row major" in words and "stride" not in words:
        return "linear"
    return "transposed" if "transposed" in words else text.strip()


def shape_of(dimensions: Any) -> Shape | None:
    if not isinstance(dimensions, list):
        return None
    sizes = map(whole_numbers, dimensions)
    return tuple(size if isinstance(size, int) and 0 <= size < 1 << 63 else None for size in sizes)


def whole_numbers(value: Any) -> Any:
    """The value with "3" and 3.0 as 3, which is what a trip through another tool can make of it."""
    if isinstance(value, list):
        return [whole_numbers(item) for item in value]
    if isinstance(value, dict):
        return {key: whole_numbers(item) for key, item in value.items()}
    if isinstance(value, str):
        return int(value) if _INTEGER.fullmatch(value) else value
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value


def view(entry: dict[str, Any], role: Role = "activation") -> Tensor:
    """A tensor as one layer sees it."""
    name = str(entry["Name"])
    both = str(entry.get("Format/Datatype") or "")
    layout = str(entry.get("Format") or both)
    dtype = dtype_of(str(entry.get("Datatype") or entry.get("DataType") or "")) or dtype_of(layout)
    named = _NAMED_CONSTANT.match(name) if "_constant" in name else None
    label = named[1].partition(" _ ")[0] if named else without_profile(name)
    shape = shape_of(entry.get("Dimensions"))
    return Tensor(name, role, dtype, shape, layout_of(layout), None if label == name else label)


def is_internal(name: str) -> bool:
    """Whether the compiler made this name up for a tensor that never leaves the engine."""
    return _INTERNAL.match(name) is not None


def collect(nodes: list[Node], bindings: Iterable[str]) -> dict[str, Tensor]:
    """One description of each tensor, from the layers' views of it. The views get its role too."""
    written = grouped((tensor.name, tensor) for node in nodes for tensor in node.output_views or ())
    read = grouped((tensor.name, tensor) for node in nodes for tensor in node.input_views or ())
    outside_kernels = {name for node in nodes if not node.hints.invented_tensors for name in node.inputs}
    bound = {without_profile(name) for name in bindings}
    tensors = {}
    for name in dict.fromkeys(name for node in nodes for name in (*node.inputs, *node.outputs)):
        views = [*written.get(name, ()), *read.get(name, ())]
        role: Role = "activation"
        if without_profile(name) in bound:
            role = "output" if name in written else "input"
        elif (
            any(tensor.role == "weight" for tensor in views)
            or (name not in written and _CONSTANT.search(name))
            or (name not in written and name not in outside_kernels and name.startswith("__mye"))
        ):
            role = "weight"
        elif not bound and not is_internal(name) and (name in written) != (name in read):
            role = "output" if name in written else "input"
        for tensor in views:
            tensor.role = role
        # Each writer of an elided concatenation shows only its own slice.
        sliced = len(written.get(name, ())) > 1
        whole = max(views, key=lambda tensor: element_count(tensor.shape) or 0) if sliced else views[0]
        tensors[name] = replace(
            whole,
            dtype=whole.dtype or next((tensor.dtype for tensor in views if tensor.dtype), None),
            layout=whole.layout or next((tensor.layout for tensor in views if tensor.layout), None),
        )
    return tensors
