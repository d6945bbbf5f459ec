"""The inputs that both stages are run on: the user's, or seeded random ones that the model accepts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stagemap.analysis.accuracy.saved import read_iterations
from stagemap.analysis.diff.entry import pair_ends
from stagemap.errors import StagemapError, suggestion
from stagemap.ir import ops
from stagemap.ir.graph import Graph, Tensor
from stagemap.mapping.relation.differences import shapes_differ
from stagemap.tools.common.arrays import to_array
from stagemap.tools.common.running import Array, Run

_Input = list[tuple[int, Graph, Tensor]]  # one input as each side (0 or 1) that has it declares it


def for_graphs(inputs: Any, a: Graph, b: Graph, to_run: Sequence[int], *, seed: int = 0) -> list[Run]:
    """One sample, by each graph's own input names and in its types. Empty for a side that is not run."""
    shared = _shared_inputs(a, b)
    if inputs is not None:
        return _fed(_given(inputs, shared), shared, to_run)
    random, symbols = np.random.default_rng(seed), dict[str, int]()
    return _fed(dict(enumerate(_random(declared, random, symbols) for declared in shared)), shared, to_run)


def samples(inputs: Any, a: Graph, b: Graph, to_run: Sequence[int], *, made_up: int = 1) -> list[list[Run]]:
    """For each sample, what each of the two graphs is fed. Without inputs, `made_up` random samples."""
    if inputs is None:
        return [for_graphs(None, a, b, to_run, seed=seed) for seed in range(made_up)]
    shared = _shared_inputs(a, b)
    given, fed = _told_apart(inputs, max(len(a.inputs), len(b.inputs))), []
    for number, sample in enumerate(given, 1):
        try:
            fed += [_fed(each, shared, to_run) for each in _unbatched(_given(sample, shared), shared)]
        except StagemapError as error:
            if len(given) == 1:
                raise
            raise StagemapError(f"Sample {number} of {len(given)}: {error}") from error
    if not fed:
        raise StagemapError("inputs= holds no sample. If it is an iterator or a reader, it may be used up.")
    return fed


def _told_apart(inputs: Any, arguments: int) -> list[Any]:
    """One sample or several, in whatever form `inputs=` holds them."""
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
        for sample in (_told_apart(item, arguments) if isinstance(item, str | os.PathLike) else [item])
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


def _unbatched(given: dict[int, Array], shared: list[_Input]) -> list[dict[int, Array]]:
    """Arrays that are several samples stacked along the first axis, taken apart."""
    pieces = [_unstacked(value, shared[position]) for position, value in given.items()]
    if len(set(map(len, pieces))) != 1:
        return [given]
    return [dict(zip(given, arrays, strict=True)) for arrays in zip(*pieces, strict=True)]


def _unstacked(value: Array, declared: _Input) -> list[Array]:
    for _, _, tensor in declared:
        shape = tensor.shape or ()
        if shape and value.ndim == len(shape) + 1:
            return list(value)
        batch = shape[0] if len(shape) > 1 and value.ndim == len(shape) else None
        if isinstance(batch, int) and 0 < batch < len(value) and len(value) % batch == 0:
            return np.split(value, len(value) // batch)
    return [value]


def _fed(given: Mapping[int, Array], shared: list[_Input], to_run: Sequence[int]) -> list[Run]:
    fed: list[Run] = [{}, {}]
    for position, declared in enumerate(shared):
        for side, graph, tensor in declared:
            if side in to_run:
                fed[side][tensor.name] = _fitted(given.get(position), tensor, graph)
    return fed


def _shared_inputs(a: Graph, b: Graph) -> list[_Input]:
    pairs = pair_ends(a, a.inputs, b, b.inputs)
    shared = [
        [(0, a, a.tensors[name]), *([(1, b, b.tensors[pairs[name]])] if name in pairs else [])]
        for name in a.inputs
    ]
    return shared + [[(1, b, b.tensors[name])] for name in b.inputs if name not in pairs.values()]


def _given(inputs: Any, shared: list[_Input]) -> dict[int, Array]:
    """One sample's arrays by position in `shared`."""
    listed = list(inputs) if isinstance(inputs, tuple | list) else [inputs]
    positions = {
        tensor.name: position for position, declared in enumerate(shared) for _, _, tensor in declared
    }
    if isinstance(inputs, Mapping) and _is_nested(inputs):
        return {_position(name, positions): to_array(value) for name, value in _leaves(inputs)}
    if isinstance(inputs, tuple) and any(isinstance(item, Mapping) for item in inputs):
        given: dict[int, Array] = {}
        for name, value in (leaf for item in inputs for leaf in _leaves(item)):
            given[_position(name, positions) if name else len(given)] = to_array(value)
        return given
    if not (listed and isinstance(listed[0], str | os.PathLike | Mapping)):
        if len(listed) > len(shared):
            raise StagemapError(
                f"inputs= holds {len(listed)} arrays, but the model takes {len(shared)}. "
                "Several samples go in a list, each as a tuple or a dict."
            )
        return dict(enumerate(map(to_array, listed)))
    named = next(iter(read_iterations(listed[0])[0].values()), {})  # an .npy file names nothing
    return {_position(name, positions) if name else 0: value for name, value in named.items()}


def _is_nested(inputs: Mapping[Any, Any]) -> bool:
    """Whether it holds dicts of arrays, as a forward's arguments may, unlike Polygraphy's parsed JSON."""
    inner = (item for value in inputs.values() if isinstance(value, Mapping) for _, item in _leaves(value))
    return any(hasattr(item, "shape") for item in inner)


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The arrays in nested dicts, under the names that torch.export gives them: batch["ids"] is batch_ids."""
    if not isinstance(value, Mapping):
        yield path, value
        return
    for key, item in value.items():
        yield from _leaves(item, f"{path}_{key}" if path else str(key))


def _position(name: str, positions: Mapping[str, int]) -> int:
    """The position of the input with this name, or of the only one whose name ends in `_name`."""
    keyed = {position for whole, position in positions.items() if whole.endswith(f"_{name}")}
    if name not in positions and len(keyed) != 1:
        raise StagemapError(
            f"inputs= holds {name!r}, which is no input of either stage.{suggestion(name, positions)} "
            f"The inputs are {', '.join(map(repr, positions))}."
        )
    return positions[name] if name in positions else keyed.pop()


def _fitted(value: Array | None, tensor: Tensor, graph: Graph) -> Array:
    wanted = f"{graph.file.name} takes {tensor.name!r} as {tensor.dtype}{list(tensor.shape or ())}"
    if value is None:
        raise StagemapError(f"{wanted}, but inputs= has no value for it. Give one for every input.")
    if shapes_differ(value.shape, tensor.shape):
        raise StagemapError(
            f"{wanted}, but the input has shape {list(value.shape)}. Both stages must accept the same inputs."
        )
    try:
        return value.astype(tensor.dtype, copy=False) if _is_numpy(tensor.dtype) else value
    except (TypeError, ValueError) as error:
        raise StagemapError(
            f"{wanted}, but the input holds {value.dtype}. Give an array of numbers."
        ) from error


def _is_numpy(dtype: str | None) -> bool:
    return dtype is not None and dtype != "str" and dtype in np.sctypeDict and dtype != "bfloat16"


def _random(declared: _Input, random: np.random.Generator, symbols: dict[str, int]) -> Array:
    _, graph, tensor = declared[0]
    shape = _example_shape(declared, symbols)
    if shape is None or tensor.dtype in (None, "str"):
        raise StagemapError(
            f"{graph.file.name} does not say what its input {tensor.name!r} looks like, so none can be "
            "made up. Pass inputs={name: array}."
        )
    is_mask, dtype = "mask" in tensor.name.lower(), tensor.dtype or ""
    if not is_mask and ("float" in dtype or "complex" in dtype):
        return np.asarray(random.uniform(-1, 1, shape), np.float32)
    limit = _table_size(graph, tensor.name) or (128 if dtype in ("uint8", "int8") else 0)
    if limit and not is_mask:
        return np.asarray(random.integers(0, limit, shape))
    # Most other integers are masks. A random mask may hide a whole row, which runtimes treat differently.
    padded = np.ones(shape, np.int64)
    if len(shape) > 1 and shape[-1] > 1:
        padded[..., -1] = 0
    return padded


def _example_shape(declared: _Input, symbols: dict[str, int]) -> list[int] | None:
    """For each axis: a size that either side fixes, else the one it was exported with, else a small one."""
    shapes = [tensor.shape for _, _, tensor in declared if tensor.shape is not None]
    if not shapes:
        return None
    examples = {dim: size for _, graph, _ in declared for dim, size in graph.about.example_sizes.items()}
    sizes = []
    for axis, dims in enumerate(zip(*shapes, strict=False)):
        names = [dim for dim in dims if isinstance(dim, str)]
        known = [dim for dim in dims if isinstance(dim, int)]
        known += [found[name] for found in (symbols, examples) for name in names if name in found]
        is_image = len(shapes[0]) == 4 and axis >= 2
        sizes.append(known[0] if known else 2 if axis == 0 else 64 if is_image else 8)
        symbols.update(dict.fromkeys(names, sizes[-1]))
    return sizes


def _table_size(graph: Graph, name: str) -> int | None:
    """The rows of the smallest table that this input, perhaps reshaped or cast, looks values up in."""
    sizes, pending, seen = [], [name], {name}
    while pending:
        name = pending.pop()
        for node in (graph.nodes[i] for i in graph.readers.get(name, ())):
            if ops.node_category(node) in ("view", "cast") and node.inputs[0] == name:
                pending += [output for output in node.outputs if output not in seen]
                seen.update(node.outputs)
            elif ops.canonical(node.op) in ("embedding", "gather") and node.inputs[0] != name:
                rows = (graph.tensors[node.inputs[0]].shape or (None,))[0]
                on_rows = not (node.attributes.get("axis") or node.attributes.get("dim"))
                sizes.append(rows if isinstance(rows, int) and on_rows else 2)
    return min(sizes, default=None)
