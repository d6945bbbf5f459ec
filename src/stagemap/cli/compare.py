"""`stagemap compare`: two builds side by side, and the gate that fails a slower one."""

from __future__ import annotations

from argparse import Namespace

from stagemap import StagemapError
from stagemap.analysis.regression import Regression, Version
from stagemap.analysis.timings import warn_of_doubts
from stagemap.cli import report
from stagemap.cli.formats import Record, print_table, show, with_total
from stagemap.cli.inputs import Inputs
from stagemap.cli.terminal import printable, tell
from stagemap.errors import warn


def compare(options: Namespace) -> int:
    inputs = Inputs.of(options)
    if options.all:
        return _compare_all(inputs, options)
    namesakes = inputs.counterparts() if options.a is None and options.b is None else []
    pairs = [(a, b) for a, b in namesakes if a and b]
    alone = [a or b or "" for a, b in namesakes if not (a and b)] if pairs else []
    pairs = pairs or [inputs.pair(options.a, options.b, builds=True)]
    regressions = [_regression(inputs, pair, options) for pair in pairs]
    limit = options.fail_above
    for each in regressions:
        if limit is not None and each.totals.best is None:
            raise StagemapError(
                f"--fail-above needs the times of both {each.old.stage!r} and {each.new.stage!r}. "
                "Give each its profile, or its latency."
            )
    if options.format == "markdown":
        warn_of_doubts(inputs.workspace._lineage, [stage for pair in pairs for stage in pair], options.stat)
        groupings = ("module", "location") if options.by == "region" else (options.by,)
        print(report.markdown_report(regressions, alone, limit, groupings, options.depth))
    else:
        _print_regions(inputs, regressions[-1], options)
    if alone and limit is not None:
        warn(f"Only one of the two times {', '.join(map(repr, alone))}, so --fail-above does not judge that.")
    for each in regressions:
        if limit is not None and (hidden := each.hidden_percent(limit)):
            warn(f"The times of {each.new.stage!r} {report.too_noisy(hidden)}")
    failed = [each for each in regressions if limit is not None and each.exceeds(limit)]
    for each in failed:
        tell(f"{each.new.stage!r} is {report.slowdown(each)} than {each.old.stage!r}, above {limit:g}%.")
    return 1 if failed else 0


def _regression(inputs: Inputs, pair: tuple[str, str], options: Namespace) -> Regression:
    on = inputs.optional_stage(options.on)
    old, new = (Version(stage, on or inputs.own_source(stage)) for stage in pair)
    return Regression(inputs.workspace._lineage, old, new, options.stat)


def _print_regions(inputs: Inputs, regression: Regression, options: Namespace) -> None:
    a, b, on = regression.old.stage, regression.new.stage, inputs.optional_stage(options.on)
    if options.by == "region" or regression.old.source == regression.new.source:
        table = inputs.workspace.compare(a, b, by=options.by, on=on, depth=options.depth, stat=options.stat)
    else:  # a module or a line that only the second version has gets a row of its own
        table = regression.table(options.by, options.depth)
        warn_of_doubts(inputs.workspace._lineage, (a, b), options.stat)
        for doubt in regression.doubts:
            warn(doubt)
    columns = [column for column in table.columns if column not in ("nodes_a", "nodes_b")]

    def print_builds(rows: list[Record]) -> None:
        print(printable(f"a: {a}   b: {b}"))
        print_table(rows, columns)
        if latency := regression.totals.latency:
            print(
                f"\nlatency: {latency.a_ms:.4f} to {latency.b_ms:.4f} ms ({latency.percent or 0:+.1f}%, "
                f"noise {latency.noise_ms:.4f} ms): {latency.verdict}"
            )

    show(
        with_total(table, ["time_ms_a", "time_ms_b", "delta_ms"], options.format),
        options.format,
        print_builds,
    )


def _compare_all(inputs: Inputs, options: Namespace) -> int:
    if options.a or options.b or options.fail_above is not None:
        raise StagemapError("--all shows every timed stage, so -a, -b and --fail-above do not go with it.")
    inputs.need_profile(None)
    by, on = "module" if options.by == "region" else options.by, inputs.optional_stage(options.on)
    table = inputs.workspace.compare_all(by=by, on=on, depth=options.depth, stat=options.stat)
    stages = list(table.columns[1:])
    table = with_total(table, stages, options.format)
    latencies = inputs.workspace.summary().set_index("stage").latency_ms[stages]
    if options.format in ("table", "markdown") and latencies.notna().any():
        table.loc[len(table)] = ["(latency)", *latencies]
    show(table, options.format)
    return 0
