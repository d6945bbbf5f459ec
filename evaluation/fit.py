"""Fit the probability of a link on the development architectures, and write `mapping/fitted.py`.

    python -m evaluation.fit

It uses only committed cases. `python -m evaluation table` then checks the result on the held-out ones.
"""

from __future__ import annotations

import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import optimize, special  # type: ignore[import-untyped]
from sklearn.feature_extraction import DictVectorizer

import stagemap
from evaluation import suites
from evaluation.case import LinkCase
from stagemap.mapping import fitted
from stagemap.mapping.pipeline import Runner
from stagemap.mapping.probability import described
from stagemap.tools.registry import dialect_of

RUNS = (
    *("export", "export-blind", "rewrites", "rewrites-blind", "tensorrt-blind", "tensorrt-names"),
    *suites.ALTERED_RUNS,
)
SUITES = ("small", "wide", "synthetic")
FEWEST_LINKS = 40  # of a rule, for it to get a weight of its own
TYPICAL_LINKS = 100  # each case counts as this many links, so that no large model decides the fit
USUAL_DOUBT = 0.4  # what a failed check weighs until the links show otherwise
PULL = 10.0  # towards that, and of each rule towards their common weight
RULE = "rule "

Weights = dict[str, float]


class Labelled(NamedTuple):
    kind: str
    rule: str
    checks: dict[str, float]
    true: bool
    weight: float


def labelled(case: LinkCase) -> Iterator[Labelled]:
    source, target = (stagemap.load(path)._graph for path in (case.source, case.second))
    runner = Runner(source, target, dialect_of)
    links = [
        (pair, made, kind, own, shared)
        for i, j, made, kind, own, shared in (described(runner.state) if runner.run_phases() else ())
        if case.is_scored(pair := (source.nodes[i].name, target.nodes[j].name))
    ]
    for pair, made, kind, own, shared in links:
        if made.confidence != "recorded":
            checks = {name: float(value) for name, value in (own | (shared or {})).items() if value}
            yield Labelled(kind, made.rule, checks, pair in case.truth, TYPICAL_LINKS / len(links))


def fit(links: list[Labelled]) -> tuple[Weights, Weights]:
    """The log-odds of each rule, and what each failed check takes off them.

    No check may speak for a link by failing, as a free fit would allow where our engines happen to agree.
    """
    counts = Counter(link.rule for link in links)
    links = [link for link in links if counts[link.rule] >= FEWEST_LINKS]
    columns = DictVectorizer()
    table = columns.fit_transform([{RULE: 1.0, RULE + link.rule: 1.0, **link.checks} for link in links])
    names = list(columns.get_feature_names_out())
    is_rule = np.array([name.startswith(RULE) for name in names])
    usual, pull = np.where(is_rule, 0.0, -USUAL_DOUBT), PULL * np.array([name != RULE for name in names])
    true, weight = np.array([link.true for link in links]), np.array([link.weight for link in links])

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        logits = table @ w
        value = weight @ (np.logaddexp(0, logits) - true * logits) + pull @ (w - usual) ** 2 / 2
        return value, table.T @ (weight * (special.expit(logits) - true)) + pull * (w - usual)

    bounds = [(None, None if free else 0.0) for free in is_rule]
    best = optimize.minimize(loss, usual, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x
    weights = dict(zip(names, map(float, best), strict=True))
    common = weights.pop(RULE)
    return (
        {name.removeprefix(RULE): common + w for name, w in weights.items() if name.startswith(RULE)},
        {name: -w for name, w in weights.items() if not name.startswith(RULE)},
    )


def source_text(links: list[Labelled]) -> str:
    kinds = sorted({link.kind for link in links})
    fits = {kind: fit([link for link in links if link.kind == kind]) for kind in kinds}

    def table(part: int) -> str:
        lines = ["{"]
        for kind, weights in fits.items():
            rows = sorted((name, round(w, 2)) for name, w in weights[part].items() if round(w, 2))
            lines += [f'    "{kind}": {{', *(f'        "{name}": {w},' for name, w in rows), "    },"]
        return "\n".join([*lines, "}\n"])

    return (
        '"""The weights of `probability.py`, in log-odds. `python -m evaluation.fit` writes this file."""\n\n'
        f"RULES = {table(0)}\nDOUBTS = {table(1)}"
    )


def main() -> None:
    warnings.simplefilter("ignore", stagemap.StagemapWarning)
    links: list[Labelled] = []
    for run in RUNS:
        for suite in SUITES:
            with tempfile.TemporaryDirectory() as scratch:
                for case in suites.link_cases(run, suite, Path(scratch), split="development"):
                    links += labelled(case)
        print(f"{run}: {len(links)} links so far", flush=True)
    Path(fitted.__file__).write_text(source_text(links), encoding="utf-8")


if __name__ == "__main__":
    main()
