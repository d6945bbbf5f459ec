"""The arithmetic of PyTorch's operators, where their shapes alone do not tell it."""

from __future__ import annotations

from math import prod
from typing import Any

from stagemap.ir import ops
from stagemap.ir.graph import Graph, Node
from stagemap.ir.meter import Call, Conv, Loop, Meter


class PyTorchMeter(Meter):
    def conv(self, call: Call, *, transposed: bool = False, groups: Any = None) -> Conv | None:
        attributes = call.node.attributes
        transposed = attributes.get("transposed") is True
        return super().conv(call, transposed=transposed, groups=attributes.get("groups"))

    def depth(self, call: Call) -> int | None:
        op = ops.canonical(call.node.op)
        left = call.operand(1 if op == "addbmm" else 0)
        if not left or op not in ("addbmm", "tensordot"):
            return super().depth(call)
        if op == "addbmm":  # it sums over the batch too
            return left[0] * left[-1]
        axes = call.node.attributes.get("dims_self")
        sound = isinstance(axes, list) and all(type(a) is int and -len(left) <= a < len(left) for a in axes)
        return prod(left[axis] for axis in axes or ()) if sound else None

    def recurrent(self, call: Call) -> int | None:
        """Each position meets each matrix once. They follow the input and the initial states."""
        data = call.operand(0)
        states = 2 if "lstm" in call.node.op else 1
        parameters = [call.sizes(tensor) for tensor in call.inputs[1 + states :]]
        matrices = [prod(sizes) for sizes in parameters if sizes and len(sizes) == 2]
        if not data or not matrices or None in parameters:
            return None
        return prod(data[:-1]) * sum(matrices)

    def loop(self, graph: Graph, owner: Node) -> Loop:
        """`map` and `scan` slice some operands along axis 0, and stack what the body returns."""
        count = len(owner.outputs)
        if owner.op not in ("map_impl", "scan") or not 0 < count < len(owner.inputs):
            return super().loop(graph, owner)
        operands, returned = owner.inputs[:-count], owner.inputs[-count:]
        # The first operands of a scan are its carried values, whose results are not stacked.
        carried = sum(
            graph.tensors[inner].shape == graph.tensors[outer].shape
            for inner, outer in zip(returned, owner.outputs, strict=True)
        )
        shape = graph.tensors[operands[carried]].shape if carried < len(operands) else None
        if not shape or not isinstance(shape[0], int):
            return Loop(None)
        sliced: dict[str, int] = {}
        for name in operands[carried:]:  # values that the body captures come after the sliced ones
            tensor = graph.tensors[name]
            if sliced and (tensor.role == "weight" or (tensor.shape or ())[:1] != shape[:1]):
                break
            sliced[name] = 0
        return Loop(shape[0], sliced)


METER = PyTorchMeter()
