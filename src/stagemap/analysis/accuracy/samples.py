"""Telling one sample from several, in whatever form `inputs=` holds them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from stagemap.analysis.accuracy import feeds
from stagemap.analysis.accuracy.saved import read_iterations
from stagemap.errors import StagemapError
from stagemap.ir.graph import Graph
from stagemap.tools.common.running import Run


def for_graphs(
    inputs: Any, a: Graph, b: Graph, to_run: Sequence[int], *, made_up: int = 1
) -> list[list[Run]]:
    """For each sample, what each of the two graphs is fed. Without inputs, `made_up` random samples."""
    if inputs is None:
        return [feeds.for_graphs(None, a, b, to_run, seed=seed) for seed in range(made_up)]
    given, fed = _samples(inputs, max(len(a.inputs), len(b.inputs))), []
    for number, sample in enumerate(given, 1):
        try:
            fed += feeds.for_batches(sample, a, b, to_run)
        except StagemapError as error:
            if len(given) == 1:
                raise
            raise StagemapError(f"Sample {number} of {len(given)}: {error}") from error
    if not fed:
        raise StagemapError("inputs= holds no sample. If it is an iterator or a reader, it may be used up.")
    return fed


def _samples(inputs: Any, arguments: int) -> list[Any]:
    if hasattr(inputs, "get_next"):  # a calibration data reader
        inputs = list(iter(inputs.get_next, None))
    if isinstance(inputs, str | os.PathLike):
        return [next(iter(runs.values()), {}) for runs in read_iterations(inputs)]
    if isinstance(inputs, Mapping) or hasattr(inputs, "shape") or not isinstance(inputs, Iterable):
        return [inputs]
    items = inputs if isinstance(inputs, tuple) else list(inputs)
    if _are_arguments(items, arguments):
        return [items]
    return [
        sample
        for item in items
        for sample in (_samples(item, arguments) if isinstance(item, str | os.PathLike) else [item])
    ]


def _are_arguments(items: Sequence[Any], arguments: int) -> bool:
    """Whether the items are the arguments of one call. Otherwise each is a sample."""
    if not items or any(isinstance(item, str | os.PathLike) for item in items):
        return False
    if all(isinstance(item, Mapping) for item in items):
        return isinstance(items, tuple) and len({frozenset(item) for item in items}) == len(items)
    if all(isinstance(item, tuple | list) and any(hasattr(x, "shape") for x in item) for item in items):
        return False
    return isinstance(items, tuple) or arguments != 1
