"""Make `cases/openvino.tar.xz`: what OpenVINO writes for our own models.

    python -m evaluation.generate.openvino_cases

It needs torch, onnxscript and openvino. The times in these files are test data, not benchmarks.
"""

from __future__ import annotations

import contextlib
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from evaluation.archives import pack, unpacked
from evaluation.generate.models import for_openvino
from stagemap import loading
from stagemap.measure.onnx_source import fitted_inputs
from stagemap.tools.openvino.runner import imported

CONFIG = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "PERF_COUNT": True}
EXPORTS = {
    "convnet": ("dynamo",),
    "resnet18": ("dynamo", "legacy", "qdq"),
    "bert": ("dynamo", "legacy", "qdq"),
    "gpt2": ("dynamo", "legacy"),
    "llama": ("dynamo", "legacy"),
}


def runtime_graph(ov: Any, model: Any, feeds: Any, path: Path) -> None:
    compiled = ov.Core().compile_model(model, "CPU", CONFIG)
    request = compiled.create_infer_request()
    for _ in range(50 if feeds else 0):
        request.infer(feeds)
    save(ov, compiled.get_runtime_model(), path)


def save(ov: Any, model: Any, path: Path, *, weights: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    ov.serialize(model, path, path.with_suffix(".bin"))
    if not weights:
        path.with_suffix(".bin").unlink()


def from_onnx(ov: Any, source: Path, folder: Path, *, weights: bool = False) -> None:
    feeds = fitted_inputs(loading.load_graph(source), None)
    runtime_graph(ov, ov.Core().read_model(source), feeds, folder / f"{source.stem}.runtime.xml")
    save(ov, ov.Core().read_model(source), folder / f"{source.stem}.ir.xml", weights=weights)


def from_torch(ov: Any, model: Any, example: Any, folder: Path) -> None:
    """As `openvino.convert_model` does it, with no ONNX in between."""
    from openvino.frontend import FrontEndManager
    from openvino.frontend.pytorch.ts_decoder import TorchScriptPythonDecoder

    frontend = FrontEndManager().load_by_framework("pytorch")
    decoder = TorchScriptPythonDecoder(model, example_input=(example,))
    converted = frontend.convert(frontend.load(decoder))
    converted.inputs[0].get_node().set_element_type(ov.Type.f32)
    converted.reshape(list(example.shape))
    save(ov, converted, folder / "direct.ir.xml")
    runtime_graph(ov, converted, [example.numpy()], folder / "direct.runtime.xml")


def benchmark_reports(source: Path, folder: Path) -> None:
    """benchmark_app's own reports, each kind beside the runtime graph of the same run."""
    from openvino.tools.benchmark.main import main

    for kind in ("average", "detailed"):
        for form in ("csv", "json"):
            out = folder / f"{kind}-{form}"
            out.mkdir(parents=True)
            sys.argv = [
                *("benchmark_app", "-m", str(source), "-niter", "40", "-hint", "none", "-nireq", "3"),
                *("-nthreads", "1", "-infer_precision", "f32", "-report_type", f"{kind}_counters"),
                *("-report_folder", str(out), "-exec_graph_path", str(out / "runtime.xml")),
                *(["-json_stats"] if form == "json" else []),
                *(["-pcsort", "sort"] if kind == "average" else []),
            ]
            with contextlib.suppress(SystemExit):
                main()
            (out / "runtime.bin").unlink(missing_ok=True)
            for report in out.glob("benchmark_report.*"):
                report.write_text(re.sub(r"/[\w./-]+/", "", report.read_text()))


def main() -> None:
    import torch

    ov, cases = imported(), unpacked()
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        for name, variants in EXPORTS.items():
            for variant in variants:
                from_onnx(ov, cases / "export" / name / f"{variant}.onnx", out / name)
        convnet = cases / "export/convnet/dynamo.onnx"
        runtime_graph(ov, ov.Core().read_model(convnet), None, out / "convnet/never-run.runtime.xml")
        benchmark_reports(convnet, out / "convnet")
        for name, (model, example) in for_openvino.models().items():
            (out / name).mkdir()
            program = torch.export.export(model, (example,))
            for node in program.graph.nodes:
                if trace := node.meta.get("stack_trace"):
                    node.meta["stack_trace"] = re.sub(r'File "([^"]*/site-packages/|[^"]*/)', 'File "', trace)
            torch.onnx.export(program, dynamo=True, verbose=False).save(out / name / "dynamo.onnx")
            program.example_inputs = None
            torch.export.save(program, out / name / "model.pt2")
            from_onnx(ov, out / name / "dynamo.onnx", out / name, weights=True)
            from_torch(ov, model, example, out / name)
        print(pack(out, "openvino"))


if __name__ == "__main__":
    main()
