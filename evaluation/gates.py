"""The figures that the tests hold the mapper to, on a few of the development architectures."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path

from evaluation import scoring
from evaluation.scoring import Share

RECORD = Path(__file__).with_name("gates.json")
MARGIN = 0.3  # percentage points
LOWER_IS_BETTER = ("wrong", "matched but false", "sure but false")

_COMPILED = ("yolo-c2f", "inception", "mobilenet-se", "vit", "llama-wide")
_CLASSIC = ("yolo-c3", "centernet", "shufflenet")
# A run, a suite, and the architectures to take from it, or () for all.
GATES: list[tuple[str, str, tuple[str, ...]]] = [
    ("export", "small", ()),
    ("export-blind", "small", ()),
    ("rewrites", "wide", ("bert-plain", "bert-unmasked")),
    ("tensorrt", "wide", ("yolo-c2f", "vit")),
    ("tensorrt", "published", ()),
    ("tensorrt-blind", "small", ()),
    ("tensorrt-blind", "wide", _COMPILED),
    ("tensorrt-blind", "synthetic", _CLASSIC),
    ("tensorrt-blind", "published", ()),
    ("tensorrt-names", "wide", _COMPILED),
    ("tensorrt-names", "synthetic", _CLASSIC),
    ("tensorrt-names", "published", ()),
    ("tensorrt-respelt", "wide", _COMPILED),
    ("tensorrt-respelt", "synthetic", _CLASSIC),
    ("tensorrt-unknown", "wide", _COMPILED),
    ("tensorrt-cut", "wide", _COMPILED),
    ("tensorrt-dropped", "wide", _COMPILED),
    ("tensorrt-blind-altered", "wide", _COMPILED),
    ("time", "wide", ("centernet", "bert-wide")),
    ("time", "published", ()),
    ("ort-no-program", "small", ("resnet18", "bert")),
    ("ort-profile", "small", ("resnet18", "bert", "llama")),
    ("ort-profile", "wide", ("yolo-c3",)),
]


@cache
def results_of(run: str, suite: str, only: tuple[str, ...]) -> list[scoring.Result]:
    return scoring.score(run, suite, only=only)


def measure(run: str, suite: str, only: tuple[str, ...]) -> dict[str, float]:
    """Percentages by name. There are none if the suite's files are not here."""
    results = results_of(run, suite, only)
    if not results:
        return {}
    mean = scoring.mean(results)
    figures = {"right": mean.right, "wrong": mean.wrong}
    if mean.placed:
        figures["placed"] = mean.placed
    if any(result.claims for result in results):
        sure, false = scoring.sure_links(results)
        matched = scoring.false_by_level(results).get("confidence matched", Share())
        figures |= {"matched but false": matched.value, "sure": sure.value, "sure but false": false.value}
    return {name: round(100 * value, 1) for name, value in figures.items()}


def recorded() -> dict[str, dict[str, float]]:
    return dict(json.loads(RECORD.read_text()))


def losses(now: dict[str, float], before: dict[str, float]) -> list[str]:
    return [
        f"{name}: {now.get(name, 0)}%, was {was}%"
        for name, was in before.items()
        if (now.get(name, 0) - was) * (1 if name in LOWER_IS_BETTER else -1) > MARGIN
    ]


def record() -> None:
    """Make today's figures the ones to hold, and say which have become worse."""
    figures = recorded()
    for run, suite, only in GATES:
        if now := measure(run, suite, only):
            worse = losses(now, figures.get(f"{run} {suite}", {}))
            print(f"{run} {suite}: {now}", *worse, sep="\n  WORSE ", flush=True)
            figures[f"{run} {suite}"] = now
    lines = (f"  {json.dumps(gate)}: {json.dumps(values)}" for gate, values in figures.items())
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
