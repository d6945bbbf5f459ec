"""`stagemap compare`: before and after, and the gate that fails a slower build."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from stagemap import StagemapError
from stagemap._helpers.printing import printable
from stagemap.analysis import gate
from stagemap.analysis.ratios import Estimate
from stagemap.analysis.regression import Regression, Version, has_own_rows
from stagemap.analysis.timings import timed_stages, warn_of_doubts
from stagemap.cli.formats import print_table, records, show, with_total
from stagemap.cli.inputs import Inputs
from stagemap.cli.terminal import tell
from stagemap.comparing import forms, report
from stagemap.comparing.pairs import Pairs, chosen_pairs
from stagemap.errors import warn
from stagemap.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

_STATUS = {"within": 0, "beyond": 1, "unknown": 2}


def compare(options: Namespace) -> int:
    limit = options.fail_above
    if options.output:
        from stagemap.document.bundle import BUNDLE

        BUNDLE.check(options.output)  # refused now, not after the measuring
    if options.run:
        workspace, chosen = _run(options), Pairs([("before", "after")], [], [])
        versions = Version("before", "before"), Version("after", "after")
        regressions = [Regression(workspace._lineage, *versions, options.stat)]
    else:
        if options.budget is not None or options.tolerance is not None:
            raise StagemapError("--budget and --tolerance go with --run, which does the measuring.")
        inputs = _inputs(options)
        if options.all:
            return _compare_all(inputs, options)
        workspace, chosen = (
            inputs.workspace,
            chosen_pairs(inputs, options.a, options.b, is_gate=limit is not None),
        )
        on = inputs.optional_stage(options.on)
        regressions = [inputs.regression(pair, on, options.stat) for pair in chosen.builds]
    judged = None
    if limit is not None:
        missed = [gate.Judgement("unknown", reason) for reason in chosen.missed]
        judged = gate.Gate(limit, [*(gate.judge(each, limit) for each in regressions), *missed])
    _print(workspace, report.Subject(regressions, chosen, judged), options)
    if options.output:
        workspace.save(options.output, source_lines=options.source_lines)
    if judged is None:
        for reason in chosen.missed:
            warn(reason)
        return 0
    for verdict, reason in judged.judgements:
        tell(f"{report.OUTCOMES[verdict].lower()}: {reason}")
    return _STATUS[judged.verdict]


def _inputs(options: Namespace) -> Inputs:
    try:
        return Inputs(options)
    except StagemapError as error:
        if all(word.endswith(".py") for word in options.files):
            raise StagemapError(f"{error} To execute two scripts in turns, add --run.") from None
        raise


def _run(options: Namespace) -> Workspace:
    from stagemap.measure.paired import scripts, stages

    given = options.a, options.b, options.on, options.all, options.parent, options.runs, options.shapes
    if len(options.files) != 2 or any(given):
        raise StagemapError(
            "--run takes two scripts, the old one first, and none of -a, -b, --on, --all, --parent, --runs "
            "and --shapes."
        )

    def is_shown(found: Estimate) -> bool:
        limit = options.fail_above
        return (found.verdict if limit is None else gate.side_of(found, limit)) != "unknown"

    tolerance = None if options.tolerance is None else options.tolerance / 100
    return stages.workspace_of(scripts.measure(options.files, is_shown, options.budget, tolerance))


def _print(workspace: Workspace, subject: report.Subject, options: Namespace) -> None:
    regressions, by = subject.regressions, options.by
    if options.format in ("csv", "json"):
        tables = [_table(workspace, each, options) for each in regressions]
        show(_joined(regressions, tables), options.format)
        return
    warn_of_doubts(workspace._lineage, [each.old.stage for each in regressions])
    # A terminal has room for every row: of the grouping that was asked for, or of two builds' regions.
    is_whole = options.format == "table" and (by or all(each.has_one_source for each in regressions))
    groupings = ("location", "module") if by in (None, "region") else (by,)
    blocks = report.blocks(subject, () if is_whole else groupings, options.depth)
    print(forms.as_markdown(blocks) if options.format == "markdown" else forms.as_text(blocks))
    for each in regressions if is_whole else ():
        table = _table(workspace, each, options)
        print(f"\na: {printable(each.old.stage)}   b: {printable(each.new.stage)}")
        columns = [column for column in table.columns if column not in ("nodes_a", "nodes_b")]
        print_table(records(with_total(table, ["time_ms_a", "time_ms_b", "delta_ms"], "table")), columns)


def _table(workspace: Workspace, regression: Regression, options: Namespace) -> pd.DataFrame:
    old, new = regression.old, regression.new
    by = options.by or "region"
    if not has_own_rows(workspace._lineage, old, new, by):
        on = options.on and old.source
        return workspace.compare(old.stage, new.stage, by=by, on=on, depth=options.depth, stat=options.stat)
    return regression.table(by, options.depth)


def _joined(regressions: Sequence[Regression], tables: list[pd.DataFrame]) -> pd.DataFrame:
    """One table for a program. Where there are several pairs, each row names its own."""
    import pandas as pd

    if len(tables) < 2:
        return tables[0] if tables else pd.DataFrame()
    both = zip(regressions, tables, strict=True)
    return pd.concat([table.assign(stage_a=each.old.stage, stage_b=each.new.stage) for each, table in both])


def _compare_all(inputs: Inputs, options: Namespace) -> int:
    if options.a or options.b or options.fail_above is not None:
        raise StagemapError("--all shows every timed stage, so -a, -b and --fail-above do not go with it.")
    inputs.need_profile(None)
    by, on = "module" if options.by in (None, "region") else options.by, inputs.optional_stage(options.on)
    table = inputs.workspace.compare_all(by=by, on=on, depth=options.depth, stat=options.stat)
    table = with_total(table, list(table.columns[1:]), options.format)
    latencies = inputs.workspace.summary().set_index("stage").latency_ms[timed_stages(inputs.lineage)]
    if options.format in ("table", "markdown") and latencies.notna().any():
        table.loc[len(table)] = ["(latency)", *latencies]
    show(table, options.format)
    return 0
