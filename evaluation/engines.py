"""Cases from TensorRT engines. The truth is an engine's own Metadata, which a run may then hide."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from evaluation.case import LinkCase, TimeCase

CITATION = re.compile(r"\[ONNX Layer: (.*?)\](?=[\x1e\x1f]|$)")
Layer = dict[str, Any]


@dataclass(frozen=True)
class Engine:
    architecture: str
    name: str
    model: Path
    layers: list[Layer]  # as the inspector writes them; one from a log also keeps its `Line`
    bindings: list[str]
    times: dict[str, float] | None  # measured milliseconds by layer name
    group: str

    def text(self, detail: str) -> str:
        """The layer file: `detailed`, `blind` (no Metadata) or `names` (what TensorRT writes by default)."""
        if detail == "names":
            return json.dumps({"Layers": [layer["Name"] for layer in self.layers], "Bindings": []})
        if "Line" in self.layers[0]:
            lines = [layer["Line"] for layer in self.layers]
            if detail == "blind":
                lines = [line[: line.index("Metadata:")] + "Metadata: " for line in lines]
            return "\n".join(["Layers:", *lines, ""])
        hidden = "Metadata" if detail == "blind" else None
        layers = [{key: value for key, value in layer.items() if key != hidden} for layer in self.layers]
        return json.dumps({"Layers": layers, "Bindings": self.bindings})

    def write(self, detail: str, scratch: Path) -> Path:
        text = self.text(detail)
        path = scratch / f"{self.name.replace('/', '.')}.{detail}.{'json' if text[0] == '{' else 'log'}"
        path.write_text(text, encoding="utf-8")
        return path


def log_layers(path: Path) -> list[Layer]:
    def tensors(text: str) -> list[dict[str, Any]]:
        found = re.findall(r"Name: (.*?), Dimensions: (\[.*?\]).*?Datatype: (\w+)", text)
        return [
            {"Name": name, "Dimensions": json.loads(size), "Format/Datatype": kind}
            for name, size, kind in found
        ]

    pattern = re.compile(
        r"Name: (.*?), LayerType: (\w+), Inputs: (.*?)(?:Constants: (.*?))?Outputs: (.*?)"
        r"(?:TacticName: (.*?), )?StreamId: (\d+),.*?Metadata: ?(.*)"
    )
    log = path.read_text(encoding="utf-8")
    return [
        {
            "Name": match[1],
            "LayerType": match[2],
            "Inputs": tensors(match[3]),
            "Constants": tensors(match[4] or ""),
            "Outputs": tensors(match[5]),
            "TacticName": match[6] or "",
            "StreamId": int(match[7]),
            "Metadata": match[8],
            "Line": line,
        }
        for line in log[log.rindex("Layers:\n") :].split("\n")
        if (match := pattern.fullmatch(line))
    ]


def from_log(architecture: str, variant: str, model: Path, log: Path) -> Engine:
    name = f"{architecture}/{variant}"
    return Engine(architecture, name, model, log_layers(log), [], None, group=name)


def from_synthetic(path: Path) -> Engine:
    """`<variant>.<version>.synthetic.json`, made from `<variant>.onnx`."""
    document, folder = json.loads(path.read_text(encoding="utf-8")), path.parent
    model, name = folder / f"{path.name.split('.')[0]}.onnx", f"{folder.name}/{path.stem}"
    return Engine(folder.name, name, model, document["Layers"], document["Bindings"], None, group=name)


def from_layer_files(folder: Path) -> Iterator[Engine]:
    """`model*.onnx` with `*layers.json` and `*profile.json`, or with a `report.json` that holds both."""
    model = next(folder.glob("model*.onnx"), None)
    for path in sorted([*folder.glob("*layers.json"), *folder.glob("report.json")]):
        text = path.read_text(encoding="utf-8")
        if model is None or "[ONNX Layer: " not in text:
            continue
        document, profile, times = json.loads(text), folder / path.name.replace("layers", "profile"), None
        if "engine_layers" in document:
            times = {row["name"]: row["ms"] for row in document["layers"]}
        elif profile.exists():
            times = {
                row["name"]: row["averageMs"] for row in json.loads(profile.read_text()) if "name" in row
            }
        name = f"{folder.name}/{path.stem.removesuffix('.layers')}"
        layers = document.get("Layers") or document["engine_layers"]
        yield Engine(folder.name, name, model, layers, document.get("Bindings", []), times, group=folder.name)


def link_cases(run: str, detail: str, engines: Iterable[Engine], scratch: Path) -> Iterator[LinkCase]:
    for engine in engines:
        cited = {(node, x["Name"]) for x in engine.layers for node in CITATION.findall(x.get("Metadata", ""))}
        nodes = onnx.load(engine.model, load_external_data=False).graph.node
        yield LinkCase(
            run=run,
            architecture=engine.architecture,
            name=engine.name,
            group=engine.group,
            source=engine.model,
            second=engine.write(detail, scratch),
            truth=frozenset(cited),
            sources=frozenset(node for node, _ in cited),
            targets=frozenset(layer for _, layer in cited),
            operators={node.name: node.op_type for node in nodes if node.op_type != "Constant"},
        )


def stand_in_weight(layer: Layer) -> float:
    """Not a time. It weights the layers of an engine that never ran: a launch, plus the elements touched."""
    if layer["LayerType"] in ("NoOp", "Constant") or not layer["Outputs"]:
        return 0.0
    tensors = [*layer["Inputs"], *layer.get("Constants", []), *layer["Outputs"]]
    elements: int = sum(abs(math.prod(tensor["Dimensions"])) for tensor in tensors)
    elements += int(layer.get("Weights", {}).get("Count", 0))
    return round(0.002 * (1 + elements / 65536), 6)


def time_cases(run: str, engines: Iterable[Engine], scratch: Path, stand_in: bool) -> Iterator[TimeCase]:
    for engine in engines:
        times = {x["Name"]: stand_in_weight(x) for x in engine.layers} if stand_in else engine.times
        if times is None:
            continue
        names = [layer["Name"] for layer in engine.layers if layer["Name"] in times]
        rows = [{"name": name, "timeMs": 100 * times[name], "averageMs": times[name]} for name in names]
        profile = scratch / f"{engine.name.replace('/', '.')}.profile.json"
        profile.write_text(json.dumps([{"count": 100}, *rows]))
        listed = [engine.write("names", scratch)] if run == "time-names" else []
        yield TimeCase(
            run=run,
            architecture=engine.architecture,
            name=engine.name,
            group=engine.name,
            files=(engine.model, *listed, profile),
            reference=(engine.model, engine.write("detailed", scratch), profile),
        )
