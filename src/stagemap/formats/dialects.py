"""The dialect of each tool. Importing this teaches `ir` every tool's operators and folders."""

from __future__ import annotations

from stagemap.formats import registry
from stagemap.ir import ops, stacks
from stagemap.ir.graph import Graph
from stagemap.mapping.dialect import Dialect

_PLAIN = Dialect()
_DIALECTS: dict[str, Dialect] = {
    tool: module.DIALECT for tool in registry.TOOLS if (module := registry.part(tool, "dialect"))
}
for _dialect in _DIALECTS.values():
    ops.learn(_dialect.operators)
    if _dialect.own_code:
        stacks.learn(_dialect.own_code)


def dialect_of(graph: Graph) -> Dialect:
    return _DIALECTS.get(graph.dialect, _PLAIN)
