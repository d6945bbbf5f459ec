"""What ONNX Runtime's own tools make of a transformer, with the truth.

Quantisation changes every value a little, so equal values cannot be the anchors. These tools mostly keep the
name of a tensor that survives, so an anchor is a tensor of one name and shape whose values still correlate,
or else one of equal values.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model

from evaluation.case import Pair
from evaluation.generate import running
from evaluation.generate.values import Run, same

MIN_CORRELATION = 0.8


def write(model: Path, heads: int, width: int) -> list[Path]:
    dynamic, optimised, nbits, fused = (
        model.with_stem(f"{model.stem}-{kind}") for kind in ("dynamic", "dynamic-ort", "nbits", "fused")
    )
    quantize_dynamic(model, dynamic, op_types_to_quantize=["MatMul", "Gather"], weight_type=QuantType.QInt8)
    running.optimise(dynamic, optimised)
    quantizer = MatMulNBitsQuantizer(onnx.load(model), block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file(str(nbits))
    optimize_model(str(model), "bert", heads, width, opt_level=0).save_model_to_file(str(fused))
    return [dynamic, optimised, nbits, fused]


def _main_stream(run: Run) -> set[str]:
    """The tensors that depend on the first input. A mask is rebuilt freely, so it has no truth."""
    reached = set(run.inputs[:1])
    for node in run.nodes:
        if run.roles[node.name] in ("data", "noop") and not reached.isdisjoint(node.inputs):
            # A fused embedding passes the mask on as its second output.
            reached.update(node.outputs[:1] if node.op == "EmbedLayerNormalization" else node.outputs)
    return reached


def _group(run: Run, stream: set[str], anchor: str, anchors: set[str]) -> tuple[set[str], set[str]]:
    """The nodes between an anchor and the anchors before it, and those anchors."""
    writer = {name: node for node in run.nodes for name in node.outputs}
    waiting, seen, members, start = [anchor], set[str](), set(), set()
    while waiting:
        node = writer[waiting.pop()]
        # Whom a quantiser of an activation belongs to is a matter of convention.
        if run.roles[node.name] == "data" and node.op != "DynamicQuantizeLinear":
            members.add(node.name)
        read = stream.intersection(node.inputs)
        start |= read & anchors
        waiting += read - anchors - seen
        seen |= read
    return members, start


def _anchors(a: Run, b: Run, left: set[str], right: set[str]) -> dict[str, str]:
    """The name in `a` of each tensor of `b` that is an anchor."""
    anchors, ours = {}, left & set(a.values)
    for name in right & set(b.values):
        if name in ours:
            x, y = a.values[name][0], b.values[name][0]
            if x.shape == y.shape and np.corrcoef(x.ravel(), y.ravel())[0, 1] > MIN_CORRELATION:
                anchors[name] = name
        elif len(equal := [x for x in ours - right if same(a.values[x], b.values[name])]) == 1:
            anchors[name] = equal[0]
    return anchors


def match_tensors(a: Run, b: Run) -> set[Pair]:
    left, right = _main_stream(a), _main_stream(b)
    anchors, pairs = _anchors(a, b, left, right), set()
    for name in anchors.keys() - set(b.inputs):
        ours, our_start = _group(a, left, anchors[name], set(anchors.values()))
        theirs, their_start = _group(b, right, name, set(anchors))
        small = min(len(ours), len(theirs)) == 1 or max(len(ours), len(theirs)) <= 4
        if small and our_start == {anchors[each] for each in their_start}:
            pairs |= {(x, y) for x in ours for y in theirs}
    return pairs
