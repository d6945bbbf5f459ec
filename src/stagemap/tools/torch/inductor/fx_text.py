"""An FX graph as torch prints it: one assignment a line, under comments that give the source's line.

The text is only matched, never run. It is not even valid Python, with classes called `<lambda>`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from stagemap.ir import ops
from stagemap.ir.graph import Frame, Shape
from stagemap.tools.torch.eager.names import in_vocabulary, operator_of

_FORWARD = re.compile(r"^ {4}def forward\((.*?)\):[ \t]*$", re.M | re.S)
_PARAMETER = re.compile(r'(\w+)(?: ?: ?(?:"([^"]*)"|[\w.]+))?')
_PLACE = re.compile(r"# File: (.*?):(\d{1,9}) in (\S+), code: ?(.*)")
# `y += x;  add: "f32[2]" = y` is how an in-place operator is printed, or `y[0] = x;  setitem = y`.
_IN_PLACE = re.compile(r'(\w+(?: \S{1,2}=|\[.*\] =) .*?);  (\w+)(?:: "([^"]*)")? = ')
_ASSIGNMENT = re.compile(r'(\w+)(?: ?: (?:"([^"]*)"|[\w.]+))? = (.*?)(?:;  |$)')
_TYPE = re.compile(r"(\w+)\[(.*?)\](?:\[|[a-z]|$)")
_NAME = re.compile(r"'[^']*'|(?<![\w.])([A-Za-z_]\w*)\b(?! = )")
_INFIX = re.compile(r"\S+ (\*\*|//|<<|>>|[=!<>]=|[-+*/%@&|^<>])=? ")
_SYMBOLS = {
    "+": "add", "-": "sub", "*": "mul", "/": "div", "//": "floor_divide", "%": "remainder", "**": "pow",
    "@": "matmul", "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift", "==": "eq", "!=": "ne",
    "<": "lt", "<=": "le", ">": "gt", ">=": "ge", "~": "bitwise_not",
}  # fmt: skip
_CASTS = frozenset({"float", "half", "bfloat16", "double", "long", "int", "bool", "type", "cpu", "cuda"})
_DTYPES = {
    "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64", "b8": "bool",
    "i8": "int8", "i16": "int16", "i32": "int32", "i64": "int64", "u8": "uint8", "u16": "uint16",
    "u32": "uint32", "u64": "uint64", "c64": "complex64", "c128": "complex128",
    "f8e4m3fn": "float8_e4m3fn", "f8e5m2": "float8_e5m2",
}  # fmt: skip
_COPIES = frozenset({"clone", "contiguous", "copy", "repeat", "repeatinterleave", "tile"})

INPUT, ATTRIBUTE, ITEM = "placeholder", "get_attr", "getitem"  # operators that compute nothing


@dataclass(slots=True)
class FxNode:
    name: str
    op: str
    operands: tuple[str, ...] = ()
    dtype: str | None = None
    shape: Shape | None = None
    frame: Frame | None = None
    label: str | None = None  # a parameter's or buffer's qualified name, or "" if it has none
    does: tuple[str, ...] = ()  # where the node stands for several

    @property
    def category(self) -> str:
        return ops.category(self.does or (in_vocabulary(self.op),))

    @property
    def is_leaf(self) -> bool:
        return self.op in (INPUT, ATTRIBUTE)

    @property
    def is_view(self) -> bool:
        return all(map(is_view, self.does or (self.op,)))


@dataclass
class FxGraph:
    nodes: dict[str, FxNode] = field(default_factory=dict)  # in the program's order
    outputs: tuple[str, ...] = ()

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.nodes)}

    @cached_property
    def base(self) -> dict[str, str]:
        """For each node, the one whose memory it is a view of, which may be itself."""
        found: dict[str, str] = {}
        for name, node in self.nodes.items():
            found[name] = found[node.operands[0]] if node.is_view and node.operands else name
        return found

    @cached_property
    def items(self) -> dict[str, FxNode]:
        """For each operator with several results, the first of them that is used."""
        return {n.operands[0]: n for n in reversed(self.nodes.values()) if n.op == ITEM and n.operands}

    @cached_property
    def consumers(self) -> dict[str, list[str]]:
        """The computing nodes that read each node, directly or through views."""
        found: dict[str, list[str]] = {name: [] for name in self.nodes}
        for name, node in self.nodes.items():
            for operand in () if node.is_view else node.operands:
                found[self.base[operand]].append(name)
        return found


@lru_cache(maxsize=4096)
def is_view(op: str) -> bool:
    """Whether the operator costs a compiled program nothing: it only changes how memory is indexed."""
    known = in_vocabulary(op)
    return op == ITEM or (ops.category((known,)) == "view" and ops.canonical(known) not in _COPIES)


def parse(text: str) -> FxGraph:
    """The outermost graph. The branches of a `cond` are printed after it, and are left out."""
    graph = FxGraph()
    forward = _FORWARD.search(text)
    if forward is None:
        return graph
    for name, annotation in _PARAMETER.findall(forward[1]):
        if name != "self":
            graph.nodes[name] = FxNode(name, INPUT, (), *_tensor_type(annotation), label=_weight_name(name))
    aliases: dict[str, str] = {}
    frame = None
    for line in map(str.strip, text[forward.end() :].split("\n")):
        if place := _PLACE.match(line):
            frame = Frame(place[1], int(place[2]), place[3], place[4].strip())
        elif line.startswith("# No stacktrace"):
            frame = None
        elif re.match(r"return\b", line):
            graph.outputs = _operands(line, graph, aliases)
            break
        elif statement := _statement(line):
            name, annotation, expression = statement
            operands = _operands(expression, graph, aliases)
            if expression in graph.nodes:  # Dynamo gives each input a second name, in lower case
                aliases[name] = expression
            elif name not in graph.nodes and expression != "None":
                node = FxNode(name, "", operands, *_tensor_type(annotation), frame)
                _classify(node, expression, graph)
                graph.nodes[name] = node
    return graph


def _statement(line: str) -> tuple[str, str, str] | None:
    if found := _ASSIGNMENT.match(line):
        return found[1], found[2] or "", found[3]
    found = _IN_PLACE.match(line)
    return (found[2], found[3] or "", found[1]) if found else None


def _operands(expression: str, graph: FxGraph, aliases: dict[str, str]) -> tuple[str, ...]:
    names = (aliases.get(name, name) for name in _NAME.findall(expression))
    return tuple(name for name in names if name in graph.nodes)


def _classify(node: FxNode, expression: str, graph: FxGraph) -> None:
    """Set the node's operator from the way that its expression is written."""
    head = re.split(r"[(\[ ]", expression, maxsplit=1)[0]
    opener = expression[len(head) : len(head) + 1]
    if re.match(r"(getattr\()*self\b", expression) and not node.operands:
        steps = re.findall(r'\.(\w+)|"(\w+)"', expression)
        node.op, node.label = ATTRIBUTE, ".".join("".join(step) for step in steps)
    elif opener == "[":
        tensors = [name for name in node.operands if graph.nodes[name].shape is not None]
        if "] = " in expression:
            node.op = "index_put" if len(tensors) > 2 else "copy_"
        elif head not in graph.nodes or graph.nodes[head].shape is None:
            node.op = ITEM  # one of an operator's several results
        else:
            node.op = "index" if len(tensors) > 1 else "slice"
    elif opener == " " and (infix := _INFIX.match(expression)):
        node.op = _SYMBOLS[infix[1]]
    elif expression[:1] in ("-", "~"):
        node.op = _SYMBOLS["~"] if expression[0] == "~" else "neg"
    elif head.startswith("torch.ops."):
        node.op = operator_of(head)
    else:
        name = head.rpartition(".")[2]
        node.op = "to" if name in _CASTS else name or "call"


@lru_cache(maxsize=4096)
def _tensor_type(annotation: str) -> tuple[str | None, Shape | None]:
    """`f32[2, s0][s0, 1]cpu` is a type, a shape, strides and a device."""
    found = _TYPE.match(annotation)
    if found is None:
        return None, None
    dims = [dim.strip() for dim in re.split(r",(?![^()]*\))", found[2]) if dim.strip()]
    return _DTYPES.get(found[1]), tuple(int(dim) if dim.isdecimal() else dim for dim in dims)


def _weight_name(parameter: str) -> str | None:
    """`stem.0.weight` for Dynamo's `L_self_modules_stem_modules_0_parameters_weight_`."""
    found = re.fullmatch(r"[LG]_.*?((?:_modules_.+)?)_(?:parameters|buffers)_(.+)_", parameter)
    return ".".join([*found[1].split("_modules_")[1:], found[2]]) if found else None
