"""The engine inspector's JSON: as trtexec saves it, as a bare list, or inside someone's wrapper."""

from __future__ import annotations

from collections import deque
from typing import Any

from stagemap.errors import StagemapError
from stagemap.tools.common import text
from stagemap.tools.tensorrt import engine, flags, oneline

_BINDINGS = ("I/O Tensors", "Bindings", "bindings")


def find_engines(document: Any, name: str) -> list[tuple[list[engine.Layer], list[engine.Layer], Any]]:
    """The layers and the bindings of each engine, and the object that holds them."""
    if is_layer(document):
        document = [document]
    elif isinstance(document, list) and len(document) > 1 and is_layer(document[0]):
        last = document[-1]  # a file with one layer a line may end with a line of bindings
        if isinstance(last, dict) and not is_layer(last) and last.keys() & _BINDINGS:
            document = {**last, "Layers": document[:-1]}
    if isinstance(document, list) and document and all(isinstance(item, str) for item in document):
        document = {"Layers": document}
    found = []
    queue: deque[tuple[Any, dict[str, Any]]] = deque([(document, {})])
    while queue:
        item, holder = queue.popleft()
        if isinstance(item, str) and '"Layers"' in item and text.is_json(item):
            item = text.parse_json(item, name)
            text.check_depth([item], name)
        if isinstance(item, dict) and isinstance(item.get("Layers"), list):
            item, holder = item["Layers"], item
        elif not (isinstance(item, list) and any(map(is_layer, item))):
            if isinstance(item, dict):
                queue.extend((value, item) for value in item.values() if isinstance(value, (dict, list, str)))
            elif isinstance(item, list):
                queue.extend((value, {}) for value in item if isinstance(value, (dict, list, str)))
            continue
        bindings: Any = next((holder[key] for key in _BINDINGS if holder.get(key)), [])
        layers = [_layer(entry, i, name) for i, entry in enumerate(item)]
        found.append((layers, list(map(_binding, bindings)) if isinstance(bindings, list) else [], holder))
    return found


def is_layer(item: Any) -> bool:
    return isinstance(item, dict) and "LayerType" in item


def _binding(entry: Any) -> engine.Layer:
    if isinstance(entry, dict):
        return {"Name": entry.get("name", ""), **entry}
    return {"Name": entry}


def _layer(entry: Any, position: int, name: str) -> engine.Layer:
    """A list made by asking the inspector for one layer at a time holds strings, in either of its formats."""
    if isinstance(entry, str) and '"LayerType"' in entry and text.is_json(entry):
        entry = text.parse_json(entry, name)
        text.check_depth([entry], name)
    elif isinstance(entry, str):
        entry = oneline.detailed(entry.strip()) if oneline.is_detailed(entry) else {"Name": entry}
    if isinstance(entry, dict) and _is_whole(entry):
        return entry
    raise StagemapError(
        f"{name}: layer {position + 1} lacks a Name, or has a tensor without one. "
        f"Export the layers again with {flags.EXPORT_LAYERS}."
    )


def _is_whole(layer: engine.Layer) -> bool:
    lists = [layer.get(key) or [] for key in ("Inputs", "Outputs", "Constants")]
    return isinstance(layer.get("Name"), str) and all(
        isinstance(tensors, list) and all(isinstance(tensor, dict) and "Name" in tensor for tensor in tensors)
        for tensors in lists
    )
