"""Stands in for trtexec, which needs a GPU. Its layers and times are synthetic.

It refuses the flags that its version lacks, and computes its outputs from the inputs that it is given.
TRTEXEC_VERSION in the environment is the number in its banner. The flag --useDLACore=N picks a way to fail,
so that two builds of one call can differ.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

version = os.environ.get("TRTEXEC_VERSION", "101601")
flags = dict(flag.partition("=")[::2] for flag in sys.argv[1:])
print(f"&&&& RUNNING TensorRT.trtexec [TensorRT v{version}] # trtexec {' '.join(sys.argv[1:])}")
if "--help" in flags:
    sys.exit()
with open(os.environ["TRT_CALLS"], "a") as calls:
    print(json.dumps({"pid": os.getpid(), **flags}), file=calls)

is_11 = len(version) == 6 and version >= "110000"
known = """--onnx --exportLayerInfo --exportProfile --exportTimes --exportOutput --profilingVerbosity
    --iterations --duration --loadInputs --shapes --device --useDLACore --inputIOFormats --timingCacheFile"""
known += (
    " --includeDataTransfers --noCudaGraph --useCudaGraph" if is_11 else " --separateProfileRun --fp16 --int8"
)
known += " --stronglyTyped --bf16" if len(version) == 6 and not is_11 else ""
if "--noDataTransfers" in flags and "--exportTimes" not in flags:
    sys.exit(print("[12/25/2026-10:00:00] [I] Throughput: 200 qps"))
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
items = {
    flag: [each for each in flags.get(flag, "").split(",") if each] for flag in ("--shapes", "--loadInputs")
}
shapes, files = (dict(each.split(":") for each in items[flag]) for flag in items)
feeds = {}
for port in model.graph.input:
    declared = bound = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
    if flags.get("--inputIOFormats", "").startswith("fp16"):
        bound = np.float16
    elif declared == np.int64 and len(version) == 4:
        bound = np.int32
    given = [int(size) for size in shapes[port.name].split("x")] if port.name in shapes else None
    if any(node.op_type == "Expand" and node.input[1] == port.name for node in model.graph.node):
        feeds[port.name] = np.array(given or [1, 1], declared)  # it holds a shape
        continue
    shape = given or [dim.dim_value for dim in port.type.tensor_type.shape.dim]
    raw = np.fromfile(files[port.name], bound, np.prod(shape)) if port.name in files else np.ones(shape)
    feeds[port.name] = raw.reshape(shape).astype(declared)
results = ReferenceEvaluator(model).run(None, feeds)


def printed(name, result):
    """An output, which is not always JSON."""
    values = (result * (2 if fault == "wrong" else 1)).ravel().tolist()
    words = [bytes([v]) if result.dtype == np.uint8 and len(version) == 4 else b"%g" % v for v in values]
    sizes, sentence = "x".join(map(str, result.shape)), ""
    if any(node.op_type == "NonZero" and name in node.output for node in model.graph.node):
        sizes, sentence = f"{len(result)}x-1", f"Final shape is {sizes} reported by the output allocator.\n"
    head = f'  {{ "name" : "{name}"\n  , "dimensions" : "{sizes}"\n  , "values" : [ {sentence}'
    return head.encode() + b", ".join(words) + b" ]\n  }\n"


outputs = [printed(port.name, result) for port, result in zip(model.graph.output, results, strict=True)]
Path(flags["--exportOutput"]).write_bytes(b"[\n" + b",".join(outputs[::-1]) + b"]\n")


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
    "--exportTimes": [{"computeMs": 9 if run < 3 else 5, "latencyMs": 11} for run in range(runs)],
}
for flag, document in written.items():
    broken = fault == "garbage" and flag == "--exportLayerInfo"
    Path(flags[flag]).write_text(json.dumps(document)[: 40 if broken else None])
