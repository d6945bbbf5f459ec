"""How often `compare` calls two recordings of one model the same, and whether it sees a doubled layer.

python -m evaluation.noise            the committed recordings
python -m evaluation.noise FOLDER     record anew on this machine, into FOLDER (needs onnxruntime)
"""

from __future__ import annotations

import itertools
import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import stagemap
from evaluation.archives import unpacked

RECORDINGS = 4
RUNS = 30
DOUBLED = "blocks.2.conv"
_INPUT = (1, 16, 96, 96)


def model(*, doubled: bool) -> onnx.ModelProto:
    """Six blocks of convolution, softmax, product and sum. `doubled` gives one convolution twice the work."""
    random = np.random.default_rng(0)
    nodes, weights, x = [], [], "x"
    for i in range(6):
        height = 6 if doubled and f"blocks.{i}.conv" == DOUBLED else 3
        for name, shape in ((f"w{i}", (16, 16, height, 3)), (f"m{i}", (96, 96))):
            values = random.integers(-1, 2, shape) / 16  # few values, so that the files pack well
            weights.append(numpy_helper.from_array(values.astype(np.float32), name))
        pads = [height // 2, 1, (height - 1) // 2, 1]
        nodes += [
            helper.make_node("Conv", [x, f"w{i}"], [f"c{i}"], f"/blocks.{i}/conv/Conv", pads=pads),
            helper.make_node("Softmax", [f"c{i}"], [f"s{i}"], f"/blocks.{i}/norm/Softmax"),
            helper.make_node("MatMul", [f"s{i}", f"m{i}"], [f"p{i}"], f"/blocks.{i}/mix/MatMul"),
            helper.make_node("Add", [f"p{i}", x], [f"y{i}"], f"/blocks.{i}/Add"),
        ]
        x = f"y{i}"
    ends = ([helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, _INPUT)] for name in ("x", x))
    graph = helper.make_graph(nodes, "blocks", next(ends), next(ends), weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def record(folder: Path) -> None:
    """Each recording is made in a process of its own, as two CI jobs would make them."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, count in (("same", RECORDINGS), ("doubled", 1)):
        onnx.save(model(doubled=name == "doubled"), folder / f"{name}.onnx")
        for number in range(count):
            process = multiprocessing.get_context("spawn").Process(target=_run, args=(folder, name, number))
            process.start()
            process.join()


def _run(folder: Path, name: str, number: int) -> None:
    import onnxruntime

    os.chdir(folder)
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.intra_op_num_threads = True, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(f"{name}.onnx", options, providers=["CPUExecutionProvider"])
    for _ in range(RUNS):
        session.run(None, {"x": np.ones(_INPUT, np.float32)})
    os.replace(session.end_profiling(), f"{name}{number}.json")


def workspace(folder: Path) -> stagemap.Workspace:
    sources: dict[str, object] = {"source": folder / "same.onnx"}
    sources |= {f"same{i}": (folder / "same.onnx", folder / f"same{i}.json") for i in range(RECORDINGS)}
    sources["doubled"] = folder / "doubled.onnx", folder / "doubled0.json"
    return stagemap.Workspace(sources, parents={name: "source" for name in sources if name != "source"})


def main() -> None:
    folder = Path(sys.argv[1]).resolve() if sys.argv[1:] else unpacked() / "noise"
    if sys.argv[1:]:
        record(folder)
    ws = workspace(folder)
    same = [f"same{i}" for i in range(RECORDINGS)]
    for stat in ("mean", "median"):
        verdicts = [ws.compare(a, b, stat=stat).verdict == "same" for a, b in itertools.combinations(same, 2)]
        doubled = [ws.compare(a, "doubled", by="module", stat=stat).set_index("module") for a in same]
        seen = sum(table.verdict[DOUBLED] == "slower" for table in doubled)
        print(
            f"{stat}: same in {sum(map(sum, verdicts))} of {sum(map(len, verdicts))} regions (worst pair "
            f"{min(each.mean() for each in verdicts):.0%}); doubled layer slower in {seen} of {len(same)}"
        )


if __name__ == "__main__":
    main()
