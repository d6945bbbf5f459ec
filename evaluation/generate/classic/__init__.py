"""SYNTHETIC layer files in the manner of classic TensorRT, which cannot be run without a GPU.

No compiler wrote these layers. They imitate the fusions, copies and names of published engines, and a seeded
draw stands in for the choices that TensorRT makes by timing. Only the kernels of a version 10 backend region
are real: TensorRT-RTX compiles that part of the model. No published file shows the Metadata of a classic
INT8 layer, so it is assumed to cite the Q/DQ nodes that the layer absorbs.
"""

from __future__ import annotations

import json
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx

from evaluation.generate.classic import copies, fusion, regions
from evaluation.generate.classic.inspector import Inspector
from evaluation.generate.classic.network import Network

NOTICE = "Made up by evaluation/generate/classic. TensorRT did not write this file."


def write(model: Path, version: int, feed: dict[str, Any], compile_: Callable[[Path], str | None]) -> None:
    """Write `<model>.trt<version>.synthetic.json`. `compile_` gives TensorRT-RTX's log for an ONNX file."""
    draw = random.Random(f"{model.parent.name} {model.stem} {version}")
    network = Network(onnx.load(model), feed, version, draw)
    fusion.fuse_convolutions(network)
    regions.gather(network, compile_)
    fusion.fuse_the_rest(network)
    copies.elide(network)
    document = {
        "Synthetic": NOTICE,
        "Layers": Inspector(network).layers(),
        "Bindings": [*network.inputs, *network.outputs],
    }
    model.with_suffix(f".trt{version}.synthetic.json").write_text(json.dumps(document, indent=0))
