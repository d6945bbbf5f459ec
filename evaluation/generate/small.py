"""The files of one small model at every stage of export, with the truth between them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import onnx
import onnxslim
import torch

from evaluation.case import Pair
from evaluation.generate import exporting, markers, models, running, truth, values
from evaluation.generate.models.example import Example
from evaluation.generate.models.small import DEEP_LLAMA, MODELS
from evaluation.generate.running import Feed

BY_VALUES = {
    "model.pt2": ("dynamo_module.onnx", "legacy.onnx", "ort.onnx"),
    "legacy.onnx": ("dynamo.onnx", "slim.onnx"),
    "dynamo.onnx": ("ort_extended.onnx", "ort.onnx"),
}


def make(name: str, folder: Path) -> None:
    example = models.build(MODELS[name])
    probes = [example.inputs(0), example.inputs(1)]
    feeds = [{key: tensor.numpy() for key, tensor in probe.items()} for probe in probes]
    program = exporting.program(example, probes[0])
    torch.export.save(program, folder / "model.pt2")

    def export(optimize: bool = False) -> Any:
        names = list(feeds[0])
        return torch.onnx.export(program, dynamo=True, optimize=optimize, input_names=names, verbose=False)

    raw, optimised = export(), export(optimize=True)
    raw.save(folder / "dynamo_raw.onnx", external_data=False)
    optimised.save(folder / "dynamo.onnx", external_data=False)
    lowered, rewritten = markers.through_export(program, export, raw, optimised)
    _other_stages(example, probes[0], feeds[0], folder)

    runs = {"model.pt2": values.run_program(program, probes)}
    runs |= {path.name: values.run_onnx(path, feeds) for path in sorted(folder.glob("*.onnx"))}
    truth.write_roles(folder, runs)
    # The exporter writes arithmetic on sizes anew, and unwraps subgraphs, without the markers.
    unmarked = {
        name
        for name, node in values.calls(program)
        if isinstance(node.target, torch._ops.HigherOrderOperator)
        or isinstance(node.meta.get("val"), torch.SymInt)
    }

    def write_complete(a: str, b: str, pairs: set[Pair]) -> None:
        """Values check the markers wherever they can decide."""
        by_value = values.match_values(runs[a], runs[b])
        left, right = {x for x, _ in by_value}, {y for _, y in by_value}
        assert {(x, y) for x, y in pairs if x in left and y in right} <= by_value, (
            "values contradict a marker"
        )
        truth.write_pairs(folder, a, b, pairs, doubtful=left | unmarked)

    write_complete("model.pt2", "dynamo_raw.onnx", lowered)
    write_complete("dynamo_raw.onnx", "dynamo.onnx", rewritten)
    write_complete(
        "model.pt2", "dynamo.onnx", {(x, z) for x, y in lowered for same, z in rewritten if y == same}
    )
    quantized = markers.through_quantization(folder / "dynamo.onnx", folder / "qdq.onnx", feeds[0])
    truth.write_pairs(folder, "dynamo.onnx", "qdq.onnx", quantized)
    for a, others in BY_VALUES.items():
        for b in runs.keys() & others:
            truth.write_pairs(folder, a, b, values.match_values(runs[a], runs[b]))


def _other_stages(example: Example, inputs: Feed, feed: Feed, folder: Path) -> None:
    if example.dynamic_axes:  # then exporting the module traces another graph than the saved one
        retraced = torch.onnx.export(
            example.model,
            tuple(inputs.values()),
            dynamo=True,
            dynamic_shapes=exporting.dynamic_shapes(example, len(inputs)),
            input_names=list(inputs),
            verbose=False,
        )
        for node in retraced.model.graph.all_nodes():
            for key, value in list(node.metadata_props.items()):
                node.metadata_props[key] = exporting.without_folders(value)
        retraced.save(folder / "dynamo_module.onnx", external_data=False)
    exporting.legacy(example.model, inputs, folder / "legacy.onnx", example.dynamic_axes)
    onnx.save(onnxslim.slim(onnx.load(folder / "legacy.onnx")), folder / "slim.onnx")
    optimised, extended = folder / "ort.onnx", folder / "ort_extended.onnx"
    running.profile(folder / "dynamo.onnx", optimised, folder / "ort_profile.json", feed)
    running.optimise(folder / "dynamo.onnx", extended, "ENABLE_EXTENDED")
    if values.onnx_nodes(extended) == values.onnx_nodes(optimised):
        extended.unlink()


def make_deep_llama(folder: Path) -> None:
    """As the library initialises it, so that its norms' weights are all equal."""
    torch.manual_seed(0)
    example = DEEP_LLAMA()
    example.model.eval()
    program = exporting.program(example, example.inputs(0))
    torch.export.save(program, folder / "model.pt2")
    exported = torch.onnx.export(program, dynamo=True, optimize=False, verbose=False)
    exported.save(folder / "dynamo_raw.onnx", external_data=False)
    exported.optimize()
    exported.save(folder / "dynamo.onnx", external_data=False)
