"""Whether two builds were timed alike, as far as their files tell: on one device, with inputs of one size."""

from __future__ import annotations

import re

from stagemap.analysis.builds import Build
from stagemap.ir.graph import element_count

Sizes = dict[str, str]  # "1x128", by the input's name

_NAMED = re.compile(r"(?:^|, )(.+?): (\d+(?:x\d+)*|scalar)")


def unlike(a: Build, b: Build) -> list[str]:
    """A sentence for each way in which they were not."""
    run_a, run_b = a.graph.run, b.graph.run
    found = []
    if run_a.device and run_b.device and run_a.device != run_b.device:
        found.append(("on different devices", run_a.device, run_b.device))
    told = [dict(_NAMED.findall(run.shapes or "")) for run in (run_a, run_b)]
    first = [dict(_NAMED.findall(run.first_read or "")) for run in (run_a, run_b)]
    if run_a.shapes and run_b.shapes and not any(told):
        sizes = [{"": run_a.shapes}, {"": run_b.shapes}]
    elif not all(told) and first[0].keys() == first[1].keys() and first[0] != first[1]:
        sizes = first
    else:
        sizes = [told[0] or _declared(a), told[1] or _declared(b)]
    if _differ(*sizes):
        texts = (", ".join(f"{name}: {size}".removeprefix(": ") for name, size in s.items()) for s in sizes)
        found.append(("with different inputs", next(texts), next(texts)))
    both = f"{a.stages[0]!r} and {b.stages[0]!r}"
    return [f"{both} were timed {what}: {x[:200]} and {y[:200]}." for what, x, y in found]


def _declared(build: Build) -> Sizes:
    """The fixed sizes of the inputs, from the stage nearest to the build that has any."""
    # The inputs of one part of a program are not the program's.
    for stage in build.lineage.ancestors(build.stages[0])[len(build.stages) > 1 :]:
        graph = build.lineage.graphs[stage]
        shapes = {name: graph.tensors[name].shape for name in graph.inputs}
        fixed = {name: shape for name, shape in shapes.items() if shape and element_count(shape)}
        if fixed:
            return {name: "x".join(map(str, shape)) for name, shape in fixed.items()}
    return {}


def _differ(a: Sizes, b: Sizes) -> bool:
    """By name where they share names. Exporters rename inputs, and drop those that nothing reads."""
    if shared := a.keys() & b.keys():
        return any(a[name] != b[name] for name in shared)
    return not (set(a.values()) <= set(b.values()) or set(b.values()) <= set(a.values()))
