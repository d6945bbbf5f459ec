"""The dialect of each tool. Importing this teaches `ir.ops` every tool's spellings."""

from __future__ import annotations

from stagemap.formats import registry
from stagemap.ir import ops
from stagemap.ir.graph import Graph
from stagemap.mapping.dialect import Dialect

_PLAIN = Dialect()
_DIALECTS: dict[str, Dialect] = {
    tool: module.DIALECT for tool in registry.TOOLS if (module := registry.part(tool, "dialect"))
}
for _dialect in _DIALECTS.values():
    ops.learn(_dialect.operators)


def dialect_of(graph: Graph) -> Dialect:
    return _DIALECTS.get(graph.dialect, _PLAIN)
