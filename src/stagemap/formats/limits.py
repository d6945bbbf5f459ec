"""Limits that keep a stranger's file from exhausting the machine. All lie far above real use."""

from __future__ import annotations

from stagemap.errors import StagemapError
from stagemap.ir.graph import Graph

MAX_UNPACKED_BYTES = 1 << 30  # of one text file or archive member that is parsed; weights do not count
MAX_NESTING = 100  # levels of subgraphs, JSON containers or brackets
MAX_NODES = 2_000_000  # in one graph, and rows in one profile
MAX_SHARED_EDGES = 200_000  # through tensors that several nodes write, where they grow quadratically


def check_size(size: int, name: str) -> None:
    """Refuse to unpack or parse `size` bytes of the file called `name` if they are too many."""
    if size > MAX_UNPACKED_BYTES:
        raise StagemapError(
            f"{name} holds {size:,} bytes to parse, past the limit of {MAX_UNPACKED_BYTES:,}. "
            "Cut a log down to the part with the layers, or export the file again."
        )


def check_nesting(depth: int, name: str) -> None:
    if depth > MAX_NESTING:
        raise StagemapError(
            f"{name} is nested deeper than the limit of {MAX_NESTING} levels, "
            "which no exporter writes. Export it again."
        )


def check_nodes(count: int, name: str) -> None:
    if count > MAX_NODES:
        raise StagemapError(
            f"{name} has more nodes than the limit of {MAX_NODES:,}. Export a part of the model."
        )


def check_edges(graph: Graph, name: str) -> None:
    shared = (tensor for tensor, writers in graph.writers.items() if len(writers) > 1)
    count = sum(len(graph.writers[tensor]) * len(graph.readers.get(tensor, ())) for tensor in shared)
    if count > MAX_SHARED_EDGES:
        raise StagemapError(
            f"{name} has {count:,} edges through tensors that several nodes write, past the limit of "
            f"{MAX_SHARED_EDGES:,}. No exporter writes that. Export it again."
        )
