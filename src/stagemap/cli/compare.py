"""`stagemap compare`: two builds side by side, and the gate that fails a slower one."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from stagemap import StagemapError
from stagemap.analysis.gate import Judgement
from stagemap.analysis.regression import Regression, Version
from stagemap.analysis.timings import timed_stages, warn_of_doubts
from stagemap.cli import pairs, report
from stagemap.cli.formats import print_table, records, show, with_total
from stagemap.cli.inputs import Inputs
from stagemap.cli.terminal import printable, tell
from stagemap.errors import warn

if TYPE_CHECKING:
    import pandas as pd

_STATUS = {"within": 0, "beyond": 1, "unknown": 2}


def compare(options: Namespace) -> int:
    inputs, limit = Inputs(options), options.fail_above
    if options.all:
        return _compare_all(inputs, options)
    chosen = pairs.chosen(inputs, options.a, options.b, is_gate=limit is not None)
    regressions = [_regression(inputs, pair, options) for pair in chosen.builds]
    gate = None
    if limit is not None:
        missed = [Judgement("unknown", reason) for reason in chosen.missed]
        gate = report.Gate(limit, [*(each.judged(limit) for each in regressions), *missed])
    if options.format == "markdown":
        stages = [stage for pair in chosen.builds for stage in pair]
        warn_of_doubts(inputs.lineage, stages)
        groupings = ("module", "location") if options.by == "region" else (options.by,)
        print(report.markdown_report(regressions, chosen, gate, groupings, options.depth))
    elif options.format == "table":
        for i, each in enumerate(regressions):
            print(end="\n" * bool(i))
            _print_pair(each, _table(inputs, each, options))
    else:
        show(_joined(regressions, [_table(inputs, each, options) for each in regressions]), options.format)
    if gate is None:
        for reason in chosen.missed:
            warn(reason)
        return 0
    for verdict, reason, *_ in gate.judgements:
        tell(f"{report.OUTCOMES[verdict].lower()}: {reason}")
    return _STATUS[gate.verdict]


def _regression(inputs: Inputs, pair: tuple[str, str], options: Namespace) -> Regression:
    on = inputs.optional_stage(options.on)
    old, new = (Version(stage, on or inputs.own_source(stage)) for stage in pair)
    return Regression(inputs.lineage, old, new, options.stat)


def _table(inputs: Inputs, regression: Regression, options: Namespace) -> pd.DataFrame:
    a, b, on = regression.old.stage, regression.new.stage, inputs.optional_stage(options.on)
    if options.by == "region" or regression.old.source == regression.new.source:
        return inputs.workspace.compare(a, b, by=options.by, on=on, depth=options.depth, stat=options.stat)
    # A module or a line that only the second version has gets a row of its own.
    table = regression.table(options.by, options.depth)
    warn_of_doubts(inputs.lineage, (a, b))
    for doubt in regression.doubts:
        warn(doubt)
    return table


def _print_pair(regression: Regression, table: pd.DataFrame) -> None:
    print(printable(f"a: {regression.old.stage}   b: {regression.new.stage}"))
    columns = [column for column in table.columns if column not in ("nodes_a", "nodes_b")]
    print_table(records(with_total(table, ["time_ms_a", "time_ms_b", "delta_ms"], "table")), columns)
    if latency := regression.totals.latency:
        print(
            f"\nlatency: {latency.a_ms:.4f} to {latency.b_ms:.4f} ms ({latency.percent or 0:+.1f}%, "
            f"noise {latency.noise_ms:.4f} ms): {latency.verdict}"
        )


def _joined(regressions: list[Regression], tables: list[pd.DataFrame]) -> pd.DataFrame:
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
    by, on = "module" if options.by == "region" else options.by, inputs.optional_stage(options.on)
    table = inputs.workspace.compare_all(by=by, on=on, depth=options.depth, stat=options.stat)
    table = with_total(table, list(table.columns[1:]), options.format)
    latencies = inputs.workspace.summary().set_index("stage").latency_ms[timed_stages(inputs.lineage)]
    if options.format in ("table", "markdown") and latencies.notna().any():
        table.loc[len(table)] = ["(latency)", *latencies]
    show(table, options.format)
    return 0
