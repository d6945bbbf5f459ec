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

from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

import stagemap
from evaluation import suites
from evaluation.case import LinkCase
from stagemap.mapping import fitted
from stagemap.mapping.pipeline import Runner
from stagemap.mapping.probability import described
from stagemap.tools.registry import dialect_of

RUNS = ("export", "export-blind", "rewrites", "rewrites-blind", "tensorrt-blind", "tensorrt-names")
SUITES = ("small", "wide", "synthetic")
FEWEST_LINKS = 40  # of a rule, for it to get a weight of its own
TYPICAL_LINKS = 100  # each case counts as this many links, so that no large model decides the fit
RULE = "rule "


class Labelled(NamedTuple):
    rule: str
    features: dict[str, float]
    true: bool
    weight: float


def labelled(case: LinkCase) -> Iterator[Labelled]:
    source, target = (stagemap.load(path)._graph for path in (case.source, case.second))
    runner = Runner(source, target, dialect_of)
    links = [
        (made, features, pair)
        for i, j, made, features in (described(runner.state) if runner.run_phases() else ())
        if case.is_scored(pair := (source.nodes[i].name, target.nodes[j].name))
    ]
    for made, features, pair in links:
        if made.confidence != "recorded":
            yield Labelled(made.rule, features, pair in case.truth, TYPICAL_LINKS / len(links))


def fit(links: list[Labelled]) -> tuple[dict[str, float], dict[str, float]]:
    """The weights of the rules, with the intercept in them, and those of the features."""
    counts = Counter(link.rule for link in links)
    links = [link for link in links if counts[link.rule] >= FEWEST_LINKS]
    columns = DictVectorizer()
    table = columns.fit_transform([{RULE + link.rule: 1.0, **link.features} for link in links])
    model = LogisticRegression(C=0.3, max_iter=2000, tol=1e-6)
    model.fit(table, [link.true for link in links], sample_weight=[link.weight for link in links])
    weights = dict(zip(columns.get_feature_names_out(), map(float, model.coef_[0]), strict=True))
    intercept = float(model.intercept_[0])
    return (
        {name.removeprefix(RULE): intercept + w for name, w in weights.items() if name.startswith(RULE)},
        {name: w for name, w in weights.items() if not name.startswith(RULE)},
    )


def source_text(rules: dict[str, float], features: dict[str, float]) -> str:
    def table(weights: dict[str, float]) -> str:
        rows = sorted((name, round(w, 2)) for name, w in weights.items() if round(w, 2))
        return "{\n" + "".join(f'    "{name}": {w},\n' for name, w in rows) + "}\n"

    return (
        '"""The weights of `probability.py`, in log-odds. `python -m evaluation.fit` writes this file."""\n\n'
        f"RULES = {table(rules)}\nFEATURES = {table(features)}"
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
    Path(fitted.__file__).write_text(source_text(*fit(links)), encoding="utf-8")


if __name__ == "__main__":
    main()
