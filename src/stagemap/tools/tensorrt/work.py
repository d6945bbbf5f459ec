"""The arithmetic of an engine's layers, from their parameters."""

from __future__ import annotations

from math import prod
from typing import Any

from stagemap.ir import work
from stagemap.ir.graph import Node
from stagemap.ir.meter import Amount, Call, Conv, Meter, Sizes, is_transposed
from stagemap.tools.tensorrt import tensors


class EngineMeter(Meter):
    def conv(self, call: Call, *, transposed: bool = False, groups: Any = None) -> Conv | None:
        node, data, result = call.node, call.operand(0), call.result
        kernel, maps = _ints(_parameter(node, "Kernel")), _parameter(node, "OutMaps")
        groups = _parameter(node, "Groups")
        if not (kernel and isinstance(maps, int) and maps > 0 and data and len(data) > len(kernel)):
            return super().conv(call, groups=groups)
        if not result or 0 in data:
            return None
        groups = groups if isinstance(groups, int) and groups > 0 else 1
        channels = data[-len(kernel) - 1]
        if is_transposed(node):
            positions = prod(data) // channels
        elif stride := _ints(node.attributes.get("ConvStride")):  # fused with a pool, which shrank the output
            positions = prod(data) // channels // prod(stride)
        else:
            positions = prod(result) // maps
        return Conv(channels, maps, groups, positions * prod(kernel) * channels * maps // groups)

    def product(self, call: Call) -> int | None:
        if "OutMaps" in call.node.attributes and (conv := self.conv(call)):  # run as a 1x1 convolution
            return conv.multiply_adds
        return super().product(call)

    def depth(self, call: Call) -> int | None:
        # A kernel may list its scales or the term that it adds before its operands.
        operands = [t for t in call.inputs if t.dtype == call.node.precision] or call.inputs
        left, result = call.sizes(operands[0]) if operands else None, call.result
        if not left or result is None:
            return None
        if len(left) < 2 or len(result) < 2:
            return left[-1]
        # It may also list only the right-hand operand, or list the left one transposed.
        turned = left[-2] != result[-2] and left[-1] in result[-2:]
        return left[-2] if turned else left[-1]

    def attention(self, call: Call) -> int | None:
        """The kernel lists Q, K, V and a mask in any order, and K perhaps transposed."""
        result = call.result
        operands = [call.sizes(t) for t in call.inputs if t.role != "weight" and t.dtype != "bool"]
        if not result or len(result) < 2 or None in operands:
            return None
        head = result[-1]
        lengths = [
            sizes[-2] if sizes[-1] == head else sizes[-1]
            for sizes in operands
            if sizes and len(sizes) > 1 and head in sizes[-2:]
        ]
        if len(lengths) < 3:
            return None
        return 2 * prod(result) * max(lengths, key=lengths.count)  # K and V have the same

    def other_weights(self, call: Call) -> list[Amount]:
        listed = [_parameter(call.node, key) for key in ("Weights", "Bias")]
        if not any(listed):
            return self.unlisted_matrix(call, work.bits(call.node.precision))
        return [
            (entry["Count"], work.bits(tensors.dtype_of(str(entry.get("Type")))))
            for entry in listed
            if isinstance(entry, dict) and isinstance(entry.get("Count"), int) and entry["Count"]
        ]


def _parameter(node: Node, key: str) -> Any:
    return node.attributes.get(key, node.attributes.get(f"Conv{key}"))


def _ints(value: Any) -> Sizes:
    sound = isinstance(value, list | tuple) and all(isinstance(item, int) and item > 0 for item in value)
    return tuple(value) if sound else ()


METER = EngineMeter()
