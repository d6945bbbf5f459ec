"""Makes the ONNX files, each in a child process like a runner: by export, or from another file."""

from __future__ import annotations

from typing import Any, NamedTuple

from stagemap.tools.common import arrays
from stagemap.tools.common.job import Job, Measured, Result
from stagemap.tools.torch import programs

FILE = "model.onnx"
_WIDENED = (
    "The model computes in bfloat16, which not every runtime can, so the ONNX file is in float32. "
    "To compare like with like, profile model.float()."
)
_OLDEST_WRITTEN = 18  # of the opsets, by torch's exporter


class Form(NamedTuple):
    """The settings of an export. Builds of equal ones share a file."""

    opset: int | None = None  # None is the exporter's own
    widens: bool = False  # bfloat16, to float32


def export(job: Job) -> Result:
    """Write the model into the job's folder, and its inputs to `job.inputs`. Its warnings are remarks."""
    import torch

    from stagemap.tools.onnx.opset import lower_to_17

    form, (program, args) = Form(**job.settings), programs.of_job(job)
    job.step("exporting")
    opset = form.opset and max(form.opset, _OLDEST_WRITTEN)
    exported = torch.onnx.export(
        program, args, dynamo=True, optimize=False, verbose=False, opset_version=opset
    )
    if form.widens:
        _widen_bfloat16(exported.model)
    exported.optimize()
    exported.save(job.folder / FILE, external_data=True)
    remarks = [_WIDENED] * form.widens
    if form.opset != opset and (newer := lower_to_17(job.folder / FILE)):
        remarks.append(f"The file has opset {opset}, since {form.opset} cannot express its {newer}.")

    assert job.inputs is not None
    given = dict(zip(program.graph_signature.user_inputs, args, strict=True))
    names = [value.name for value in exported.model.graph.inputs]
    if not given.keys() >= set(names):  # the exporter renames an input that is also an output
        given = dict(zip(names, filter(torch.is_tensor, args), strict=True))
    arrays.save(job.inputs, {name: arrays.to_numpy(given[name]) for name in names})
    return Result([FILE], Measured([], []), f"torch {torch.__version__}", warnings=remarks)


def convert(job: Job) -> Result:
    """Write the job's model in the type of its setting `dtype`. No file is the result if it has that type."""
    from stagemap.tools.onnx import retype

    job.step("converting the ONNX file")
    is_written = retype.convert(job.model, job.folder / FILE, job.settings["dtype"])
    return Result([FILE] * is_written, Measured([], []), "")


def _widen_bfloat16(model: Any) -> None:
    """Turn every bfloat16 tensor into float32, before the optimiser folds constants in it."""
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
    for value in [value for value in values if value.dtype == narrow]:
        value.dtype = wide
        if value.const_value is not None:
            value.const_value = widened(value.const_value)
