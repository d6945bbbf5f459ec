"""Take the weights out of a folder's models. Names, shapes and small constants stay."""

from __future__ import annotations

import re
import zipfile
from pathlib import Path

import onnx
from onnx.external_data_helper import set_external_data

KEPT_BYTES = 128
BULK = re.compile(r"/data/(weights|constants)/(weight|tensor)_\d+$|/sample_inputs/")


def strip(folder: Path) -> None:
    for path in folder.glob("*.onnx"):
        _strip_onnx(path)
    for path in folder.glob("*.pt2"):
        with zipfile.ZipFile(path) as archive:
            members = {
                each: archive.read(each) for each in archive.infolist() if not BULK.search(each.filename)
            }
        with zipfile.ZipFile(path, "w") as archive:
            for member, content in members.items():
                archive.writestr(member, content)


def _strip_onnx(path: Path) -> None:
    """The file then looks like a model whose external data was left behind."""
    model = onnx.load(path, load_external_data=False)
    attributes = (each for node in model.graph.node for each in node.attribute)
    for tensor in (*model.graph.initializer, *(each.t for each in attributes if each.HasField("t"))):
        if tensor.ByteSize() - len(tensor.name) < KEPT_BYTES or tensor.external_data:
            continue
        if (size := onnx.numpy_helper.to_array(tensor).nbytes) >= KEPT_BYTES:
            for field in ("float_data", "int32_data", "int64_data"):
                tensor.ClearField(field)
            tensor.raw_data = b"\0"
            set_external_data(tensor, "weights.missing", length=size)
            tensor.ClearField("raw_data")
    path.write_bytes(model.SerializeToString())
