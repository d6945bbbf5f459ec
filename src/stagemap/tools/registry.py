"""The tools that stagemap knows. Importing this teaches `ir` their operators, folders and arithmetic."""

from __future__ import annotations

from stagemap.ir import meter, ops, stacks
from stagemap.ir.graph import Graph
from stagemap.ir.run import Run
from stagemap.mapping.dialect import Dialect
from stagemap.tools.max.tool import MAX
from stagemap.tools.onnx.tool import ONNX
from stagemap.tools.onnxruntime.tool import ONNX_RUNTIME
from stagemap.tools.openvino.tool import OPENVINO
from stagemap.tools.tensorrt.tool import TENSORRT
from stagemap.tools.tool import Tool
from stagemap.tools.torch.eager.tool import EAGER
from stagemap.tools.torch.export.tool import PYTORCH
from stagemap.tools.torch.inductor.tool import INDUCTOR

# Sources are offered to the tools in this order, so one with a narrow test precedes one with a wide test:
# AOTInductor's archive is a zip like PyTorch's, and TensorRT's layers are looked for in any JSON.
TOOLS = (INDUCTOR, EAGER, OPENVINO, PYTORCH, ONNX, ONNX_RUNTIME, MAX, TENSORRT)
NO_TOOL = Tool("")  # of a plain table, or of a bundle that names a tool that is not known

_BY_NAME = {tool.name: tool for tool in TOOLS}

for _tool in TOOLS:
    ops.learn(_tool.dialect.operators)
    meter.METERS[_tool.name] = _tool.meter
    if _tool.dialect.own_code:
        stacks.learn(_tool.dialect.own_code)


def named(name: str) -> Tool:
    return _BY_NAME.get(name, NO_TOOL)


def tool_of(graph: Graph) -> Tool:
    return named(graph.dialect)


def dialect_of(graph: Graph) -> Dialect:
    return tool_of(graph).dialect


def measured_by(run: Run) -> Tool:
    return next((tool for tool in TOOLS if run.tool in tool.profiler.names), NO_TOOL)
