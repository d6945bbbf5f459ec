"""The shapes that a profile records for each node, and the groups of runs that have the same ones."""

from __future__ import annotations

import json
from typing import Any

from stagemap.formats.onnxruntime.events import Run, Shapes

Typed = tuple[str, list[int]]  # a tensor's type and sizes

_DTYPES = {"float": "float32", "double": "float64", "string": "str"}
_MOST_GROUPS = 16


def parse(text: bytes) -> list[Typed]:
    """`[{"float": [1, 8]}]` gives `[("float32", [1, 8])]`. Weights that were repacked are not listed."""
    found: Any = json.loads(text)
    return [
        (_DTYPES.get(dtype, dtype.lower()), sizes)
        for entry in (found if isinstance(found, list) else ())
        if isinstance(entry, dict)
        for dtype, sizes in entry.items()
        if isinstance(sizes, list) and all(type(size) is int and 0 <= size < 1 << 62 for size in sizes)
    ]


def changed_share(a: Run, b: Run) -> float:
    """Of the time in the nodes that both runs ran, the share in nodes whose shapes differ."""
    if a.shapes == b.shapes:
        return 0.0
    shared = {step: a.host_us[step] + b.host_us[step] + 1 for step in a.shapes if step in b.shapes}
    changed = sum(time for step, time in shared.items() if a.shapes[step] != b.shapes[step])
    return changed / sum(shared.values()) if shared else 1.0


def groups(runs: list[Run]) -> list[list[Run]]:
    """Runs that do mostly the same work. Decode steps are one group, although their cache grows.

    Runs that fit none of the first groups are in none.
    """
    found: list[list[Run]] = []
    for run in runs:
        home = next((group for group in found if changed_share(group[-1], run) < 0.5), None)
        if home is not None:
            home.append(run)
        elif len(found) < _MOST_GROUPS:
            found.append([run])
    return found


def labels(firsts: list[Run]) -> list[str]:
    """A name for each group, such as "1x128". A profile does not list the model's inputs, so the name
    gives the tensors that tell the groups apart at the first node that has such.
    """
    for side in (0, 1):
        for step in firsts[0].shapes:
            seen: list[Shapes] = [run.shapes[step] for run in firsts if step in run.shapes]
            tensors = [[sizes for _, sizes in parse(shapes[side])] for shapes in seen]
            varying = [column for column in zip(*tensors, strict=False) if len(set(map(tuple, column))) > 1]
            names = [", ".join(dict.fromkeys(map(_spell, row))) for row in zip(*varying, strict=True)]
            if len(set(names)) == len(firsts):
                return names
    return [f"group {number}" for number in range(1, len(firsts) + 1)]


def first_read(run: Run) -> str | None:
    """The first node that reads more than weights, with the size of what it reads."""
    for step, (inputs, _) in run.shapes.items():
        read = parse(inputs)[step.op == "Gather" :]  # whose first input is a table of embeddings
        if read and step.op != "DequantizeLinear":
            return f"{step.name}: {_spell(read[0][1])}"
    return None


def _spell(sizes: list[int]) -> str:
    return "x".join(map(str, sizes)) or "scalar"
