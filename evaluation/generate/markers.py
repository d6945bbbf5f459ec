"""Truth from markers: a tool runs again with a unique text in each node, which shows where the node went.

It hooks private functions of onnxscript and onnx-ir, so it needs the versions in scripts/constraints.txt.
"""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import onnx
from onnx_ir.passes.common import common_subexpression_elimination as cse
from onnxruntime import quantization
from onnxscript.optimizer import _constant_folding
from onnxscript.rewriter import _rewrite_rule

from evaluation.case import Pair
from evaluation.generate import exporting, values
from evaluation.generate.running import Feed


def _structure(exported: Any) -> list[Any]:
    return [
        (node.name, node.op_type, [x and x.name for x in node.inputs], [x.name for x in node.outputs])
        for node in exported.model.graph
    ]


def through_export(
    program: Any, export: Callable[[], Any], raw: Any, optimised: Any
) -> tuple[set[Pair], set[Pair]]:
    """The pairs from the program to the raw export, and from that to the optimised one. Marks `program`."""
    for name, node in values.calls(program):
        node.meta["stack_trace"] = f"{node.meta.get('stack_trace') or ''}\n<<{name}>>"
    marked = export()
    assert _structure(marked) == _structure(raw), "the markers changed the export"
    lowered = set()
    for node in marked.model.graph:
        trace = node.metadata_props.get("pkg.torch.onnx.stack_trace", "")
        lowered |= {(name, node.name) for name in re.findall(r"<<(.*?)>>", trace)}
        node.metadata_props["origin"] = node.name
    _optimise_keeping_origins(marked)
    assert _structure(marked) == _structure(optimised), "the markers changed the optimiser's result"
    origins = {node.name: node.metadata_props.get("origin", "").split() for node in marked.model.graph}
    return lowered, {(origin, name) for name in origins for origin in origins[name]}


def _optimise_keeping_origins(exported: Any) -> None:
    """The optimiser replaces nodes in three places: rewrite rules, folding and merging duplicates."""
    replace_node = _constant_folding.FoldConstantsPass.replace_node
    remove_duplicate = cse._remove_node_and_replace_values

    def inherit(old: Any, new: Any) -> None:
        origins = (node.metadata_props.get("origin", "") for node in (new, old))
        new.metadata_props["origin"] = " ".join(origins).strip()

    def fold(self: Any, node: Any, replacement: Any, root: Any) -> None:
        for new in replacement.new_nodes:
            inherit(node, new)
        replace_node(self, node, replacement, root)

    def merge(graph: Any, remove_node: Any, remove_values: Any, new_values: Any) -> None:
        inherit(remove_node, new_values[0].producer())
        remove_duplicate(graph, remove_node, remove_values, new_values)

    with (
        mock.patch.dict(_rewrite_rule._default_metadata_merger.mergers, origin="{} {}".format),
        mock.patch.object(_constant_folding.FoldConstantsPass, "replace_node", fold),
        mock.patch.object(cse, "_remove_node_and_replace_values", merge),
    ):
        exported.optimize()


def through_quantization(source: Path, target: Path, feed: Feed) -> set[Pair]:
    """Write `target` with `quantize_static`. Of a text model, only the products are quantised."""
    operators = None if len(feed) == 1 else ["MatMul", "Gemm"]
    with tempfile.TemporaryDirectory() as scratch:
        marked, before, after = onnx.load(source), Path(scratch, "before.onnx"), Path(scratch, "after.onnx")
        for node in marked.graph.node:
            node.doc_string = f"<<{node.name}>>"
        onnx.save(marked, before)
        for paths in ((source, target), (before, after)):
            quantization.quantize_static(*paths, exporting.Calibration(feed), op_types_to_quantize=operators)
        assert values.onnx_nodes(after) == values.onnx_nodes(target), (
            "the markers changed the quantiser's result"
        )
        nodes = onnx.load(after).graph.node
    return {(node.doc_string[2:-2], node.name) for node in nodes if node.doc_string.startswith("<<")}
