"""A graph as alignment sees it: the nodes that compute on data, joined across those that only move it."""

from __future__ import annotations

from enum import IntEnum
from functools import cached_property

from stagemap.ir import ops
from stagemap.ir.graph import Graph, Node, Tensor, element_count
from stagemap.ir.order import canonical_order
from stagemap.mapping.steps import Primitives, Steps, as_padding, describe

Sizes = tuple[int | None, ...]  # a shape whose symbols are forgotten: other stages call them otherwise

CONSTANT, SHAPE, DATA = 0, 1, 2  # what a value depends on: nothing, the inputs' shapes, or their values
_NEUTRAL = {"mul": 1, "div": 1, "pow": 1, "add": 0, "sub": 0}
_NO_STEPS = Steps((), (), ())
_LOOKS_AT_FIRST_INPUT = frozenset({"castlike", "typeas", "expandas", "viewas", "reshapeas"})


class Part(IntEnum):
    """The part that a node plays. Parts from VIEW to ADDED are bypassed when computing nodes are joined."""

    COMPUTE = 0
    PORT = 1  # a graph input or output
    VIEW = 2
    QUANTIZE = 3
    NOOP = 4
    ADDED = 5  # its file says that it does none of the model's work
    ASIDE = 6  # constants, shape arithmetic and checks


class Flow:
    """Lists indexed by node. The graph's inputs, then its outputs, follow its nodes as ports."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.nodes = graph, graph.nodes
        self.count = len(graph.nodes)
        self.compiled = any(node.hints.kernel for node in graph.nodes)
        self.input_ports = range(self.count, self.count + len(graph.inputs))
        self.output_ports = range(self.input_ports.stop, self.input_ports.stop + len(graph.outputs))
        size = self.output_ports.stop

        self.part = [Part.PORT] * size
        self.level = [DATA] * size
        self.steps = [_NO_STEPS] * size
        self.shape: list[Sizes | None] = [None] * size  # of the first output
        self.feeds: list[list[tuple[int, str]]] = [[] for _ in range(size)]  # data: (producer, tensor)
        self.consumers: list[list[int]] = [[] for _ in range(size)]  # of data
        self.weights: list[list[Tensor]] = [[] for _ in range(size)]  # found through constant nodes

        # An order that shuffling the file does not change. Every tie is broken by it.
        self.order = [*self.input_ports, *canonical_order(graph), *self.output_ports]
        self.rank = [0] * size
        for position, i in enumerate(self.order):
            self.rank[i] = position
        self._describe()
        self._join()

    def is_kernel(self, i: int) -> bool:
        return i < self.count and self.nodes[i].hints.kernel

    def bypassed(self, i: int) -> bool:
        return Part.VIEW <= self.part[i] <= Part.ADDED

    def category(self, i: int) -> str:
        return ops.category(self.nodes[i].operators) if i < self.count else ""

    def input_shape(self, i: int) -> Sizes | None:
        """Of the first data input."""
        if i >= self.count:
            return self.shape[i]
        if not self.feeds[i]:
            return None
        node = self.nodes[i]
        name = self.feeds[i][0][1]
        return sizes(next((t for t in self.graph.inputs_of(node) if t.name == name), None))

    def operands(self, i: int) -> list[int]:
        """The nodes upstream, less those of a residual that a fused convolution adds afterwards."""
        feeds = self.feeds[i]
        if len(feeds) < 2 or self.category(i) != "conv" or self.nodes[i].hints.invented_tensors:
            return self.up[i]
        producers = [producer for producer, tensor in feeds if tensor == feeds[0][1]]
        return [n for p in producers for n in (self.up[p] if self.bypassed(p) else (p,))]

    def weight_count(self, i: int) -> int | None:
        """The number of elements in a convolution's or a product's weight."""
        if self.category(i) == "attention":
            return None  # its constant operand is a mask
        listed = self.nodes[i].attributes.get("Weights")
        if isinstance(listed, dict) and isinstance(listed.get("Count"), int):
            return listed["Count"] or None
        counts = [element_count(t.shape) or 0 for t in self.weights[i] if len(t.shape or ()) > 1]
        return max(counts, default=0) or None

    def numbers(self, i: int) -> set[float]:
        """The node's scalar arguments, whether its dialect keeps them in attributes or in constants."""
        found: set[float] = {x for tensor in self.weights[i] for x in tensor.value or ()}
        for value in self.nodes[i].attributes.values():
            found.update(
                x for x in (value if isinstance(value, list) else [value]) if type(x) in (int, float)
            )
        return {float(f"{x:.4g}") for x in found}

    @cached_property
    def twins(self) -> dict[int, list[int]]:
        """For a node that repeats another's computation: all the nodes that do it."""
        values: dict[str, object] = {}
        seen: dict[object, list[list[int]]] = {}
        for i in self.order:
            if i >= self.count or not (node := self.nodes[i]).outputs or node.hints.kernel:
                continue
            known = (self.graph.tensors[name] for name in node.inputs)
            inputs = tuple(values.get(t.name) or (t.value and (t.value, t.shape)) or t.name for t in known)
            if self.part[i] is Part.NOOP and inputs and len(node.outputs) == 1:
                values[node.outputs[0]] = inputs[0]
                continue
            if not inputs and self.graph.tensors[node.outputs[0]].role == "weight":
                continue
            classes = seen.setdefault((node.op, inputs, len(node.outputs)), [])
            same = next((c for c in classes[:8] if self.nodes[c[0]].attributes == node.attributes), None)
            if same is None:
                classes.append([i])
            else:
                same.append(i)
                values.update(zip(node.outputs, self.nodes[same[0]].outputs, strict=True))
        return {i: same for classes in seen.values() for same in classes if len(same) > 1 for i in same}

    def _describe(self) -> None:
        graph, tensors = self.graph, self.graph.tensors
        made_by = {name: [port] for port, name in zip(self.input_ports, graph.inputs, strict=True)}
        for port, name in zip(self.input_ports, graph.inputs, strict=True):
            self.shape[port] = sizes(tensors.get(name))
        for i in self.order[len(self.input_ports) : len(self.order) - len(self.output_ports)]:
            node = self.nodes[i]
            level = self._read_inputs(i, node, made_by)
            outputs = graph.outputs_of(node)
            self.shape[i] = sizes(outputs[0]) if outputs else None
            self._assign_part(i, node, level)
            if self.steps[i].computes == ("wrapper",) and len(node.inputs) >= len(node.outputs):
                # Its results are those of its body, so data flows past it.
                self.part[i], self.feeds[i] = Part.ASIDE, []
                results = node.inputs[len(node.inputs) - len(node.outputs) :]
                made_by.update((o, made_by.get(r, [])) for o, r in zip(node.outputs, results, strict=True))
                continue
            for name in node.outputs:
                made_by[name] = [*made_by.get(name, ()), i]
        for port, name in zip(self.output_ports, graph.outputs, strict=True):
            self.feeds[port] = [(p, name) for p in made_by.get(name, ()) if self.level[p] == DATA]
            self.shape[port] = sizes(tensors.get(name))

    def _read_inputs(self, i: int, node: Node, made_by: dict[str, list[int]]) -> int:
        """Sort a node's inputs into data and weights, and return what its result depends on."""
        level, feeds, weights = CONSTANT, self.feeds[i], self.weights[i]
        names = node.inputs[:1] if ops.canonical(node.op) in _LOOKS_AT_FIRST_INPUT else node.inputs
        for name in names:
            producers = made_by.get(name)
            tensor = self.graph.tensors[name]
            if not producers:
                if tensor.role == "weight":
                    weights.append(tensor)
                else:
                    level = DATA
                continue
            for producer in producers:
                depends = self.level[producer]
                level = max(level, depends)
                if depends == DATA:
                    feeds.append((producer, name))
                elif depends == CONSTANT:
                    # A transposed or quantised weight is still that weight.
                    behind = self.weights[producer] if not self.steps[producer].computes else ()
                    weights.append(behind[0] if behind and tensor.value is None else tensor)
        return level

    def _assign_part(self, i: int, node: Node, level: int) -> None:
        category, kernel = ops.category(node.operators), node.hints.kernel
        narrow = (
            sum(is_quantized(t) for t in self.graph.inputs_of(node) if t.role != "weight") if kernel else 0
        )
        steps = self.steps[i] = describe(node.operators, kernel, narrow)
        if kernel and steps.computes == ("concat",) and self._prepares_operand(i, node):
            steps = self.steps[i] = as_padding(node.operators, narrow) or steps
        if ops.canonical(node.op) == "copy" and len(node.inputs) > 1 and not kernel:
            steps = self.steps[i] = describe(("scatter",))  # an assignment to part of a tensor
        if category == "shape":
            level = min(level, SHAPE)
        elif category == "constant" and (kernel or not node.inputs):
            level = CONSTANT
        elif kernel or not node.inputs:
            level = DATA
        self.level[i] = level
        if level != DATA or category == "bookkeeping" or node.hints.inserted == "bookkeeping":
            self.part[i], self.level[i], self.feeds[i] = Part.ASIDE, min(level, SHAPE), []
        elif node.hints.inserted:
            self.part[i] = Part.ADDED
        elif not kernel and (self._changes_nothing(node, steps) or self._is_neutral(i, node)):
            self.part[i] = Part.NOOP
        elif steps.computes:
            self.part[i] = Part.COMPUTE
            if not kernel:
                self._refine(i, node, steps.computes)
        else:
            self.part[i] = Part.QUANTIZE if ops.QUANTIZING.intersection(steps.after) else Part.VIEW

    def _prepares_operand(self, i: int, node: Node) -> bool:
        """Whether a kernel takes one tensor, and only convolutions and products read its result."""
        readers = [self.nodes[r] for name in node.outputs for r in self.graph.readers.get(name, ())]
        heavy = [ops.category(reader.operators) in ops.HEAVY for reader in readers]
        return len(self.feeds[i]) == 1 and bool(heavy) and all(heavy)

    def _changes_nothing(self, node: Node, steps: Steps) -> bool:
        if steps.computes:
            idle = steps.computes == ("pad",) or (
                steps[:3] == (("concat",), (), ()) and len(node.inputs) == 1
            )
            return idle and self._keeps_shape(node)
        if steps.after == ("identity",):
            return True
        if len(node.outputs) != 1 or len(steps.after) != 1:
            return False
        if steps.after == ("cast",):
            before, after = (self.graph.tensors[names[0]].dtype for names in (node.inputs, node.outputs))
            return before is not None and before == after
        if steps.after == ("transpose",):
            order = node.attributes.get("perm", node.attributes.get("dims"))
            return isinstance(order, list) and order == list(range(len(order)))
        return steps.after[0] in ("reshape", "expand", "slice") and self._keeps_shape(node)

    def _is_neutral(self, i: int, node: Node) -> bool:
        """Multiplying by one, or adding zero."""
        neutral = _NEUTRAL.get(ops.canonical(node.op))
        if neutral is None or len(self.feeds[i]) != 1 or self.feeds[i][0][1] != node.inputs[0]:
            return False
        scalars = all(tensor.value and len(tensor.value) == 1 for tensor in self.weights[i])
        return scalars and len(node.inputs) == 1 + len(self.weights[i]) and self.numbers(i) == {neutral}

    def _keeps_shape(self, node: Node) -> bool:
        if not node.outputs:
            return False
        before, after = (self.graph.tensors[names[0]].shape for names in (node.inputs, node.outputs))
        return before is not None and before == after and None not in before

    def _refine(self, i: int, node: Node, computes: Primitives) -> None:
        """Tell apart, by their operands, the operators that share a name."""
        feeds, weights = self.feeds[i], self.weights[i]
        if computes == ("gather",) and feeds and feeds[0][1] == node.inputs[0]:
            if len(weights) == 1 and element_count(weights[0].shape) == 1:
                self.part[i], self.steps[i] = Part.VIEW, Steps((), (), ("slice",))
        elif ops.canonical(node.op) == "roll" and isinstance(shifts := node.attributes.get("shifts"), list):
            self.steps[i] = self.steps[i]._replace(computes=computes * max(len(shifts), 1))
        elif computes == ("add",) and len(feeds) == 1 and len(weights) == 1:
            producer = feeds[0][0]
            while (
                self.bypassed(producer) and self.feeds[producer] and "slice" not in self.steps[producer].after
            ):
                producer = self.feeds[producer][0][0]
            varying = [size for size in weights[0].shape or () if size != 1]
            if len(varying) == 1 and self.steps[producer].computes in (("conv",), ("matmul",)):
                self.steps[i] = Steps(("bias",), (), ())
        elif computes[:1] != ("bias",) and ops.HEAVY.intersection(computes) and "exp" not in computes:
            vectors = [t for t in weights[1:] if len(t.shape or ()) == 1 and t.dtype != "int64"]
            if vectors:
                self.steps[i] = self.steps[i]._replace(computes=tuple(sorted((*computes, "bias"))))

    def _join(self) -> None:
        size = len(self.order)
        self.heavy = [
            self.part[i] is Part.COMPUTE and not ops.HEAVY.isdisjoint(self.steps[i].computes)
            for i in range(size)
        ]
        self.up: list[list[int]] = [[] for _ in range(size)]  # the nearest nodes that are not bypassed
        self.down: list[list[int]] = [[] for _ in range(size)]
        self.depth = [0] * size  # the most heavy nodes on any path up to and including this one
        self.last_heavy: list[int | None] = [None] * size  # the deepest one strictly upstream
        self.next_heavy: list[int | None] = [None] * size  # the shallowest one strictly downstream
        for i in self.order:
            found: list[int] = []
            for producer, _ in self.feeds[i]:
                self.consumers[producer].append(i)
                found += self.up[producer] if self.bypassed(producer) else (producer,)
                if self.depth[producer] > self.depth[i]:
                    self.depth[i] = self.depth[producer]
                    self.last_heavy[i] = producer if self.heavy[producer] else self.last_heavy[producer]
            self.depth[i] += self.heavy[i]
            self.up[i] = list(dict.fromkeys(found)) if len(found) > 1 else found
            if not self.bypassed(i):
                for producer in self.up[i]:
                    self.down[producer].append(i)
        for i in reversed(self.order):
            for consumer in self.consumers[i]:
                nearest = consumer if self.heavy[consumer] else self.next_heavy[consumer]
                known = self.next_heavy[i]
                if nearest is not None and (known is None or self.depth[nearest] < self.depth[known]):
                    self.next_heavy[i] = nearest


def sizes(tensor: Tensor | None) -> Sizes | None:
    if tensor is None or tensor.shape is None:
        return None
    return tuple([dim if type(dim) is int and dim >= 0 else None for dim in tensor.shape])


def is_quantized(tensor: Tensor) -> bool:
    return (tensor.dtype or "").startswith(("int8", "uint8", "int4", "uint4", "float8", "float4"))
