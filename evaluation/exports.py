"""Cases from a folder of exports: a .pt2 file, ONNX files, ONNX Runtime's files, and the truth between them.

truth.<a>--<b>.csv      the true pairs of node names
unscored.<a>--<b>.csv   nodes whose counterparts are not known
roles.csv               which nodes compute on data; constants, sizes and no-ops are not scored
"""

from __future__ import annotations

import csv
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx

from evaluation.blinding import anonymize
from evaluation.case import LinkCase, TimeCase

# What ONNX Runtime's quantisers and its transformer optimiser write has a run of its own.
REWRITES = ("dynamic", "nbits", "fused")


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def node_names(path: Path) -> set[str]:
    if path.suffix == ".onnx":
        return {node.name for node in onnx.load(path, load_external_data=False).graph.node}

    def names(graph: dict[str, Any], prefix: str) -> Iterator[str]:
        for node in graph["nodes"]:
            yield prefix + node["name"]
            for argument in node["inputs"]:
                if inner := argument["arg"].get("as_graph"):
                    yield from names(inner["graph"], f"{inner['name']}/")

    with zipfile.ZipFile(path) as archive:
        member = next(name for name in archive.namelist() if name.endswith("models/model.json"))
        return set(names(json.loads(archive.read(member))["graph_module"]["graph"], ""))


def link_cases(run: str, folder: Path, scratch: Path) -> Iterator[LinkCase]:
    for truth_file in sorted(folder.glob("truth.*.csv")):
        a, b = truth_file.stem.removeprefix("truth.").split("--")
        if any(word in b for word in REWRITES) == run.startswith("rewrites"):
            yield _link_case(run, folder, a, b, scratch)


def _link_case(run: str, folder: Path, a: str, b: str, scratch: Path) -> LinkCase:
    second, renamed = folder / b, dict[str, str]()
    if run.endswith("-blind"):
        second = scratch / f"{folder.name}.blind.{b}"
        renamed = anonymize(folder / b, second)
    unsure, roles = read_csv(folder / f"unscored.{a}--{b}.csv"), read_csv(folder / "roles.csv")
    # Markers follow every node through the exporter. Other truth comes from values, and has gaps.
    by_markers = b in ("dynamo_raw.onnx", "qdq.onnx") or (b == "dynamo.onnx" and a != "legacy.onnx")
    by_markers = by_markers and (folder / "dynamo_raw.onnx").exists()

    def scored_and_idle(side: str, file: str, names: dict[str, str]) -> tuple[frozenset[str], frozenset[str]]:
        known = node_names(folder / file) - {row["node"] for row in unsure if row["side"] == side}
        idle = known & {row["node"] for row in roles if row["file"] == file and row["role"] != "data"}
        scored = frozenset(names.get(name, name) for name in known - idle)
        return scored, frozenset(names.get(name, name) for name in idle if by_markers)

    sources, idle_sources = scored_and_idle("a", a, {})
    targets, idle_targets = scored_and_idle("b", b, renamed)
    truth = read_csv(folder / f"truth.{a}--{b}.csv")
    return LinkCase(
        run=run,
        architecture=folder.name,
        name=f"{folder.name} {a} -> {b}",
        group=f"{a} -> {b}",
        source=folder / a,
        second=second,
        truth=frozenset((row["a"], renamed.get(row["b"], row["b"])) for row in truth),
        sources=sources,
        targets=targets,
        coarse=not by_markers,
        idle_sources=idle_sources,
        idle_targets=idle_targets,
        original_names={new: old for old, new in renamed.items()},
    )


def time_cases(run: str, folder: Path, scratch: Path) -> Iterator[TimeCase]:
    """`ort.onnx` is what ONNX Runtime made of an export, and `ort_profile.json` has its times."""
    for prefix, exporter in (("", "dynamo"), ("legacy-", "legacy")):
        program, model = folder / "model.pt2", folder / f"{exporter}.onnx"
        optimised, profile = folder / f"{prefix}ort.onnx", folder / f"{prefix}ort_profile.json"
        if not profile.exists():
            continue
        files = {
            "ort-no-program": (model, optimised, profile),
            "ort-no-optimised": (program, model, profile),
            "ort-profile": (model, profile),
        }
        name = f"{folder.name} {exporter}"
        yield TimeCase(
            run=run,
            architecture=folder.name,
            name=name,
            group=name,
            files=files[run],
            reference=(program, model, optimised, profile),
        )
