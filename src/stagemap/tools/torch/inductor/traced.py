"""The graph that Inductor was given, as a stage in place of a .pt2."""

from __future__ import annotations

from collections.abc import Sequence

from stagemap.ir.file import File
from stagemap.ir.graph import About, Graph, Node, Tensor
from stagemap.tools.common.values import precision_of
from stagemap.tools.torch.inductor.compiled import Compiled
from stagemap.tools.torch.inductor.fx_text import ITEM


def as_stage(graphs: Sequence[Compiled], file: File) -> Graph | None:
    """It has the lines, and the modules that the weights' names tell."""
    if any(compiled.is_outline for compiled in graphs):
        return None
    stage = Graph("pytorch", file, [], {}, level=0, about=About("TorchDynamo", from_log=True))
    for n, compiled in enumerate(graphs):
        # After a graph break a weight is named from whichever module resumed, and that may be several.
        _add(stage, compiled, f"{compiled.frame}:" if graphs[1:] else "", knows_modules=n == 0)
    stage.inputs = tuple(t.name for t in stage.tensors.values() if t.role == "input")
    stage.outputs = tuple(t.name for t in stage.tensors.values() if t.role == "output")
    return stage


def _add(stage: Graph, compiled: Compiled, prefix: str, knows_modules: bool) -> None:
    writers: dict[str, Node] = {}
    made = []
    for name, value in compiled.traced.nodes.items():
        tensor = Tensor(prefix + name, dtype=value.dtype, shape=value.shape)
        stage.tensors[tensor.name] = tensor
        if value.is_leaf:
            tensor.role = "input" if value.label is None else "weight"
            tensor.label = value.label if knows_modules else None
        elif value.op == ITEM and value.operands and (writer := writers.get(value.operands[0])):
            writer.outputs = (*(x for x in writer.outputs if x != writer.name), tensor.name)
        else:
            inputs = tuple(prefix + operand for operand in value.operands)
            stack = (value.frame,) if value.frame else ()
            writers[name] = Node(tensor.name, value.op, inputs, (tensor.name,), does=value.does, stack=stack)
            made.append(writers[name])
    for node in made:
        node.precision = precision_of(node, stage.tensors)
    for name in compiled.traced.outputs:
        if not compiled.traced.nodes[name].is_leaf:
            stage.tensors[prefix + name].role = "output"
    stage.nodes += made
