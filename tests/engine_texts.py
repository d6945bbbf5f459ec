"""Synthetic files of one small engine, in the formats of TensorRT and its profilers. Times are made up."""

import json

import pandas as pd
from synthetic_layers import fused_blocks

STAMP = "[01/02/2026-03:04:05]"
LAYERS = [{key: value for key, value in layer.items() if key != "ms"} for layer in fused_blocks()]
NAMES = [layer["Name"] for layer in LAYERS]
TIMES = dict(zip(NAMES, (0.2, 0.05, 0.3), strict=True))
ENGINE = {"Layers": LAYERS, "Bindings": ["x", "y"]}


def write(folder, content, name="file"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def times(stage):
    return dict(zip(stage.profile.node, stage.profile.time_ms, strict=True))


def assert_same_tables(stage, expected):
    for table in ("nodes", "tensors", "edges", "profile"):
        pd.testing.assert_frame_equal(getattr(stage, table), getattr(expected, table))


def profile_rows(timed=TIMES, runs=10):
    pairs = timed.items() if isinstance(timed, dict) else timed
    rows = [
        {"name": n, "timeMs": ms * runs, "averageMs": ms, "medianMs": ms, "percentage": 1} for n, ms in pairs
    ]
    return [{"count": runs}, *rows]


def logged(*messages, level="I"):
    return "".join(f"{STAMP} [{level}] {message}\n" for message in messages)


def layer_list(layers=LAYERS):
    """What --dumpLayerInfo prints."""

    def value(item):
        if isinstance(item, list) and all(isinstance(entry, dict) for entry in item):
            return "[" + ",".join(f" {{ {fields(entry)} }}" for entry in item) + "]"
        return (
            item
            if isinstance(item, str)
            else json.dumps(item).replace(", ", "," if isinstance(item, list) else ", ")
        )

    def fields(entry):
        keys = sorted(entry, key=lambda key: key == "Metadata")
        return ", ".join(f"{key}: {value(entry[key])}" for key in keys)

    lines = [layer if isinstance(layer, str) else fields(layer) for layer in layers]
    return logged("Layers:") + "\n".join([*lines, "", "Bindings:", "x", "y", ""])


def profile_table(timed=TIMES, version="10"):
    """What --dumpProfile prints."""
    header, row = {
        "8.2": (
            "Layer   Time (ms)   Avg. Time (ms)   Time %",
            "{name:>90} {total:9.2f} {ms:9.4f} {share:6.1f}",
        ),
        "8.5": (
            "Layer   Time (ms)   Avg. Time (ms)   Median Time (ms)   Time %",
            "{name:>90} {total:9.2f} {ms:9.4f} {ms:9.4f} {share:6.1f}",
        ),
        "10": (
            "   Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer",
            "{total:9.2f} {ms:9.4f} {ms:9.4f} {share:6.1f}   {name}",
        ),
    }[version]
    whole = sum(timed.values())
    rows = [
        row.format(name=name, total=ms * 10, ms=ms, share=100 * ms / whole)
        for name, ms in (*timed.items(), ("Total", whole))
    ]
    return logged("=== Profile (10 iterations ) ===", header, *rows, "")


def parser_lines():
    """What the ONNX parser prints in a verbose build."""
    image, weight = "(-1, 32, 16, 16)[FLOAT]", "[w -> (32, 32, 3, 3)[FLOAT]], "
    lines = [
        "Adding network input: x with dtype: float32, dimensions: (-1, 32, 16, 16)",
        "Importing initializer: w",
    ]
    tensors = ["x", "t1", "t2", "t3", "y"]
    for i, name in enumerate(["/net/a/conv/Conv", "/net/a/act/Relu", "/net/b/conv/Conv", "/net/b/act/Relu"]):
        op = name.rpartition("/")[2]
        lines += [
            f"Parsing node: {name} [{op}]",
            f"{name} [{op}] inputs: [{tensors[i]} -> {image}], {weight if op == 'Conv' else ''}",
            f"{name} [{op}] outputs: [{tensors[i + 1]} -> {image}], ",
        ]
    return logged("ONNX IR version:  0.0.8", *lines, "Marking y_1 as output: y", level="V")


def trtexec_log(*parts):
    command = "TensorRT.trtexec [TensorRT v101601] # trtexec --onnx=model.onnx\n"
    return f"&&&& RUNNING {command}{''.join(parts)}&&&& PASSED {command}"


def nvtx_projection(ranges, unit="ns"):
    """`nvtx_gpu_proj_sum` for (name, ms per instance, instances, level, children)."""
    scale = {"ns": 1e6, "us": 1e3}[unit]
    header = (
        "Range,Style,Total Proj Time (U),Total Range Time (U),Range Instances,Proj Avg (U),Proj Med (U),"
        "Total GPU Ops,Avg Range Lvl,Avg Num Child"
    ).replace("(U)", f"({unit})")
    rows = [
        f'"{name}",PushPop,{ms * scale * count},77,{count},{ms * scale},{ms * scale},{count},'
        f"{level},{children}"
        for name, ms, count, level, children in ranges
    ]
    return "\n".join(["Processing [report.sqlite] with [nvtx_gpu_proj_sum.py]...", header, *rows, ""])


def ort_trace(runs):
    """An ONNX Runtime profile. Each run is a list of (node, op, start, duration), in microseconds."""
    events = [{"cat": "Session", "ph": "X", "name": "session_initialization", "ts": 0, "dur": 900}]
    for number, nodes in enumerate(runs, 1):
        start = number * 100_000
        events += [
            {"cat": "Node", "ph": "X", "name": f"{name}_kernel_time", "ts": start + at, "dur": duration}
            | {"tid": 1, "args": {"op_name": op, "node_index": name}}
            for name, op, at, duration in nodes
        ]
        events.append({"cat": "Session", "ph": "X", "name": "model_run", "ts": start, "dur": 50_000})
    return json.dumps(events)
