"""The Markdown report of `stagemap compare`, sized for a comment on a pull request."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from stagemap.analysis.findings import Finding
from stagemap.analysis.noise import Difference
from stagemap.analysis.regression import Regression
from stagemap.cli import markdown
from stagemap.ir.graph import UNATTRIBUTED

_ROWS = 8  # in each direction
_FINDINGS = 5
_NAME_CHARACTERS = 100
_MOST_CHARACTERS = 60_000  # GitHub refuses a comment of over 65,536
_WORTH_A_ROW = 0.002  # of the total
_TITLES = {"module": "Modules", "location": "Lines"}


def markdown_report(
    regressions: Sequence[Regression],
    alone: Sequence[str],
    limit: float | None,
    groupings: Sequence[str],
    depth: int | None,
) -> str:
    """`alone` are the builds that only one side has, and `limit` is --fail-above in percent."""
    blocks = [f"### {_headline(regressions, limit)}", _totals(regressions)]
    if alone:
        blocks.append(f"Timed on one side only, and not judged: {', '.join(map(_name, alone))}.")
    for each in regressions:
        if limit is not None and (hidden := each.hidden_percent(limit)):
            blocks.append(f"The times of {_name(each.new.stage)} {too_noisy(hidden)}")
    for each in regressions:
        if len(regressions) > 1:
            blocks.append(f"#### {_pair(each)}")
        blocks += map(markdown.block, each.doubts)
        for by in groupings:
            blocks += _moved(each, by, None if by == "location" else depth)
        new, gone = each.new_and_gone()
        blocks += [*_findings("New findings", new), *_findings("Findings that are gone", gone)]
    while sum(len(block) + 2 for block in blocks) > _MOST_CHARACTERS and len(blocks) > 3:
        blocks[-2:] = ["The rest does not fit a comment. Pick one pair of builds with `-a` and `-b`."]
    return "\n\n".join(blocks)


def slowdown(regression: Regression) -> str:
    change = regression.totals.best
    assert change is not None
    amount = f"{change.delta_ms:.4g} ms" if change.percent is None else f"{change.percent:.1f}%"
    return f"{amount} slower by {'latency' if regression.totals.latency else 'the sum of its layers'}"


def too_noisy(hidden: float) -> str:
    return f"are so noisy that a slowdown of {hidden:.0f}% would pass. Measure on a quieter machine."


def _headline(regressions: Sequence[Regression], limit: float | None) -> str:
    slower = [each for each in regressions if each.exceeds(limit or 0)]
    if slower:
        worst = max(slower, key=lambda each: each.totals.best.percent or 0 if each.totals.best else 0)
        found = f"{_name(worst.new.stage)} is {slowdown(worst)}"
        return found if limit is None else f"Failed: {found}, above the limit of {limit:g}%"
    if all(each.totals.best is None for each in regressions):
        return "No times to compare"
    return (
        "No slowdown beyond the noise"
        if limit is None
        else f"Passed: no slowdown beyond {limit:g}% and the noise"
    )


def _totals(regressions: Sequence[Regression]) -> str:
    rows = [
        [_pair(each), title, *_figures(change)]
        for each in regressions
        for title, change in (("latency", each.totals.latency), ("sum of layers", each.totals.layers))
        if change
    ]
    if not rows:
        return "Give each of the two builds its profile."
    header = [
        "Builds",
        f"Total ({regressions[0].stat})",
        "Before, ms",
        "After, ms",
        "Change",
        "Noise, ms",
        "Verdict",
    ]
    return markdown.table(header, rows, [False, False, True, True, True, True, False])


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
