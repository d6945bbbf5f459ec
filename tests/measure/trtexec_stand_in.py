"""Stands in for trtexec, which needs a GPU. Its layers and times are synthetic.

It refuses the flags that its version lacks, and computes its outputs from the inputs that it is given.
TRT_VERSION in the environment is the number in its banner. The flag --useDLACore=N picks a way to fail,
so that two builds of one call can differ.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

version = os.environ.get("TRT_VERSION", "101601")
flags = dict(flag.partition("=")[::2] for flag in sys.argv[1:])
print(f"&&&& RUNNING TensorRT.trtexec [TensorRT v{version}] # trtexec {' '.join(sys.argv[1:])}")
if "--help" in flags:
    sys.exit()
with open(os.environ["TRT_CALLS"], "a") as calls:
    print(json.dumps({"pid": os.getpid(), **flags}), file=calls)

is_11 = len(version) == 6 and version >= "110000"
known = """--onnx --exportLayerInfo --exportProfile --exportTimes --exportOutput --profilingVerbosity
    --iterations --duration --loadInputs --shapes --device --useDLACore"""
known += " --includeDataTransfers" if is_11 else " --separateProfileRun --fp16"
fault = ["crash", "hang", "garbage", "wrong", None][int(flags.get("--useDLACore", -1))]
for flag in flags.keys() - set(known.split()):
    print(f"[12/25/2026-10:00:00] [E] Unknown option: {flag}")
    sys.exit(1)
if fault == "crash":
    os.kill(os.getpid(), signal.SIGSEGV)
if fault == "hang":
    time.sleep(600)
print("[12/25/2026-10:00:00] [I] Selected Device: Synthetic GPU")

import numpy as np  # noqa: E402
import onnx  # noqa: E402
from onnx.reference import ReferenceEvaluator  # noqa: E402

model = onnx.load(flags["--onnx"])
shape = [int(size) for size in flags["--shapes"].rpartition(":")[2].split("x")]
name, _, path = flags["--loadInputs"].partition(":")
(result,) = ReferenceEvaluator(model).run(None, {name: np.fromfile(path, np.float32).reshape(shape)})
values = (result * (2 if fault == "wrong" else 1)).ravel().tolist()


def tensors(names):
    kind = "Half" if "--fp16" in flags else "Float"
    return [{"Name": name, "Dimensions": shape, "Format/Datatype": kind} for name in names]


layers = [
    {
        "Name": f"{node.name}_myl0_{i}",
        "LayerType": "gemm" if node.op_type == "MatMul" else "kgen",
        "Inputs": tensors(node.input[:1]),
        "Outputs": tensors(node.output),
        "Metadata": f"[ONNX Layer: {node.name}]",
    }
    for i, node in enumerate(model.graph.node)
]
runs = int(flags["--iterations"])
written = {
    "--exportLayerInfo": {"Layers": layers, "Bindings": ["x", "y"]},
    "--exportProfile": [{"count": runs}]
    + [
        {"name": layer["Name"], "averageMs": i + 1, "timeMs": (i + 1) * runs}
        for i, layer in enumerate(layers)
    ],
    "--exportTimes": [{"computeMs": 5, "latencyMs": 7}] * runs,
    "--exportOutput": [{"name": "y", "dimensions": "x".join(map(str, shape)), "values": values}],
}
for flag, document in written.items():
    broken = fault == "garbage" and flag == "--exportLayerInfo"
    Path(flags[flag]).write_text(json.dumps(document)[: 40 if broken else None])
