"""A job's inputs as trtexec must be given them, and the outputs as it writes them."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stagemap.errors import StagemapError
from stagemap.ir.graph import Graph
from stagemap.tools.common import arrays
from stagemap.tools.common.job import Job

_TYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}
# The operators whose result's shape depends on the values of operands, and the first such operand.
_SHAPED_BY = {
    "ConstantOfShape": 0, "Range": 0, "Reshape": 1, "Expand": 1, "Slice": 1, "Resize": 1, "Upsample": 1,
    "Tile": 1, "Pad": 1, "TopK": 1, "OneHot": 1, "Split": 1,
}  # fmt: skip
_LAST_OPERAND = {"Pad": 1, "OneHot": 1}  # the next one is a value to fill in
_MEASURING = ("Shape", "Size", "NonZero", "NonMaxSuppression")  # a size from these is not an input's value
_LARGEST_SHAPE = 64  # elements
_OUTPUT = re.compile(rb'"name" ?: "(.*?)"\s*, "dimensions" ?: "([^"]*)"\s*, "values" ?: \[ ?')
_FINAL_SHAPE = re.compile(rb"Final shape is (.*?) reported by the output allocator\.\r?\n")


class Inputs(NamedTuple):
    flags: list[str]
    warnings: list[str]  # if the engine does not get the job's values


def inputs(job: Job, model: Graph, major: int, given: Mapping[str, str]) -> Inputs:
    """Raw files in the types of the engine's bindings, and whatever sizes the model leaves open.

    `given` are the user's flags. Any --shapes among them is checked, and the result has the one to use.
    """
    feeds = job.feeds()
    feeds = {name: feeds[name] for name in model.inputs if name in feeds}
    formats = given.get("--inputIOFormats", "").split(",")
    holders, files, shapes, warnings = _shape_holders(model), [], {}, []
    for position, (name, value) in enumerate(feeds.items()):
        tensor, path = model.tensors[name], job.scratch / f"input{position}.bin"
        form = formats[min(position, len(formats) - 1)]
        if dtype := _binding_type(tensor.dtype or value.dtype.name, form, major):
            arrays.to_raw(value, dtype).tofile(path)
            files.append(f"{_quoted(name, path)}:{path}")
        else:
            warnings.append(
                f"trtexec ran on random values for {name!r}, since stagemap cannot write them as {form}. "
                "If the times depend on the values, give a format of floats in chw."
            )
        if name in holders and value.dtype.kind in "iub" and value.size <= _LARGEST_SHAPE:
            shapes[name] = "x".join(str(int(size)) for size in value.flat)  # or it takes 1 for each
        elif not all(isinstance(dim, int) for dim in tensor.shape or ()):
            shapes[name] = "x".join(map(str, value.shape))
    for name, _, sizes in (item.rpartition(":") for item in given.get("--shapes", "").split(",") if item):
        if shapes.setdefault(name.strip("'"), sizes) != sizes:
            raise StagemapError(
                f"--shapes gives {name} as {sizes}, and the inputs as {shapes[name.strip(chr(39))]}. Leave "
                "--shapes out, and pass inputs of the sizes to time."
            )
    lists = {
        "--loadInputs": files,
        "--shapes": [f"{_quoted(name)}:{sizes}" for name, sizes in shapes.items()],
    }
    if "--loadInputs" in given:
        del lists["--loadInputs"]
    return Inputs([f"{flag}={','.join(items)}" for flag, items in lists.items() if items], warnings)


def _quoted(name: str, path: Path | str = "") -> str:
    return f"'{name}'" if ":" in f"{name}{path}" else name


def _binding_type(declared: str, form: str, major: int) -> str | None:
    """`form` is the input's part of --inputIOFormats, such as fp16:chw. None if no plain array fits it."""
    kind, _, layout = form.rpartition(":")
    if layout not in ("", "chw") or (kind == "int8" != declared and major < 11):  # which needs a scale
        return None
    if kind and major < 11:  # from then on the model alone decides
        return _TYPES.get(kind, kind)
    return {"float64": "float32", "int64": "int32" if major < 10 else "int64"}.get(declared, declared)


def _shape_holders(model: Graph) -> set[str]:
    """The tensors on whose values some shape depends."""
    found: set[str] = set()
    for node in reversed(model.nodes):
        if node.op in _SHAPED_BY:
            found.update(node.inputs[_SHAPED_BY[node.op] : _LAST_OPERAND.get(node.op, len(node.inputs)) + 1])
        if node.op not in _MEASURING and not found.isdisjoint(node.outputs):
            found.update(node.inputs)
    return found


def outputs(path: Path, model: Graph, major: int) -> list[NDArray[Any]]:
    """The file of --exportOutput, which only looks like JSON. Empty unless every output can be read."""
    text = path.read_bytes() if path.exists() else b""
    heads = {head[1].decode(errors="replace"): head for head in _OUTPUT.finditer(text)}
    try:
        return [
            _values(text, heads[name], major < 10 and model.tensors[name].dtype in ("uint8", "int8")).astype(
                _read_as(model.tensors[name].dtype)
            )
            for name in model.outputs
        ]
    except (KeyError, ValueError):
        return []


def _read_as(dtype: str | None) -> str:
    return dtype if dtype in ("uint8", "int8") else "float64"


def _values(text: bytes, head: re.Match[bytes], are_characters: bool) -> NDArray[Any]:
    start, dimensions = head.end(), head[2]
    if final := _FINAL_SHAPE.match(text, start):  # of an output whose size depends on the data
        start, dimensions = final.end(), final[1]
    shape = [int(size) for size in re.findall(rb"-?\d+", dimensions)]
    if are_characters:  # each with ", " after it
        end = start + 3 * math.prod(shape)
        if min(shape, default=0) < 0 or text[start + 1 : end - 2 : 3].strip(b","):
            raise ValueError("not one character for each element")
        return np.frombuffer(text[start:end:3], np.uint8).reshape(shape)
    # Numbers that are not finite are as C++ prints them: inf, -nan, or on Windows -nan(ind).
    words = text[start : text.index(b"]", start)].replace(b"(ind)", b"").replace(b",", b" ").split()
    return np.array([float(word) for word in words]).reshape(shape)
