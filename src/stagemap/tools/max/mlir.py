"""MO-dialect MLIR text. Of a compiler's dump, which is nearly all kernel library, only graphs are read."""

from __future__ import annotations

import re
from collections import ChainMap
from dataclasses import dataclass, field

from stagemap.errors import StagemapError
from stagemap.ir.graph import About, Graph, Hints, Node, Tensor, element_count
from stagemap.ir.run import File
from stagemap.tools.common import limits, scopes, weights
from stagemap.tools.common.scopes import Namer
from stagemap.tools.common.values import mark_ends, precision_of
from stagemap.tools.common.weights import Buffer
from stagemap.tools.max import syntax
from stagemap.tools.max.syntax import VALUE, Locations, Statement
from stagemap.tools.tool import Reading

_GRAPH = re.compile(rb"mo\.graph (?:\w+ )?@")
_SYMBOL = re.compile(rf"@([\w.$-]+|{syntax.STRING})")
_OPERATION = re.compile(r'(?:(%[^=]*)=\s*)?"?([A-Za-z_][\w$]*\.[\w.$]+)"?(.*)')
_TERMINATORS = ("output", "yield", "while.condition")
_NUMBERED = Hints(invented_tensors=True)  # values are numbered anew at every stage


def read(data: Buffer, file: File) -> list[Reading]:
    """One for each graph that no other calls."""
    try:
        graphs, locations = _graphs(data, file.name), Locations(data)
        mains = _uncalled(graphs, file.name)
        return [
            Reading(
                _Builder(graphs, locations, file).graph(graphs[symbol]),
                name=symbol[1:].strip('"') if mains[1:] else None,
            )
            for symbol in mains
        ]
    except ValueError as error:
        raise StagemapError(
            f"{file.name} is MAX's MLIR, but cut off or damaged ({error}). Write it again with str(graph)."
        ) from error


def _graphs(data: Buffer, name: str) -> dict[str, Statement]:
    graphs, at = {}, 0
    lowered = data.find(b"mgp.model ") >= 0 and data.find(b"mo.graph ") < 0
    while match := _GRAPH.search(data, at):
        at = match.end()
        if data[max(0, match.start() - 200) : match.start()].rpartition(b"\n")[2].strip(b" \t\xef\xbb\xbf"):
            continue  # in a comment or a string
        graph, at = syntax.statement_at(data, match.start(), name)
        lowered = lowered or data.find(b"mogg.routine ", match.start(), at) >= 0
        if graph.regions:
            graphs[_symbol(graph.text)] = graph
    if lowered:
        raise StagemapError(
            f"{name} is from a late stage of MAX's compiler (mogg or mgp), where kernels have replaced the "
            "operations. Use <graph>.mo-pre-map.mlir from the same ir_output_dir, or the text of str(graph)."
        )
    if not graphs:
        raise ValueError("no mo.graph with a body")
    return graphs


def _uncalled(graphs: dict[str, Statement], name: str) -> list[str]:
    """Their nodes are counted before any is built, since nested calls multiply."""
    called: dict[str, int] = {}

    def size(statement: Statement, depth: int) -> int:
        limits.check_nesting(depth, name)
        callee = _symbol(statement.text) if re.search(r"mo\.call @", statement.text) else ""
        if callee in graphs and callee not in called:
            called[callee] = size(graphs[callee], depth + 1)
        inner = sum(size(child, depth + 1) for region in statement.regions for child in region)
        return 1 + inner + called.get(callee, 0)

    sizes = {symbol: size(graph, 0) for symbol, graph in graphs.items()}
    uncalled = [symbol for symbol in graphs if symbol not in called]
    limits.check_nodes(total := sum(sizes[symbol] for symbol in uncalled), name)
    limits.check_inlining(total - sum(map(_statement_count, graphs.values())), 0, name)
    return uncalled


@dataclass
class _Scope:
    prefix: str = ""
    owner: str | None = None
    depth: int = 0
    weight_prefix: str = ""  # a call tells which layer's weights the shared subgraph gets
    values: ChainMap[str, str] = field(default_factory=ChainMap)  # %7 -> key of Graph.tensors


class _Builder:
    def __init__(self, graphs: dict[str, Statement], locations: Locations, file: File) -> None:
        self.nodes: list[Node] = []
        self.tensors: dict[str, Tensor] = {}
        self.as_built = False
        self._graphs, self._locations, self._file = graphs, locations, file
        self._node_names, self._tensor_names = Namer(), Namer()

    def graph(self, main: Statement) -> Graph:
        scope = _Scope()
        given = syntax.literal(syntax.attributes(main.text).get("argument_names", "[]"))
        labels = dict(enumerate(given)) if isinstance(given, list) else {}
        inputs = [
            self._define(scope, value, spelt, str(labels.get(position, value)))
            for position, (value, spelt) in enumerate(_parameters(main.text))
        ]
        outputs = self._add_region(scope, main.regions[0])
        mark_ends(self.tensors, inputs, outputs)
        graph = Graph("max", self._file, self.nodes, self.tensors, tuple(inputs), tuple(outputs))
        graph.level, graph.about = (1, About("MAX")) if self.as_built else (2, About("MAX compiler"))
        if all(node.module is None for node in graph.nodes):
            scopes.modules_from_weights(graph)
        return graph

    def _define(self, scope: _Scope, value: str, spelt_type: str, name: str) -> str:
        tensor = Tensor(self._tensor_names.unique(name))
        syntax.declare(tensor, spelt_type)
        scope.values[value] = tensor.name
        self.tensors[tensor.name] = tensor
        return tensor.name

    def _operands(self, scope: _Scope, text: str) -> list[str]:
        values = VALUE.findall(re.sub(syntax.STRING, "", text))
        return [
            scope.values.get(value) or self._define(scope, value, "", scope.prefix + value)
            for value in values
        ]

    def _add_region(self, scope: _Scope, statements: list[Statement]) -> list[str]:
        """Add the region's operations, and return what it yields."""
        limits.check_nesting(scope.depth, self._file.name)
        results = []
        for statement in statements:
            if statement.text.startswith("^"):  # a block's label
                continue
            match = _OPERATION.fullmatch(statement.text)
            if match is None:
                raise ValueError(f"{statement.text[:60]!r} is no operation")
            if syntax.operator(match[2])[0] in _TERMINATORS:
                results = self._operands(scope, syntax.split(match[3], ":")[0])
            else:
                self._add_node(scope, statement, _results(match[1] or ""), match[2], match[3])
        return results

    def _add_node(
        self, scope: _Scope, statement: Statement, values: list[str], spelt: str, rest: str
    ) -> None:
        self.as_built = self.as_built or spelt.startswith("rmo.")
        rest, *location = syntax.split(rest, " loc")
        arguments, *types = syntax.split(rest, ":")
        op, does = syntax.operator(spelt)
        spelt_attributes = syntax.attributes(arguments)
        weight = op == "constant.external" and syntax.literal(spelt_attributes.get("name", ""))
        label = scope.weight_prefix + weight if weight and isinstance(weight, str) else None
        name = label or scope.prefix + op + (values[0].partition("#")[0] if values else "")
        node = Node(self._node_names.unique(name), op, does=does, owner=scope.owner, hints=_NUMBERED)
        node.module, node.stack = self._locations.resolve("".join(location))

        # Only `(%init as %arg: type)` defines values of its own, for the operation's regions.
        bound = re.findall(rf"({VALUE.pattern}) as ({VALUE.pattern})", arguments)
        operands = self._operands(scope, re.sub(rf" as {VALUE.pattern}", "", arguments))
        for key, text in spelt_attributes.items():
            given = self.tensors[scope.values[text]].value if text in scope.values else None
            node.attributes[key] = list(given) if given else syntax.literal(text)
        node.inputs = tuple(self._add_inner(scope, node, statement, operands, bound))

        result_types = _result_types(types[-1] if types else "")
        node.outputs = tuple(
            self._define(scope, value, "".join(result_types[i : i + 1]), label or scope.prefix + value)
            for i, value in enumerate(values)
        )
        if op.startswith("constant") and node.outputs:
            _fill_constant(node, self.tensors[node.outputs[0]], arguments)
        node.precision = precision_of(node, self.tensors)
        self.nodes.append(node)

    def _add_inner(
        self,
        outer: _Scope,
        node: Node,
        statement: Statement,
        operands: list[str],
        bound: list[tuple[str, str]],
    ) -> list[str]:
        """Add the operations of the node's regions or of the graph that it calls. Returns its inputs."""
        if node.op == "call" and (callee := self._graphs.get(_symbol(statement.text))):
            prefix = outer.weight_prefix + str(node.attributes.get("prefix", ""))
            scope = _Scope(f"{node.name}/", node.name, outer.depth + 1, prefix)
            scope.values.update(zip((value for value, _ in _parameters(callee.text)), operands, strict=False))
            return self._add_region(scope, callee.regions[0])
        inputs = list(operands)
        for region in statement.regions:
            values = outer.values.new_child(
                {inner: outer.values.get(initial, "") for initial, inner in bound}
            )
            if region and region[0].text.startswith("^"):
                values.update(zip(VALUE.findall(region[0].text), operands, strict=False))
            scope = _Scope(f"{node.name}/", node.name, outer.depth + 1, outer.weight_prefix, values)
            inputs += self._add_region(scope, region)
        return inputs


def _symbol(text: str) -> str:
    match = _SYMBOL.search(text)
    return match[0] if match else ""


def _parameters(header: str) -> list[tuple[str, str]]:
    """The name and type of each of a graph's arguments."""
    listed = next((group for group in syntax.groups(header) if group[0] == "("), "()")
    pairs = (syntax.split(syntax.split(item, " loc")[0], ":") for item in syntax.items(listed))
    return [(pair[0], pair[-1]) for pair in pairs]


def _results(spelt: str) -> list[str]:
    """`%a, %b:2` defines %a, %b#0 and %b#1."""
    values = []
    for name, count in re.findall(r"(%[\w.$-]+)(?::(\d{1,3}))?", spelt):
        values += [f"{name}#{i}" for i in range(int(count))] if count else [name]
    return values


def _result_types(signature: str) -> list[str]:
    results = syntax.split(signature, "->")[-1]
    grouped = syntax.groups(results) if results.startswith("(") else []
    listed = syntax.items(grouped[0]) if grouped else syntax.split(results, ",")
    return [spelt[: spelt.rfind(">") + 1] for spelt in listed]


def _fill_constant(node: Node, tensor: Tensor, arguments: str) -> None:
    tensor.role = "weight"
    if "value" not in node.attributes and (spelt := re.search(r"#M\.dense_array<[^<>]*>", arguments)):
        node.attributes["value"] = syntax.literal(spelt[0])
    values = node.attributes.get("value")
    if not isinstance(values, list) or len(values) > weights.SMALL:
        return
    if len(values) == element_count(tensor.shape) and all(isinstance(value, int | float) for value in values):
        weights.describe_values(tensor, len(values), values)


def _statement_count(statement: Statement) -> int:
    return 1 + sum(_statement_count(child) for region in statement.regions for child in region)
