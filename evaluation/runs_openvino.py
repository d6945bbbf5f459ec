"""How much of OpenVINO's time lands in the right place.

A runtime graph's own record is too incomplete to be the truth, so two other things are.

- Weights: a convolution or a FullyConnected reads a constant that keeps the name of its ONNX initializer,
  or a transposition named after its MatMul. The mapper uses neither name.
- The full answer: with fewer files, each module should get the time that it gets with all of them.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from pathlib import Path

import stagemap
from stagemap.ir.graph import UNATTRIBUTED, Graph

_PRODUCTS = ("Conv", "ConvTranspose", "MatMul", "Gemm")


def builds(cases: Path) -> Iterator[tuple[Path, Path, Path]]:
    """The program, the ONNX file and the runtime graph of each case."""
    for graph in sorted((cases / "openvino").glob("*/*.runtime.xml")):
        home = graph.parent if (graph.parent / "model.pt2").exists() else cases / "export" / graph.parent.name
        onnx = home / graph.name.replace(".runtime.xml", ".onnx")
        if onnx.exists():
            yield home / "model.pt2", onnx, graph


def products_by_weight(source: Graph, runtime: Graph) -> dict[str, str]:
    """For each layer whose weight says so, the ONNX node that it computes."""
    found = {}
    for layer in runtime.nodes:
        if layer.op in ("Convolution", "Deconvolution", "FullyConnected"):
            weight = layer.inputs[1]
            users = [source.nodes[i] for i in source.readers.get(weight, ())]
            named = source.index.get(weight.removesuffix("/transpose_b"))
            users += [source.nodes[named]] if weight.endswith("/transpose_b") and named is not None else []
            if len(users) == 1 and users[0].op in _PRODUCTS:
                found[layer.name] = users[0].name
    return found


def product_scores(onnx: Path, runtime: Path) -> list[tuple[bool, bool]]:
    """For each such layer: whether it has the right product, and whether it has another."""
    ws = stagemap.Workspace([onnx, runtime])
    source, links = ws[0]._graph, ws.mapping().dropna(subset=["source", "target"])
    products = links[[source.nodes[source.index[name]].op in _PRODUCTS for name in links["source"]]]
    linked = {layer: set(group["source"]) for layer, group in products.groupby("target")}
    truth = products_by_weight(source, ws[1]._graph)
    return [(n in linked.get(layer, ()), bool(linked.get(layer, set()) - {n})) for layer, n in truth.items()]


def module_shares(files: list[Path]) -> dict[str, float]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", stagemap.StagemapWarning)
        table = stagemap.Workspace(files).timings()
    return dict(zip(table["module"], table["percent"] / 100, strict=True))


def agreement(full: dict[str, float], fewer: dict[str, float]) -> tuple[float, float]:
    """The share of the time that stays in its module, and the share that goes to another."""
    placed = {module: share for module, share in fewer.items() if module != UNATTRIBUTED}
    right = sum(min(share, full.get(module, 0)) for module, share in placed.items())
    return right, sum(placed.values()) - right


def rows(cases: Path) -> Iterator[tuple[str, str, float, float]]:
    """(files given, what is measured, right, wrong)"""
    every = list(builds(cases))
    scores = [score for _, onnx, runtime in every for score in product_scores(onnx, runtime)]
    right, wrong = (sum(column) / len(scores) for column in zip(*scores, strict=True))
    yield "ONNX, OpenVINO runtime graph", f"links of {len(scores)} products, by their weights", right, wrong

    shares = [agreement(module_shares([*files]), module_shares([files[0], files[2]])) for files in every]
    right, wrong = (sum(column) / len(shares) for column in zip(*shares, strict=True))
    yield ".pt2, OpenVINO runtime graph", "time by module, against the answer with ONNX", right, wrong
