"""The shapes that a profile records for each node, and the groups of runs that have the same ones."""

from __future__ import annotations

import json
from typing import Any

from stagemap.tools.onnxruntime.events import Call, Shapes
from stagemap.tools.onnxruntime.providers import Typed

_DTYPES = {"float": "float32", "double": "float64", "string": "str"}
_NEAR = 16  # groups, which a run is compared with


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


def changed_share(a: Call, b: Call) -> float:
    """Of the time in the nodes that both runs ran, the share in nodes whose shapes differ."""
    if a.shapes == b.shapes:
        return 0.0
    shared = {step: a.host_us[step] + b.host_us[step] + 1 for step in a.shapes if step in b.shapes}
    changed = sum(time for step, time in shared.items() if a.shapes[step] != b.shapes[step])
    return changed / sum(shared.values()) if shared else 1.0


def groups(runs: list[Call]) -> list[list[Call]]:
    """Runs that do mostly the same work. Decode steps are one group, although their cache grows."""
    found: list[list[Call]] = []
    exact: dict[tuple[Shapes, ...], list[Call]] = {}
    for run in runs:
        key = tuple(run.shapes.values())
        home = exact.get(key) or next((group for group in found[-_NEAR:] if _continues(group[-1], run)), None)
        if home is None:
            found.append(home := [])
        home.append(run)
        exact[key] = home
    return found


def _continues(earlier: Call, run: Call) -> bool:
    """Whether it does mostly the same, or only a few nodes see a cache that has grown by one."""
    if changed_share(earlier, run) < 0.5:
        return True
    changed = [(old, new) for step, new in run.shapes.items() if (old := earlier.shapes.get(step)) != new]
    if 2 * len(changed) > len(run.shapes) or earlier.shapes.keys() != run.shapes.keys():
        return False
    sizes = (
        [[size for side in shapes or () for _, dims in parse(side) for size in dims] for shapes in pair]
        for pair in set(changed)
    )
    return all(
        len(old) == len(new) and all(a == b or 1 < a == b - 1 for a, b in zip(old, new, strict=True))
        for old, new in sizes
    )


def labels(firsts: list[Call]) -> list[str]:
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


def first_read(run: Call) -> str | None:
    """The first node that reads more than weights, with the size of what it reads."""
    for step, (inputs, _) in run.shapes.items():
        read = parse(inputs)[step.op == "Gather" :]  # whose first input is a table of embeddings
        if read and step.op != "DequantizeLinear":
            return f"{step.name}: {_spell(read[0][1])}"
    return None


def _spell(sizes: list[int]) -> str:
    return "x".join(map(str, sizes)) or "scalar"
