"""Exports the saved program to ONNX, in a child process like a runner."""

from __future__ import annotations

from typing import Any

from stagemap.tools.common import arrays
from stagemap.tools.common.job import Job, Measured, Result
from stagemap.tools.torch import programs

FILE = "model.onnx"
WIDEN = "widen_bfloat16"  # the job's setting, and the result's flag if there was any to widen
WIDENED = (
    "The model computes in bfloat16, which ONNX Runtime cannot on a CPU, so the ONNX file is in float32. "
    "To compare like with like, profile model.float()."
)


def export(job: Job) -> Result:
    """Write the model into the job's folder, and its inputs to `job.inputs`."""
    import torch

    program, args = programs.of_job(job)
    job.step("exporting")
    exported = torch.onnx.export(program, args, dynamo=True, optimize=False, verbose=False)
    is_widened = job.settings.get(WIDEN) and _widen_bfloat16(exported.model)
    exported.optimize()
    exported.save(job.folder / FILE, external_data=True)

    assert job.inputs is not None
    given = dict(zip(program.graph_signature.user_inputs, args, strict=True))
    names = [value.name for value in exported.model.graph.inputs]
    if not given.keys() >= set(names):  # the exporter renames an input that is also an output
        given = dict(zip(names, filter(torch.is_tensor, args), strict=True))
    arrays.save(job.inputs, {name: arrays.to_numpy(given[name]) for name in names})
    return Result([FILE], Measured([], []), f"torch {torch.__version__}", flags=[WIDEN] if is_widened else [])


def _widen_bfloat16(model: Any) -> bool:
    """Turn every bfloat16 tensor into float32. True if there was one."""
    import numpy as np
    from onnxscript import ir

    narrow, wide = ir.DataType.BFLOAT16, ir.DataType.FLOAT

    def widened(tensor: Any) -> Any:
        return ir.Tensor(tensor.numpy().astype(np.float32), name=tensor.name)

    values = [*model.graph.inputs, *model.graph.initializers.values()]
    for graph in (model.graph, *model.functions.values()):
        for node in ir.traversal.RecursiveGraphIterator(graph):
            values += node.outputs
            for name, attribute in list(node.attributes.items()):
                if attribute.is_ref():
                    continue
                if name in ("to", "dtype") and attribute.value == narrow:
                    node.attributes[name] = ir.AttrInt64(name, int(wide))
                elif attribute.type == ir.AttributeType.TENSOR and attribute.value.dtype == narrow:
                    node.attributes[name] = ir.AttrTensor(name, widened(attribute.value))
    found = [value for value in values if value.dtype == narrow]
    for value in found:
        value.dtype = wide
        if value.const_value is not None:
            value.const_value = widened(value.const_value)
    return bool(found)
