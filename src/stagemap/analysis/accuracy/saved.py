"""Tensors that the user brings: Polygraphy's saved inputs and outputs, NumPy files, or plain dicts."""

from __future__ import annotations

import base64
import io
import json
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stagemap.errors import StagemapError
from stagemap.ir.graph import Graph
from stagemap.tools import registry
from stagemap.tools.common import limits
from stagemap.tools.common.arrays import to_array
from stagemap.tools.common.running import Array, Run, running

_DAMAGED = (
    ArithmeticError, AttributeError, EOFError, LookupError, MemoryError, RecursionError, RuntimeError,
    SyntaxError, TypeError, ValueError, tokenize.TokenError, zipfile.BadZipFile, zlib.error,
)  # fmt: skip


def for_stages(
    outputs: Any, stages: Sequence[str], own: Sequence[Graph], named: Sequence[Graph]
) -> list[list[Run] | None]:
    """Each stage's saved values, a run for each sample, or None where the stage is to be run.

    `own` are the stages' graphs, and `named` the graphs whose tensor names their values go by.
    """
    if outputs is None:
        return [None, None]
    if isinstance(outputs, Mapping) and outputs and set(outputs) <= set(stages) - set(named[1].tensors):
        outputs = [outputs.get(stage) for stage in stages]
    if isinstance(outputs, tuple | list):
        if len(outputs) != 2:
            raise StagemapError(
                f"outputs= lists {len(outputs)} runs. Give two, one for each stage, or one file."
            )
        return [None if part is None else _one(part, graph) for part, graph in zip(outputs, own, strict=True)]
    iterations = read_iterations(outputs)
    runners = _share_out(iterations[0], _describe(outputs), own, named)
    return [None if runner is None else [runs[runner] for runs in iterations] for runner in runners]


def overlap(run: Run, graph: Graph) -> float:
    """How far a run's tensors are those that the graph computes, from 0 to 1."""
    return len(graph.writers.keys() & run.keys()) / max(1, len(graph.writers.keys() | run.keys()))


def read_iterations(source: Any) -> list[dict[str, Run]]:
    """For each sample, the arrays by runner. `source` is a file, its parsed JSON, or dicts of arrays."""
    try:
        content = _read(Path(source)) if isinstance(source, str | os.PathLike) else source
        if isinstance(content, list) and content:  # --save-inputs
            return [{"": _arrays(run)} for run in content]
        if isinstance(content.get("lst"), list):
            names = [f"{name} ({position + 1})" for position, (name, _) in enumerate(content["lst"])]
            return [
                {name: _arrays(run["outputs"]) for name, run in zip(names, runs, strict=True)}
                for runs in zip(*(iterations for _, iterations in content["lst"]), strict=True)
            ] or [{}]
        if content and all(isinstance(run, Mapping) and not _is_encoded(run) for run in content.values()):
            return [{str(name): _arrays(run) for name, run in content.items()}]
        return [{"": _arrays(content)}]
    except OSError as error:
        raise StagemapError(f"{source} cannot be read ({error.strerror}). Check the path.") from error
    except _DAMAGED as error:
        raise StagemapError(
            f"{_describe(source)} holds no tensors that can be read ({type(error).__name__}: {error}). "
            "Give a file from polygraphy run --save-inputs or --save-outputs, an .npz file, "
            "or a dict of arrays."
        ) from error


def _describe(source: Any) -> str:
    return (
        Path(source).name if isinstance(source, str | os.PathLike) else f"The {type(source).__name__} given"
    )


def _one(source: Any, graph: Graph) -> list[Run]:
    iterations = read_iterations(source)
    runs = iterations[0]
    fitting = [name for name in runs if len(runs) == 1 or _is_from(name, graph)]
    if len(fitting) != 1:
        raise StagemapError(
            f"{_describe(source)} holds {len(runs)} runs ({', '.join(runs)}), and it is unclear which is "
            f"that of {graph.file.name}. Save each runner's outputs in a file of its own."
        )
    return [each[fitting[0]] for each in iterations]


def _is_from(runner: str, graph: Graph) -> bool:
    """Whether a run of this name may be the graph's: the name is its tool's, or no other tool's."""
    if own := running(graph.format).saved_as:
        return runner.startswith(own)
    return not any(runner.startswith(running(tool.name).saved_as) for tool in registry.TOOLS)


def _share_out(
    runs: dict[str, Run], name: str, own: Sequence[Graph], named: Sequence[Graph]
) -> Sequence[str | None]:
    """Each stage's runner. They go in order, unless the runners' or the tensors' names say otherwise."""
    if len(runs) not in (1, 2):
        raise StagemapError(f"{name} holds {len(runs)} runs. Save one or two, or give a file for each stage.")

    def fit(order: Sequence[str | None]) -> tuple[int, float]:
        agreeing, shared = 0, 0.0
        for runner, graph, naming in zip(order, own, named, strict=True):
            if runner is None:
                agreeing -= 2 * (graph.handle is None)  # a stage that cannot run needs the values
            else:
                agreeing += _is_from(runner, graph)
                shared += overlap(runs[runner], naming)
        return agreeing, shared

    order = [None, *runs][-2:]
    return max(order, order[::-1], key=fit)


def _read(path: Path) -> Any:
    data = path.read_bytes()
    if data.startswith(b"PK"):
        return _npz(data, path.name)
    return {"": _npy(data)} if data.startswith(b"\x93NUMPY") else json.loads(data)


def _is_encoded(value: Mapping[str, Any]) -> bool:
    return "polygraphy_class" in value or isinstance(value.get("array"), str)


def _arrays(run: Mapping[str, Any]) -> Run:
    arrays = {
        str(name): _decode(value) if isinstance(value, Mapping) else to_array(value)
        for name, value in run.items()
    }
    if wrong := [name for name, array in arrays.items() if array.dtype.kind == "O"]:
        raise ValueError(f"{wrong[0]!r} is no array of numbers")
    return arrays


def _decode(value: Mapping[str, Any]) -> Array:
    encoded = value.get("values", value)
    if "array" not in encoded:
        raise ValueError("a torch tensor, which Polygraphy pickles")
    text = encoded["array"]
    # Older releases wrote the bytes as Latin-1, and put the array into an .npz archive.
    data = text.encode("latin-1") if text.startswith(("\x93NUMPY", "PK\x03")) else base64.b64decode(text)
    return next(iter(_npz(data, "A saved tensor").values())) if data.startswith(b"PK") else _npy(data)


def _npz(data: bytes, name: str) -> Run:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        if not members or any(
            m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members
        ):
            raise ValueError("an archive that NumPy did not write")
        limits.check_size(sum(member.file_size for member in members) - len(data), name)
        return {m.filename.removesuffix(".npy"): _npy(archive.open(m).read(m.file_size)) for m in members}


def _npy(data: bytes) -> Array:
    """Never unpickles, and takes no more memory than the bytes that are there."""
    stream, npy = io.BytesIO(data), np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(stream)
    flat = np.frombuffer(data, dtype, math.prod(shape), stream.tell())
    return flat.reshape(shape, order="F" if fortran else "C")
