"""The XML that an IR and a runtime graph share: layers with numbered ports, and edges between those."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree import ElementTree

from stagemap.errors import StagemapError
from stagemap.ir.file import File
from stagemap.ir.graph import Shape
from stagemap.tools.common import limits


class Port(NamedTuple):
    precision: str | None
    shape: Shape
    names: str  # of the source's tensors, separated by commas


@dataclass
class Layer:
    name: str
    kind: str
    data: dict[str, str]
    outputs: dict[str, Port]  # by the port's id
    inputs: dict[int, tuple[str, str]] = field(default_factory=dict)  # port -> (layer's id, its port's id)
    seen: dict[int, Port] = field(default_factory=dict)  # each input as this layer sees it


def parse(text: str, file: File) -> dict[str, Layer]:
    """The layers by their ids, in the file's order. The bodies of loops and branches are not opened."""
    try:
        root = ElementTree.fromstring(text.lstrip("\ufeff \t\n"))
        elements = root.findall("layers/layer")
        limits.check_nodes(len(elements), file.name)
        layers = {element.attrib["id"]: _layer(element) for element in elements}
        if len(layers) < len(elements):
            raise ValueError("two layers have one id")
        for edge in root.iterfind("edges/edge"):
            source, port = edge.attrib["from-layer"], edge.attrib["from-port"]
            if port not in layers[source].outputs:
                raise ValueError(f"layer {source} has no output {port}")
            layers[edge.attrib["to-layer"]].inputs[int(edge.attrib["to-port"])] = source, port
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise StagemapError(
            f"{file.name} starts like an OpenVINO model, but is cut off or damaged ({detail}). "
            "Copy or save it again."
        ) from error
    if not layers:
        raise StagemapError(f"{file.name} is an OpenVINO model without layers. Save it again.")
    return layers


def _layer(element: ElementTree.Element) -> Layer:
    data = element.find("data")
    return Layer(
        element.get("name") or f"layer {element.attrib['id']}",
        element.attrib["type"],
        {} if data is None else dict(data.attrib),
        {port.attrib["id"]: _port(port) for port in element.iterfind("output/port")},
        seen={int(port.attrib["id"]): _port(port) for port in element.iterfind("input/port")},
    )


def _port(element: ElementTree.Element) -> Port:
    sizes = ((dim.text or "").strip() for dim in element.iterfind("dim"))
    shape = tuple(int(size) if size.isdecimal() else None for size in sizes)  # a free size is -1 or 1..8
    return Port(element.get("precision"), shape, element.get("names", ""))
