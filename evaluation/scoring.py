"""Compare stagemap's answer to a case with the truth.

For links, `right` is the share of scored nodes, on either side, whose counterparts are exactly the true ones,
and `wrong` is the share of scored links that are false. For times, `right` is the share of the time that
lands on its true module and `wrong` the share that lands on another; the rest is unattributed.
"""

from __future__ import annotations

import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import fmean

import pandas as pd

import stagemap
from evaluation import baseline, suites
from evaluation.case import Case, LinkCase, Pair, TimeCase

BANDS = ((0.99, 1), (0.9, 0.99), (0.7, 0.9), (0.5, 0.7), (0, 0.5))
SURE = 0.9
PRODUCTS = ("Conv", "MatMul", "Gemm")


@dataclass(frozen=True)
class Share:
    part: float = 0
    whole: float = 0

    def __add__(self, other: Share) -> Share:
        return Share(self.part + other.part, self.whole + other.whole)

    @property
    def value(self) -> float:
        return self.part / self.whole if self.whole else 0.0


@dataclass(frozen=True)
class Claim:
    """What stagemap said of one scored link."""

    confidence: str
    probability: float | None
    true: bool

    @property
    def levels(self) -> Iterator[str]:
        yield f"confidence {self.confidence}"
        if self.probability is not None:
            yield next(f"probability {low} to {high}" for low, high in BANDS if self.probability >= low)


@dataclass(frozen=True)
class Result:
    case: Case
    right: Share
    wrong: Share
    placed: Share = Share()
    claims: list[Claim] = field(default_factory=list)
    mistakes: list[str] = field(default_factory=list)


def _counterparts(pairs: Iterable[Pair]) -> dict[tuple[str, str], set[str]]:
    found = defaultdict(set)
    for a, b in pairs:
        found["a", a].add(b)
        found["b", b].add(a)
    return found


def judge_links(case: LinkCase, links: Collection[Pair], removed: Collection[str] = ()) -> Result:
    """Score any set of links. `removed` names the source nodes that are said to have no counterpart."""
    found, truth = (_counterparts(filter(case.is_scored, pairs)) for pairs in (links, case.truth))
    mistakes = []

    def shown(names: Iterable[str]) -> list[str]:
        return sorted(case.original_names.get(name, name) for name in names)

    for (side, node), expected in sorted(truth.items()):
        other, answer = "b" if side == "a" else "a", found.get((side, node), set())
        in_group = case.coarse and len(expected) > 1 and all(len(truth[other, x]) > 1 for x in expected)
        if answer != expected and not (in_group and answer and answer <= expected):
            mistakes.append(f"{side} {shown([node])[0]}: expected {shown(expected)}, got {shown(answer)}")
    judged = set(filter(case.is_judged, links))
    # A node that no layer cites is placed if it has a few links, or is said to be removed and could be.
    counts = Counter(source for source, _ in links)
    placed = sum(
        (counts[node] > 0 and (node in case.sources or counts[node] <= 3))
        or (node in removed and operator not in PRODUCTS)
        for node, operator in case.operators.items()
    )
    return Result(
        case,
        right=Share(len(truth) - len(mistakes), len(truth)),
        wrong=Share(len(judged - case.truth), len(judged)),
        placed=Share(placed, len(case.operators)),
        mistakes=mistakes,
    )


def score_links(case: LinkCase) -> Result:
    table = stagemap.Workspace([case.source, case.second]).mapping(0, 1)
    linked = table.dropna(subset=["source", "target"])
    pairs = list(zip(linked["source"], linked["target"], strict=True))
    result = judge_links(case, set(pairs), set(table["source"][table["kind"] == "removed"].dropna()))
    probabilities = linked.get("probability", [None] * len(pairs))
    result.claims.extend(
        Claim(confidence, None if pd.isna(probability) else probability, pair in case.truth)
        for pair, confidence, probability in zip(pairs, linked["confidence"], probabilities, strict=True)
        if case.is_scored(pair)
    )
    return result


def _time_by_module(files: Iterable[Path]) -> dict[str, float]:
    table = stagemap.Workspace(list(files)).timings(by="module")
    return dict(zip(table["module"], table["time_ms"].fillna(0), strict=True))


@cache
def _true_times(files: tuple[Path, ...]) -> dict[str, float]:
    """Several runs have one reference."""
    return _time_by_module(files)


def score_time(case: TimeCase) -> Result:
    truth, mistakes = _true_times(case.reference), []
    try:
        found = _time_by_module(case.files)
    except stagemap.StagemapError as error:
        found, mistakes = {}, [f"refused: {error}"]
    total = sum(truth.values())
    found.pop("(unattributed)", None)
    excess = {module: max(0.0, time - truth.get(module, 0)) for module, time in found.items()}
    for module in sorted(excess, key=excess.__getitem__, reverse=True)[:10]:
        if excess[module] > total / 1000:
            mistakes.append(f"{module}: {truth.get(module, 0) / total:.1%}, got {found[module] / total:.1%}")
    wrong = sum(excess.values())
    return Result(case, Share(sum(found.values()) - wrong, total), Share(wrong, total), mistakes=mistakes)


def score(
    run: str, suite: str, split: str | None = None, only: Collection[str] = (), by_names: bool = False
) -> list[Result]:
    """Every case of a run, or those of the architectures in `only`. `by_names` scores the baseline."""
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore", stagemap.StagemapWarning)
        if run in suites.TIME_RUNS:
            return [score_time(case) for case in suites.time_cases(run, suite, Path(scratch), split, only)]
        return [
            judge_links(case, baseline.join_on_names(case)) if by_names else score_links(case)
            for case in suites.link_cases(run, suite, Path(scratch), split, only)
        ]


@dataclass(frozen=True)
class Figures:
    right: float
    wrong: float
    placed: float


def by_group(results: Iterable[Result]) -> dict[str, Figures]:
    groups = defaultdict(list)
    for result in results:
        groups[result.case.group].append((result.right, result.wrong, result.placed))
    return {
        group: Figures(*(sum(column, Share()).value for column in zip(*rows, strict=True)))
        for group, rows in groups.items()
    }


def mean(results: Iterable[Result]) -> Figures:
    """The mean of the groups, so that a large model counts no more than a small one."""
    rows = [(each.right, each.wrong, each.placed) for each in by_group(results).values()]
    return Figures(*map(fmean, zip(*rows, strict=True)))


def false_by_level(results: Iterable[Result]) -> dict[str, Share]:
    """For each confidence and each band of probability, the false links among the scored ones."""
    levels: dict[str, Share] = defaultdict(Share)
    for claim in (claim for result in results for claim in result.claims):
        for level in claim.levels:
            levels[level] += Share(not claim.true, 1)
    return dict(sorted(levels.items()))


def sure_links(results: Iterable[Result]) -> tuple[Share, Share]:
    """The links that claim a probability of 0.9 or more among all, and the false ones among those."""
    claims = [claim for result in results for claim in result.claims]
    sure = [claim for claim in claims if (claim.probability or 0) >= SURE]
    return Share(len(sure), len(claims)), Share(sum(not claim.true for claim in sure), len(sure))
