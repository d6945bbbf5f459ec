"""The arithmetic of ONNX's operators, where their shapes alone do not tell it.

The com.microsoft operators are here too, since a model may hold them before any runtime has seen it.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import Any

from stagemap.ir import work
from stagemap.ir.graph import Graph, Node, Tensor
from stagemap.ir.meter import Amount, Call, Conv, Loop, Meter

# How many keys each query meets is in these operators' data.
_RAGGED = ("Packed", "Paged", "Sparse", "Longformer", "Linear")


class OnnxMeter(Meter):
    def conv(self, call: Call, *, transposed: bool = False, groups: Any = None) -> Conv | None:
        return super().conv(call, groups=call.node.attributes.get("group"))

    def product(self, call: Call) -> int | None:
        # A product with packed weights states their shape.
        left, width = call.operand(0), call.node.attributes.get("N")
        return prod(left) * width if left and isinstance(width, int) and width > 0 else super().product(call)

    def depth(self, call: Call) -> int | None:
        left, attributes = call.operand(0), call.node.attributes
        if not left or len(left) < 2 or not attributes.get("transA"):
            return super().depth(call)
        return left[0] if attributes.get("transBatchA") else left[-2]

    def attention(self, call: Call) -> int | None:
        query, result = call.operand(0), call.result
        if not query or len(query) < 3 or any(word in call.node.op for word in _RAGGED):
            return None
        second = call.inputs[1].shape if len(call.inputs) > 1 else None
        queries, projection, rest = prod(query), 0, call.inputs[1:]
        fresh: int | None = query[1]  # the number of keys that this call adds
        if second and len(second) == 2:  # the weight of a merged Q, K and V projection
            weight = call.operand(1)
            if not weight:
                return None
            projection = prod(query) * weight[1]
            queries = prod(query[:-1]) * weight[1] // 3
        elif len(query) == 5:  # Q, K and V in one tensor
            queries //= 3
        elif call.node.op == "GroupQueryAttention" and (not second or len(second) != 3):  # likewise
            if not result:
                return None
            queries = prod(result)
        else:
            key = call.operand(1)
            fresh = (key[1] if len(key) == 5 else key[-2]) if key and len(key) > 2 else None
            rest = call.inputs[2 if key and len(key) == 5 else 3 :]
        keys = None if fresh is None else _keys(call, rest, fresh)
        if keys is None:
            return None
        window = call.node.attributes.get("local_window_size")
        keys = min(keys, window) if isinstance(window, int) and window > 0 else keys
        return projection + (queries + (prod(result) if result else queries)) * keys

    def recurrent(self, call: Call) -> int | None:
        """Each position meets W and R once, and these hold both directions."""
        data, weight, recurrence = map(call.operand, range(3))
        if not data or not weight or not recurrence:
            return None
        return prod(data[:-1]) * (prod(weight) + prod(recurrence))

    def other_weights(self, call: Call) -> list[Amount]:
        if call.node.input_views is None:  # a model lists every input, but a profile no packed weight
            return []
        packed = call.node.op.startswith(("MatMulNBits", "MatMulBnb4"))  # a few bits each
        return self.unlisted_matrix(call, None if packed else work.bits(call.node.precision))

    def loop(self, graph: Graph, owner: Node) -> Loop:
        if owner.op == "Scan":
            return _scan(graph, owner)
        if owner.op == "Loop":
            return Loop(_counted_trips(graph, owner))
        return Loop(None if owner.op == "SequenceMap" else 1)


def _keys(call: Call, rest: Sequence[Tensor], fresh: int) -> int | None:
    """The fresh keys and the cached ones. Omitted inputs leave no gap, so the cache goes by its shape."""
    caches = [t for t in rest if len(t.shape or ()) == 5]  # keys and values stacked
    caches += [
        a for a, b in pairwise(rest) if a.shape and len(a.shape) == 4 and a.shape[:3] == (b.shape or ())[:3]
    ]
    present = call.sizes(call.outputs[1]) if len(call.outputs) > 1 else None
    present = present if present and len(present) > 3 else None
    if not caches:
        unseen = len(call.outputs) > 1 and any(t.shape is None for t in rest)
        return present[-2] if present else None if unseen else fresh
    past = call.sizes(caches[-1])
    if past is None:
        return None
    in_place = call.node.attributes.get("past_present_share_buffer") or (present and present[-2] == past[-2])
    return past[-2] + fresh if call.guess or not in_place else None  # a buffer's size is not its content's


def _scan(graph: Graph, owner: Node) -> Loop:
    scanned, operands = owner.attributes.get("num_scan_inputs"), owner.inputs[: -len(owner.outputs) or None]
    if not isinstance(scanned, int) or not 0 < scanned <= len(operands):
        return Loop(None)
    axes = owner.attributes.get("scan_input_axes") or [0] * scanned
    if not isinstance(axes, list) or not all(isinstance(axis, int) for axis in axes):
        return Loop(None)
    sliced = dict(zip(operands[-scanned:], axes, strict=False))
    shape = graph.tensors[operands[-scanned]].shape or ()
    trips = shape[axes[0]] if -len(shape) <= axes[0] < len(shape) else None
    return Loop(trips if isinstance(trips, int) else None, sliced)


def _counted_trips(graph: Graph, owner: Node) -> int | None:
    """The trip count, if it is a constant and the body only hands the condition on."""
    if len(owner.inputs) < len(owner.outputs) + 2:
        return None
    limit = graph.tensors[owner.inputs[0]]
    condition: Tensor = graph.tensors[owner.inputs[-len(owner.outputs) - 1]]
    for _ in range(4):
        writers = graph.writers.get(condition.name)
        if not writers or graph.nodes[writers[0]].op not in ("Identity", "Cast"):
            break
        condition = graph.tensors[next(iter(graph.nodes[writers[0]].inputs), condition.name)]
    omitted = condition.role == "activation" and condition.name not in graph.writers
    endless = omitted or (condition.value and all(condition.value))
    return max(int(limit.value[0]), 0) if endless and limit.dtype == "int64" and limit.value else None


METER = OnnxMeter()
