"""How many links of eager traces and of Inductor's builds are right.

- Eager: one trace has each node in a range of its name. Without those ranges, order must find them again.
- Inductor: `truth.json` gives the nodes that each call computes. It is model-labelled, from the operands
  of the calls in the generated code. Views and no-ops do not count, since no kernel works for them.
"""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import stagemap

Links = set[tuple[str, int]]  # a node of the program, and the position of a step

# What is given beside the .pt2, and for each case its files and the build whose truth applies.
INDUCTOR = {
    "torch.compile's log and trace": [
        (f"{model}/compile", f"{model}/compile") for model in ("convnet", "encoder", "decoder", "broken")
    ],
    "a frozen build's log and trace": [
        ("convnet/frozen", "convnet/frozen"),
        ("encoder/frozen", "encoder/frozen"),
    ],
    "a max-autotune build's log and trace": [("stack/tuned", "stack/tuned")],
    "AOTInductor's package": [
        ("convnet/aoti-frozen/package.pt2", "convnet/frozen"),
        ("encoder/aoti/package.pt2", "encoder/compile"),
    ],
    "TORCH_COMPILE_DEBUG's folder": [("encoder/debug", "encoder/compile")],
    "a log without provenance": [
        ("convnet/default", "convnet/compile"),
        ("encoder/default", "encoder/compile"),
    ],
    "a compiled model's trace alone": [
        (f"{build}/trace.json", build)
        for build in (
            "convnet/compile",
            "convnet/frozen",
            "encoder/compile",
            "decoder/compile",
            "broken/compile",
        )
    ],
}


def links(program: Path, source: Any, *, views: bool) -> Links:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", stagemap.StagemapWarning)
        ws = stagemap.Workspace([program, source])
        rows = ws.mapping().dropna(subset=["source", "target"])
    position = {name: n for n, name in enumerate(ws[1].nodes["node"])}
    nodes = ws[0].nodes
    counted = set(nodes["node"][views | (nodes["category"] != "view") | (nodes["op"] == "contiguous")])
    return {
        (node, position[step])
        for node, step in zip(rows["source"], rows["target"], strict=True)
        if node in counted
    }


def eager_case(folder: Path) -> tuple[Links, Links]:
    """The links found, and the true ones."""
    trace = json.loads((folder / "eager" / "nodes.json").read_text(encoding="utf-8"))
    true = links(folder / "model.pt2", trace, views=True)
    trace["traceEvents"] = [event for event in trace["traceEvents"] if not event["name"].startswith("node:")]
    return links(folder / "model.pt2", trace, views=True), true


def inductor_case(home: Path, files: str, build: str) -> tuple[Links, Links]:
    truth = json.loads((home / "truth.json").read_text(encoding="utf-8"))[build]
    true = {(node, n) for n, nodes in enumerate(truth) for node in nodes.split()}
    return links(home / files.partition("/")[0] / "model.pt2", home / files, views=False), true


def pooled(cases: Sequence[tuple[Links, Links]]) -> tuple[float, float]:
    """The share of the true links that are found, and the share of those found that are false."""
    right = sum(len(found & true) for found, true in cases)
    return right / sum(len(true) for _, true in cases), 1 - right / sum(len(found) for found, _ in cases)


def rows(cases: Path) -> Iterator[tuple[str, str, float, float]]:
    home = cases / "pytorch"
    eager = [eager_case(trace.parents[1]) for trace in sorted(home.glob("*/eager/nodes.json"))]
    yield ".pt2 and an eager trace", "links", *pooled(eager)
    for given, builds in INDUCTOR.items():
        yield f".pt2 and {given}", "links", *pooled([inductor_case(home, *build) for build in builds])
