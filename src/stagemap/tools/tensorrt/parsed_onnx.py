"""The ONNX graph that TensorRT's parser prints, node by node, in a verbose log."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from stagemap.ir.graph import About, Graph, Node, Role, Shape, Tensor
from stagemap.ir.run import File
from stagemap.tools.common import limits
from stagemap.tools.common.scopes import Namer, module_of
from stagemap.tools.tensorrt.tensors import dtype_of

_NODE = re.compile(r"(?:^| )\[([\w.:]+)\] (inputs|outputs):(?: |$)")
_TENSOR = re.compile(r" -> \(([-\d, ]*)\)(?:\[(\w*)\])?\](?:, ?|$)")
_OMITTED = "[optional input, not set], "
_INPUT = re.compile(r"Adding network input: (.*) with dtype: (\w+), dimensions: \(([-\d, ]*)\)")
_WINDOW = re.compile(r"(kernel|strides|prepadding|postpadding|dilations): \(([\d, ]*)\)")


@dataclass
class ParsedOnnx:
    """Collects one model's lines."""

    nodes: list[Node] = field(default_factory=list)
    tensors: dict[str, Tensor] = field(default_factory=dict)
    producer: str = ""
    opset: int | None = None
    # Nodes whose outputs are still to come, each with the position at which its subgraphs' nodes begin.
    open: list[tuple[Node, int]] = field(default_factory=list)
    owners: dict[int, Node] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)

    def feed(self, line: str, file_name: str) -> None:
        key, _, value = line.partition(":")
        if key in ("Producer name", "Producer version"):
            self.producer = f"{self.producer} {value.strip()}".strip()
        elif key == "Opset version" and re.fullmatch(r" *\d{1,9}", value):
            self.opset = int(value)
        elif key == "Importing initializer":
            self._note(value.strip(), "weight")
        elif match := _INPUT.match(line):
            self._note(match[1], "input", dtype_of(match[2]), _shape(match[3]))
        elif line.startswith("Marking ") and " as output: " in line:
            self.outputs.append(line.partition(" as output: ")[2])
        elif key == "Using kernel" and self.open:
            self.open[-1][0].attributes = _window(line)
        elif "puts:" in line and (match := _NODE.search(line)):
            names = self._tensors(line[match.end() :])
            if match[2] == "inputs":
                self.open.append((Node(line[: match.start()], match[1], names), len(self.nodes)))
                limits.check_nesting(len(self.open), file_name)
            elif self.open:
                self._close(names)

    def graph(self, file: File) -> Graph | None:
        """None unless the log holds the model from its inputs to its outputs."""
        inputs = tuple(name for name, tensor in self.tensors.items() if tensor.role == "input")
        if not (self.nodes and inputs and self.outputs):
            return None
        limits.check_nodes(len(self.nodes), file.name)
        outputs = tuple(dict.fromkeys(self.outputs))
        for name in outputs:
            self._note(name).role = "output"
        namer = Namer(node.name for node in self.nodes)
        for node in self.nodes:
            node.module = module_of(node.name)
            node.name = namer.unique(node.name or f"node_of_{''.join(node.outputs[:1])}")
            types = [self.tensors[name].dtype for name in (*node.outputs, *node.inputs)]
            node.precision = next((dtype for dtype in types if dtype and "float" in dtype), None)
        for position, owner in self.owners.items():
            self.nodes[position].owner = owner.name
        about = About(self.producer or None, self.opset, from_log=True)
        return Graph("onnx", file, self.nodes, self.tensors, inputs, outputs, about=about)

    def _close(self, outputs: tuple[str, ...]) -> None:
        node, first = self.open.pop()
        node.outputs = outputs
        inner = self.nodes[first:]
        # The log does not list a subgraph's results. They are what it writes and does not read itself.
        used = {name for member in inner for name in member.inputs}
        node.inputs += tuple(name for member in inner for name in member.outputs if name not in used)
        for position in range(first, len(self.nodes)):
            self.owners.setdefault(position, node)
        self.nodes.append(node)

    def _tensors(self, text: str) -> tuple[str, ...]:
        names, position = [], 0
        text = text.replace(_OMITTED, "")
        for match in _TENSOR.finditer(text):
            names.append(text[position + 1 : match.start()])
            self._note(names[-1], dtype=dtype_of(match[2] or ""), shape=_shape(match[1]))
            position = match.end()
        return tuple(names)

    def _note(
        self, name: str, role: Role = "activation", dtype: str | None = None, shape: Shape | None = None
    ) -> Tensor:
        tensor = self.tensors.setdefault(name, Tensor(name, role))
        tensor.dtype = tensor.dtype or dtype
        tensor.shape = shape if tensor.shape is None else tensor.shape
        return tensor


def _shape(text: str) -> Shape:
    return tuple(None if size.startswith("-") else int(size) for size in re.findall(r"-?\d{1,18}", text))


def _window(line: str) -> dict[str, Any]:
    """A convolution's attributes, under their ONNX names."""
    found = {key: list(_shape(sizes)) for key, sizes in _WINDOW.findall(line)}
    groups = re.search(r"nbGroups: (\d{1,9})", line)
    attributes = {
        "kernel_shape": found.get("kernel"),
        "strides": found.get("strides"),
        "pads": found.get("prepadding", []) + found.get("postpadding", []),
        "dilations": found.get("dilations"),
        "group": groups and int(groups[1]),
    }
    return {key: value for key, value in attributes.items() if value}
