"""The arithmetic of OpenVINO's layers, where their operands are not the usual ones."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from stagemap.ir.meter import Call, Conv, Meter


class OpenVinoMeter(Meter):
    def flops(self, call: Call, kind: str) -> int | None:
        # These hold several products, or have taken in transpositions, and the file does not say which.
        is_opaque = call.node.op in ("Subgraph", "LLMMLP", "QKVProjection")
        if is_opaque or (kind == "attention" and call.node.hints.kernel):
            return None
        return super().flops(call, kind)

    def conv(self, call: Call, *, transposed: bool = False, groups: Any = None) -> Conv | None:
        """A grouped filter has the groups as an axis of its own, in front."""
        data, weight = call.operand(0), call.operand(1)
        if data and weight and len(weight) == len(data) + 1:
            merged = replace(call.inputs[1], shape=(weight[0] * weight[1], *weight[2:]))
            call, groups = call._replace(inputs=(call.inputs[0], merged)), weight[0]
        return super().conv(call, transposed=transposed, groups=groups)

    def depth(self, call: Call) -> int | None:
        """A runtime graph does not say whether an operand is transposed, so K is what both have."""
        left, right, result = call.operand(0), call.operand(1), call.result
        if (
            call.node.op != "MatMul"
            or not (left and right and result)
            or min(map(len, (left, right, result))) < 2
        ):
            return super().depth(call)
        return left[-1] if left[-2] == result[-2] else left[-2]


METER = OpenVinoMeter()
