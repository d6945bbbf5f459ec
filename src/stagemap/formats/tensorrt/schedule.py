"""An engine known only from its profile: each row names a layer, as a list of layer names would."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace

from stagemap.formats.profiles import schedule
from stagemap.formats.tensorrt import engine, grammar, nsight
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile

_COMPOSED = re.compile(r" \+ | \|\| |PWN\(|\{ForeignNode\[|\(Unnamed Layer\* |_myl\d|^Reformatting CopyNode")
_DOMAIN = re.compile(r"^(?:TensorRT)?:(?!:)")
_NO_LAYER = re.compile(r"ExecutionContext::|^enqueue(?:V\d)?$|^myelin[-A-Z]|^Total$")


def names_layers(profile: Profile) -> bool:
    """Whether a table that does not name its tool holds a name that only TensorRT makes."""
    return any(_COMPOSED.search(row.name) or grammar.torch_call(row.name) for row in profile.rows)


def build(profile: Profile) -> Graph:
    if nsight.RANGES in profile.facts:
        profile = _layer_ranges(profile)
    layers = [{"Name": name} for name in schedule.steps(profile)]
    return engine.build(layers, [], profile.file, schedule.order_facts(profile))


def _layer_ranges(profile: Profile) -> Profile:
    """The NVTX ranges that are layers. Most ranges are, so they lie at the commonest depth."""
    ranges = profile.facts[nsight.RANGES]
    rows = [row for row in profile.rows if not _NO_LAYER.search(_DOMAIN.sub("", row.name))]
    rows = [row for row in rows if row.name.startswith("TensorRT:")] or rows
    levels = Counter(ranges[row.name].get("level") for row in rows)
    deepest_commonest = max(levels, key=lambda level: (levels[level], level or 0), default=None)
    rows = [row for row in rows if ranges[row.name].get("level") == deepest_commonest]
    return replace(profile, rows=[row._replace(name=_DOMAIN.sub("", row.name)) for row in rows])
