"""A user's ONNX file, made ready for the runners: copied with its weights, and given inputs."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from stagemap import loading
from stagemap.errors import StagemapError, suggestion
from stagemap.ir.graph import Dim, Graph
from stagemap.mapping.relation.differences import shapes_differ
from stagemap.tools.common.files import open_file
from stagemap.tools.onnx import wire


def checked(path: str | os.PathLike[str]) -> Graph:
    graph = loading.load_graph(path)
    if graph.format != "onnx":
        raise StagemapError(f"{graph.file.name} is no ONNX model. Pass an .onnx file.")
    if graph.handle.missing:
        raise StagemapError(
            f"{graph.file.name} cannot be run without its weights: {graph.handle.missing[0]!r} "
            "cannot be read. Put the file that holds them beside it."
        )
    return graph


def copy(graph: Graph, folder: Path, *, link: bool) -> Path:
    """Put the model and the files of its weights into `folder`. `link` saves the copying, where it can."""
    source = Path(graph.file.path or "")
    for name in (source.name, *weight_files(source)):
        target, original = Path(os.path.normpath(folder / name)), os.path.realpath(source.parent / name)
        if not target.is_relative_to(folder):
            raise StagemapError(f"{source.name} has weights outside its folder, in {name!r}. Save it again.")
        target.parent.mkdir(parents=True, exist_ok=True)
        if link and name == source.name:  # runtimes refuse weights in a file that has several links
            with contextlib.suppress(OSError):
                os.link(original, target)
        if not target.exists():
            shutil.copyfile(original, target)
    return folder / source.name


def weight_files(path: Path) -> set[str]:
    import onnx
    from google.protobuf.message import DecodeError
    from onnx.external_data_helper import _get_all_tensors

    try:
        model = onnx.ModelProto.FromString(wire.without_weights(open_file(path).data, path.name))
    except (DecodeError, IndexError, ValueError) as error:
        raise StagemapError(f"{path.name} is no ONNX model. Pass an .onnx file.") from error
    entries = (entry for tensor in _get_all_tensors(model) for entry in tensor.external_data)
    return {entry.value for entry in entries if entry.key == "location"}


def random_inputs(
    path: str | os.PathLike[str], shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, NDArray[Any]]:
    """Random inputs for a model's file, with these shapes for some of them."""
    graph = loading.load_graph(path)
    symbols: dict[Dim, Dim] = {}
    for name, shape in shapes.items():
        if name not in graph.inputs:
            raise StagemapError(
                f"{graph.file.name} has no input {name!r}.{suggestion(name, graph.inputs)} "
                f"It takes {', '.join(graph.inputs)}."
            )
        declared = graph.tensors[name].shape or ()
        if shapes_differ(graph.tensors[name].shape, shape):
            raise StagemapError(
                f"{graph.file.name} takes {name!r} as {list(declared)}, not as {list(shape)}."
            )
        symbols |= {dim: size for dim, size in zip(declared, shape, strict=False) if isinstance(dim, str)}
    tensors = dict(graph.tensors)
    for name in graph.inputs:  # an input that shares a named size, as a mask does, follows
        known = tensors[name].shape and tuple(symbols.get(dim, dim) for dim in tensors[name].shape or ())
        tensors[name] = replace(tensors[name], shape=shapes.get(name, known))
    return fitted_inputs(replace(graph, tensors=tensors), None)


def fitted_inputs(graph: Graph, inputs: Any) -> dict[str, NDArray[Any]]:
    """The user's arrays under the graph's names and in its types, or random ones."""
    from stagemap.analysis.accuracy.feeds import for_graphs

    if inputs is None:
        _check_sizes(graph)
    return for_graphs(inputs, graph, graph, [0])[0]


def _check_sizes(graph: Graph) -> None:
    """Times hold for one size, so none is made up. Those that a program was exported with will do."""
    for name in graph.inputs:
        shape = graph.tensors[name].shape or ()
        if not all(isinstance(dim, int) or dim in graph.about.example_sizes for dim in shape):
            declared = ", ".join("?" if dim is None else str(dim) for dim in shape)
            example = "x".join(str(dim) if isinstance(dim, int) else "1" for dim in shape)
            raise StagemapError(
                f"{graph.file.name} takes {name!r} as [{declared}], and the times depend on the open sizes. "
                f"Pass inputs of the sizes that you serve, as in profile(path, {{{name!r}: array}}). On the "
                f"command line, give the sizes as in --shape {name}={example}, or --inputs FILE.npz."
            )
