"""Whether a build is shown to be within a limit of another's time, shown to be beyond it, or neither."""

from __future__ import annotations

from typing import Literal, NamedTuple

from stagemap.analysis.ratios import Estimate
from stagemap.analysis.regression import Regression
from stagemap.analysis.whole import GIVE_MORE

Verdict = Literal["within", "beyond", "unknown"]

_ROUNDING = 1e-9


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str  # in whole sentences


class Gate(NamedTuple):
    limit: float  # in percent
    judgements: list[Judgement]  # one for each pair of builds, and then one for each build without a pair

    @property
    def verdict(self) -> Verdict:
        found = {each.verdict for each in self.judgements} or {"unknown"}
        return "beyond" if "beyond" in found else "unknown" if "unknown" in found else "within"


def side_of(estimate: Estimate, limit: float) -> Verdict:
    """`limit` is in percent."""
    most = 1 + limit / 100 + _ROUNDING
    return "beyond" if estimate.low > most else "within" if estimate.high <= most else "unknown"


def judge(regression: Regression, limit: float) -> Judgement:
    whole, wrong = regression.whole, regression.wrong_outputs
    name, base = repr(regression.new.stage), repr(regression.old.stage)
    if whole is None:
        remedy = "Give each its profile, or its latency."
        return Judgement("unknown", f"The gate needs the times of both {base} and {name}. {remedy}")
    if whole.obstacles:
        return Judgement("unknown", " ".join(filter(None, (*whole.obstacles, wrong))))
    percent, low, high = (100 * (each - 1) for each in whole.estimate)
    found = f"{name} is {abs(percent):.1f}% {'faster' if percent < 0 else 'slower'} by {whole.by} than {base}"
    verdict = side_of(whole.estimate, limit)
    if verdict == "beyond":
        return Judgement(verdict, f"{found}, above the limit of {limit:g}%. {wrong or ''}".strip())
    if wrong:
        remedy = "If that is meant, raise --tolerance." if whole.is_paired else "Fix that first."
        return Judgement("unknown", f"{wrong} {remedy}")
    if verdict == "within":
        return Judgement(verdict, f"{found}, within the limit of {limit:g}%.")
    if 100 * (whole.high_without - 1) <= limit:
        lacking = f"its profile lacks {whole.lacking} of the rows that {base} has"
        return Judgement(verdict, f"{found}, but {lacking}. {GIVE_MORE}")
    return Judgement(
        verdict,
        f"{found}, but the times are so noisy that the change may be from {low:+.1f}% to {high:+.1f}%, "
        f"and the limit is {limit:g}%. {whole.remedy}",
    )
