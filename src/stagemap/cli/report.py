"""The Markdown report of `stagemap compare`, sized for a comment on a pull request."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stagemap.analysis.findings import Finding
from stagemap.analysis.gate import Judgement, Verdict
from stagemap.analysis.noise import Difference
from stagemap.analysis.regression import Regression
from stagemap.cli import markdown
from stagemap.ir.graph import UNATTRIBUTED

_ROWS = 8  # in each direction
_FINDINGS = 5
_NAME_CHARACTERS = 100
_MOST_CHARACTERS = 60_000  # GitHub refuses a comment of over 65,536
_MOST_REASONS = 20
_WORTH_A_ROW = 0.002  # of the total
_TITLES = {"module": "Modules", "location": "Lines"}
OUTCOMES = {"within": "Passed", "beyond": "Failed", "unknown": "Not judged"}


class Pairs(NamedTuple):
    builds: list[tuple[str, str]]  # the stage of the base, and the one to judge
    missed: list[str]  # a sentence for each build that should have been compared and cannot be
    added: list[str]  # the builds that only the second side has


class Gate(NamedTuple):
    limit: float  # in percent
    judgements: list[Judgement]  # one for each pair of builds, and then one for each build without a pair

    @property
    def verdict(self) -> Verdict:
        found = {each.verdict for each in self.judgements} or {"unknown"}
        return "beyond" if "beyond" in found else "unknown" if "unknown" in found else "within"


def markdown_report(
    regressions: Sequence[Regression],
    pairs: Pairs,
    gate: Gate | None,
    groupings: Sequence[str],
    depth: int | None,
) -> str:
    blocks = [f"### {_outcome(regressions, gate) if gate else _headline(regressions)}"]
    reasons = [each.reason for each in gate.judgements if each.verdict == "unknown"] if gate else pairs.missed
    blocks += (markdown.block(reason[:1000]) for reason in reasons[:_MOST_REASONS])
    if regressions:
        blocks.append(_totals(regressions, gate))
    if pairs.added:
        blocks.append(f"New, with nothing to compare with: {', '.join(map(_name, pairs.added))}.")
    for each in regressions:
        if len(regressions) > 1:
            blocks.append(f"#### {_pair(each)}")
        blocks += (markdown.block(doubt) for doubt in each.doubts if not any(doubt in r for r in reasons))
        for by in groupings:
            blocks += _moved(each, by, None if by == "location" else depth)
        new, gone = each.new_and_gone()
        blocks += [*_findings("New findings", new), *_findings("Findings that are gone", gone)]
    while sum(len(block) + 2 for block in blocks) > _MOST_CHARACTERS and len(blocks) > 3:
        blocks[-2:] = ["The rest does not fit a comment. Pick one pair of builds with `-a` and `-b`."]
    return "\n\n".join(blocks)


def _outcome(regressions: Sequence[Regression], gate: Gate) -> str:
    title = OUTCOMES[gate.verdict]
    if gate.verdict == "within":
        return f"{title}: every build is within {gate.limit:g}%"
    if gate.verdict == "unknown":
        return f"{title}: a build could not be shown to be within {gate.limit:g}%"
    failed = (both for both in zip(gate.judgements, regressions, strict=False) if both[0].verdict == "beyond")
    found, worst = max(failed, key=lambda both: both[0].percent or 0)
    slower = _slower(worst, found.percent or 0)
    return f"{title}: {slower}, above the limit of {gate.limit:g}%"


def _headline(regressions: Sequence[Regression]) -> str:
    changes = [(each.totals.best, each) for each in regressions if each.totals.best]
    slower = [(change.percent or 0, each) for change, each in changes if change.verdict == "slower"]
    if slower:
        percent, worst = max(slower, key=lambda both: both[0])
        return _slower(worst, percent)
    return "No slowdown beyond the noise" if changes else "No times to compare"


def _slower(regression: Regression, percent: float) -> str:
    by = "latency" if regression.totals.latency else "the sum of its layers"
    return f"{_name(regression.new.stage)} is {percent:.1f}% slower by {by}"


def _totals(regressions: Sequence[Regression], gate: Gate | None) -> str:
    """With a gate the totals are medians, and the one that decides has the gate's interval and verdict."""
    rows = []
    for i, each in enumerate(regressions):
        totals = each.median_totals if gate else each.totals
        for title, change in (("latency", totals.latency), ("sum of layers", totals.layers)):
            if change:
                figures = _figures(change)
                if gate:
                    figures[3:] = _judged(gate.judgements[i]) if change is totals.best else ["", ""]
                rows.append([_pair(each), title, *figures])
    if not rows:
        return "Give each of the two builds its profile."
    doubt = "May be" if gate else "Noise, ms"
    header = ["Builds", "Total", "Before, ms", "After, ms", "Change", doubt, "Verdict"]
    return markdown.table(header, rows, [False, False, True, True, True, True, False])


def _judged(found: Judgement) -> list[str]:
    interval = "{:+.1f}% to {:+.1f}%".format(*found.interval) if found.interval else ""
    verdict = OUTCOMES[found.verdict].lower()
    return [interval, verdict if found.verdict == "within" else f"**{verdict}**"]


def _moved(regression: Regression, by: str, depth: int | None) -> Iterator[str]:
    layers, changes = regression.totals.layers, regression.changes(by, depth)
    if layers is None or all(change.key == UNATTRIBUTED for change in changes):
        return  # there are no times, or the files have no source lines
    least = _WORTH_A_ROW * max(layers.a_ms, layers.b_ms)
    moved = [c for c in changes if c.verdict in ("slower", "faster") and abs(c.delta_ms or 0) >= least]
    slower, faster = ([change for change in moved if change.verdict == way] for way in ("slower", "faster"))
    shown = slower[:_ROWS] + faster[-_ROWS:]
    title = _TITLES.get(by, f"Rows by {by}")
    if not shown:
        yield f"**{title}**: none moved beyond the noise."
        return
    code = regression.code() if by == "location" else {}
    rows = [
        [
            f"{_name(change.key)} {_name(code.get(change.key, ''))}".strip(),
            *_figures(Difference(change.time_ms_a or 0, change.time_ms_b or 0, change.noise_ms or 0)),
        ]
        for change in shown
    ]
    yield f"**{title} that moved**" + (f" ({len(shown)} of {len(moved)})" if len(shown) < len(moved) else "")
    header = [by.capitalize(), "Before, ms", "After, ms", "Change", "Noise, ms", "Verdict"]
    yield markdown.table(header, rows, [False, True, True, True, True, False])


def _findings(title: str, findings: Sequence[Finding]) -> Iterator[str]:
    if findings:
        yield f"**{title}**" + (f" ({_FINDINGS} of {len(findings)})" if len(findings) > _FINDINGS else "")
    for finding in findings[:_FINDINGS]:
        yield markdown.block(f"[{finding.rule}] {finding.message[:1000]}")


def _figures(change: Difference) -> list[str]:
    share = "" if change.percent is None else f" ({change.percent:+.1f}%)"
    verdict = "**slower**" if change.verdict == "slower" else change.verdict
    before, after, noise = (f"{ms:.4f}" for ms in change)
    return [before, after, f"{change.delta_ms:+.4f}{share}", noise, verdict]


def _pair(regression: Regression) -> str:
    return f"{_name(regression.old.stage)} to {_name(regression.new.stage)}"


def _name(text: str) -> str:
    return markdown.code(text, _NAME_CHARACTERS)
