"""stagemap's shape inference beside the package onnx-shape-inference, on the committed ONNX files.

    pip install onnx-shape-inference
    python -m benchmarks.shape_inference

Each file loses the shapes that it declares inside its graph. A result counts if all its sizes are known, as
numbers or in terms of the inputs' symbols. stagemap's time is that of reading the whole model.
"""

from __future__ import annotations

import logging
import time
import warnings
from collections import Counter
from importlib import import_module
from typing import Any

import onnx

import stagemap
from evaluation import archives
from stagemap.ir.graph import Shape


def ours(model: Any) -> dict[str, Shape | None]:
    return {name: tensor.shape for name, tensor in stagemap.load(model)._graph.tensors.items()}


def theirs(model: Any) -> dict[str, Shape | None]:
    graph = import_module("onnx_ir").serde.deserialize_model(model)
    import_module("onnx_shape_inference").infer_symbolic_shapes(graph, warn_on_missing=False)
    return {
        value.name: None if value.shape is None else tuple(map(_size, value.shape))
        for node in graph.graph
        for value in node.outputs
    }


def _size(dim: Any) -> int | str | None:
    """The package invents a symbol, `_d0`, for a size that it does not know."""
    return dim if isinstance(dim, int) else None if str(dim.value).startswith(("_d", "None")) else dim.value


def main() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    import_module("onnx_shape_inference")
    paths = [p for part in ("export", "large") for p in sorted((archives.unpacked() / part).rglob("*.onnx"))]
    known, seconds, results, clashes = Counter[str](), {"ours": 0.0, "theirs": 0.0}, 0, 0
    for path in paths:
        model = onnx.load(path, load_external_data=False)
        del model.graph.value_info[:]
        names = [
            name for node in model.graph.node if node.op_type != "Constant" for name in node.output if name
        ]
        found = []
        for infer in (ours, theirs):
            start = time.process_time()
            shapes = infer(model)
            seconds[infer.__name__] += time.process_time() - start
            found.append({n: shape for n in names if (shape := shapes[n]) is not None and None not in shape})
            known[infer.__name__] += len(found[-1])
        both = [(found[0][name], found[1][name]) for name in found[0].keys() & found[1].keys()]
        clashes += sum(a != b and all(isinstance(size, int) for size in (*a, *b)) for a, b in both)
        results += len(names)
    print(f"{len(paths)} files, {results:,} results, {clashes} on whose numbers the two disagree")
    for name, time_s in seconds.items():
        print(f"{name:>6}: {known[name] / results:.1%} known, {time_s:.1f} s of CPU")


if __name__ == "__main__":
    main()
