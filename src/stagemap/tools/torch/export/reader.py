"""From a .pt2 archive or a live ExportedProgram to graphs."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.file import File
from stagemap.ir.graph import Graph
from stagemap.tools.common import limits, weights
from stagemap.tools.common.files import Content
from stagemap.tools.common.weights import Buffer, Handle, source_of
from stagemap.tools.tool import Reading
from stagemap.tools.torch.export.archive import Archive
from stagemap.tools.torch.export.program import build


def read(data: Buffer, file: File) -> list[Reading]:
    with Content(data, file).open() as stream:
        return list(_programs(Archive(stream, data, file), data, file))


def _programs(archive: Archive, data: Buffer, file: File) -> Iterator[Reading]:
    programs, source, nodes = archive.programs(), source_of(data, file), 0
    try:
        for program in programs:
            graph = build(archive.json(program[0]), file)
            limits.check_nodes(nodes := nodes + len(graph.nodes), file.name)
            graph.handle = Handle(model=source, program=program[2])
            archive.attach_weights(graph, program)
            yield Reading(graph, name=program[2] if programs[1:] else None)
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise StagemapError(
            f"{file.name} is a .pt2 archive, but its graph is damaged or of an unknown schema "
            f"({type(error).__name__}: {error}). Save it again with torch.export.save."
        ) from error


def from_object(program: Any) -> Graph:
    """The graph of a live ExportedProgram: the same as that of its saved file."""
    graph = build(_serialise(program), File("<ExportedProgram>"))
    graph.handle = Handle(live=program)
    _attach_weights(graph, program)
    return graph


# A live ExportedProgram, read through torch's own serialiser so that it equals its saved file.


def _serialise(program: Any) -> dict[str, Any]:
    """The JSON that `torch.export.save` would write, without its copy of every weight."""
    import torch

    try:
        from torch._export.serde import serialize

        # Without the call graph, whose input and output containers need not be serialisable.
        serialiser = serialize.GraphModuleSerializer(program.graph_signature, [])
        module = serialize._dataclass_to_dict(serialiser.serialize(program.graph_module))
        module = json.loads(json.dumps(module, cls=serialize.EnumEncoder))
    except MemoryError:
        raise
    except Exception as error:
        raise StagemapError(
            f"torch {torch.__version__} cannot serialise this ExportedProgram ({type(error).__name__}: "
            f"{error}). Save it with torch.export.save and pass the file, or pass its ONNX export."
        ) from error
    return {"graph_module": module, "torch_version": torch.__version__}


def _attach_weights(graph: Graph, program: Any) -> None:
    import torch

    values = {**program.state_dict, **getattr(program, "constants", {})}
    for tensor in graph.tensors.values():
        value = values.get(tensor.label) if tensor.role == "weight" else None
        # Fake, sparse, quantised and subclassed tensors have no plain storage to read.
        if value is None or type(value) not in (torch.Tensor, torch.nn.Parameter) or tensor.dtype is None:
            continue
        if value.is_meta or value.is_quantized or value.layout != torch.strided:
            continue
        shape, size = tuple(value.shape), value.numel() * value.element_size()
        graph.handle.weights[tensor.name] = weights.Stored(
            tensor.dtype, shape, partial(_bytes, value), 0, size
        )
        block = weights.leading_block(shape)
        if block is not None and weights.itemsize(tensor.dtype):
            corner = value.detach()[tuple(slice(side) for side in block)]
            weights.describe_values(tensor, value.numel(), corner.flatten().tolist())


def _bytes(value: Any) -> bytes:
    import torch

    return bytes(value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes())
