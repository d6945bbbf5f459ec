"""Write the truth of a folder of exports, in the files that evaluation/exports.py reads."""

from __future__ import annotations

import csv
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from evaluation.case import Pair
from evaluation.exports import node_names
from evaluation.generate.values import Run


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def write_roles(folder: Path, runs: dict[str, Run]) -> None:
    rows = [
        (file, node.name, node.op, run.roles[node.name]) for file, run in runs.items() for node in run.nodes
    ]
    _write_csv(folder / "roles.csv", ("file", "node", "op", "role"), rows)


def write_pairs(
    folder: Path, a: str, b: str, pairs: set[Pair], doubtful: Collection[str] | None = None
) -> None:
    """A node without a pair is unscored. Given `doubtful`, the others of `a` are known to have none."""
    left = node_names(folder / a) - {x for x, _ in pairs}
    right = node_names(folder / b) - {y for _, y in pairs}
    unknown = [("a", x) for x in left if doubtful is None or x in doubtful] + [("b", y) for y in right]
    _write_csv(folder / f"truth.{a}--{b}.csv", ("a", "b"), sorted(pairs))
    _write_csv(folder / f"unscored.{a}--{b}.csv", ("side", "node"), sorted(unknown))
