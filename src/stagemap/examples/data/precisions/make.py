"""Make the "precisions" example: one model in FP32 and INT8, optimised and profiled by ONNX Runtime.

Run `python make.py` in this folder. It needs torch, onnxscript and onnxruntime, and overwrites the
files here. The weights are random, so the timings are real and the predictions mean nothing.
"""

import json
import re
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime as ort
import torch
from model import Classifier
from onnxruntime import quantization

SHAPE = (1, 3, 192, 192)
RUNS = 2000
KEPT_RUNS = 25


def export():
    torch.manual_seed(0)
    program = torch.export.export(Classifier().eval(), (torch.randn(SHAPE),))
    for node in program.graph.nodes:
        if trace := node.meta.get("stack_trace"):  # keep this machine's folders out of the files
            node.meta["stack_trace"] = re.sub(r'File "(?:[^"]*/site-packages/|[^"]*/)', 'File "', trace)
    torch.onnx.export(program, dynamo=True, verbose=False).save("model.onnx", external_data=False)
    program.example_inputs = None  # larger than all the weights
    torch.export.save(program, "model.pt2")


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = (feed(seed) for seed in range(8))

    def get_next(self):
        return next(self.feeds, None)


def feed(seed):
    return {"image": np.random.default_rng(seed).standard_normal(SHAPE, dtype=np.float32)}


def profile(source, name):
    """Save the graph that ONNX Runtime runs, and its profile from the same session."""
    with tempfile.TemporaryDirectory() as scratch:
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        options.optimized_model_filepath = f"{name}.onnx"
        options.enable_profiling = True
        options.profile_file_prefix = f"{scratch}/{name}"
        session = ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        inputs = feed(0)
        for _ in range(RUNS):
            session.run(None, inputs)
        events = json.loads(Path(session.end_profiling()).read_text())
    lines = ",\n".join(json.dumps(event, separators=(",", ":")) for event in quietest(events))
    Path(f"{name}.profile.json").write_text(f"[\n{lines}\n]\n")


def quietest(events):
    """The consecutive runs that other programs disturbed least, with only the fields that are read."""
    runs = [event for event in events if event["name"] == "model_run"]
    stretches = (runs[i : i + KEPT_RUNS] for i in range(len(runs) - KEPT_RUNS))
    best = min(stretches, key=lambda stretch: sum(run["dur"] for run in stretch))
    start, end = best[0]["ts"], best[-1]["ts"] + best[-1]["dur"]
    for event in events:
        if start <= event["ts"] <= end and (event["cat"] == "Node" or event in best):
            args = {key: value for key, value in event["args"].items() if key in ("op_name", "provider")}
            yield {key: event[key] for key in ("cat", "name", "ph", "ts", "dur")} | {"args": args}


if __name__ == "__main__":
    export()
    quantization.quantize_static(
        "model.onnx",
        "qdq.onnx",
        Calibration(),
        quant_format=quantization.QuantFormat.QDQ,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )
    profile("model.onnx", "fp32")
    profile("qdq.onnx", "int8")
