"""What a user could do without stagemap: join two files on equal names."""

from __future__ import annotations

import json
import re
from pathlib import Path

import onnx

from evaluation.case import LinkCase, Pair
from evaluation.exports import node_names

NAME_PARTS = re.compile(r" \+ |PWN\(|, |\)| \|\| |_myl\d+_\d+$")


def spellings(path: Path) -> dict[str, set[str]]:
    """Each node's name, with the other strings that the join would try."""
    if path.suffix == ".pt2":
        return {name: {name, f"node_{name}"} for name in node_names(path)}
    if path.suffix == ".onnx":
        nodes = onnx.load(path, load_external_data=False).graph.node
        return {node.name: {node.name, *node.output} for node in nodes}
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".json":
        names = [layer if isinstance(layer, str) else layer["Name"] for layer in json.loads(text)["Layers"]]
    else:
        names = re.findall(r"^Name: (.*?), LayerType: ", text, re.MULTILINE)
    return {name: set(NAME_PARTS.split(name)) for name in names}


def join_on_names(case: LinkCase) -> set[Pair]:
    left = {name: {name} for name in case.operators} or spellings(case.source)
    right = spellings(case.second)
    return {(a, b) for a in left for b in right if left[a] & right[b]}
