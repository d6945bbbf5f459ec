"""`stagemap compare`: two builds side by side, and the gate that fails a slower one."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from stagemap import StagemapError
from stagemap.analysis.builds import stages_of
from stagemap.analysis.gate import Judgement
from stagemap.analysis.regression import Regression, Version
from stagemap.analysis.timings import timed_stages, warn_of_doubts
from stagemap.cli import report
from stagemap.cli.formats import print_table, records, show, with_total
from stagemap.cli.inputs import Inputs
from stagemap.cli.report import Pairs
from stagemap.cli.terminal import printable, tell
from stagemap.document.document import FAILURE_NOTE
from stagemap.document.parents import COMPILED
from stagemap.errors import warn

if TYPE_CHECKING:
    import pandas as pd

_STATUS = {"within": 0, "beyond": 1, "unknown": 2}


def compare(options: Namespace) -> int:
    inputs, limit = Inputs(options), options.fail_above
    if options.all:
        return _compare_all(inputs, options)
    chosen = chosen_pairs(inputs, options.a, options.b, is_gate=limit is not None)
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


# Which builds `stagemap compare` sets against each other.


def chosen_pairs(inputs: Inputs, a: str | None, b: str | None, *, is_gate: bool) -> Pairs:
    """Of two bundles or folders, each build with its namesake. A gate never guesses among several."""
    sides = _builds_by_argument(inputs)
    if a is not None or b is not None:
        pair = _named(inputs, list(sides.values()), a, b)
        if is_gate and pair[0] == pair[1]:
            raise StagemapError(f"-a and -b both name {pair[0]!r}. Name two builds: summary lists them.")
        return Pairs([pair], [], [])
    every = [stage for side in sides.values() for stage in side]
    if len(sides) == 2 and any(inputs.own_names[stage] for stage in every):
        found = _namesakes(inputs, *sides.values())
        if found.builds or is_gate:
            return found
    if not is_gate:
        return Pairs([inputs.pair(None, None, builds=True)], _failures(inputs), [])
    if len(every) < 2:
        raise StagemapError(
            "--fail-above needs the times of both builds. Give each its profile, or its latency."
        )
    # Beside two builds from one place, another file is likely meant as the side to judge.
    if len(every) > 2 or (len(sides) == 1 and len(inputs.arguments) > 1):
        raise StagemapError(
            f"--fail-above cannot tell which of {', '.join(map(repr, every))} to judge against which. "
            "Give each side as one bundle or folder with its times, or name two builds with -a and -b."
        )
    return Pairs([(every[0], every[1])], _failures(inputs), [])


def _named(inputs: Inputs, sides: list[list[str]], a: str | None, b: str | None) -> tuple[str, str]:
    """Of two bundles or folders, -a names a build of the first, and -b one of the second."""
    if len(sides) == 2:
        first, second = ({inputs.own_names[stage] or stage: stage for stage in side} for side in sides)
        if (a or b) in first and (b or a) in second:
            return first[a or b or ""], second[b or a or ""]
    return inputs.pair(a, b, builds=True)


def _builds_by_argument(inputs: Inputs) -> dict[int, list[str]]:
    """The stages that are timed or should be, for each argument that has any."""
    lineage = inputs.lineage
    found: dict[int, list[str]] = {}
    for name in lineage.names:
        graph, position = lineage.graphs[name], inputs.given_by[name]
        is_timed = graph.profile is not None or graph.run.latency_ms is not None
        has_timed_copy = any(
            lineage.parents[other] == name and inputs.given_by[other] == position for other in lineage.names
        )
        is_build = is_timed or (graph.level >= COMPILED and not has_timed_copy)
        if is_build and name == min(stages_of(lineage, name), key=lineage.names.index):
            found.setdefault(position, []).append(name)
    return dict(sorted(found.items()))


def _namesakes(inputs: Inputs, base: list[str], other: list[str]) -> Pairs:
    names = inputs.own_names
    if len(base) == len(other) == 1 and not (names[base[0]] and names[other[0]]):  # one is a plain file
        return Pairs([(base[0], other[0])], _failures(inputs), [])
    by_name = {names[stage]: stage for stage in other}
    paired, missed = [], []
    failed = inputs.lineage.graphs[other[0]].about.failed_builds
    for stage in base:
        if namesake := by_name.pop(names[stage], None):
            paired.append((stage, namesake))
        elif names[stage] not in failed:
            missed.append(
                f"{names[stage] or stage!r} is not in {inputs.path_of(other[0])}, which has "
                f"{', '.join(repr(names[each] or each) for each in other)}. "
                "Time it there under the same name, or name two builds with -a and -b."
            )
    return Pairs(paired, [*_failures(inputs), *missed], list(by_name.values()))


def _failures(inputs: Inputs) -> list[str]:
    failed = {stage: inputs.lineage.graphs[stage].about.failed_builds for stage in inputs.given_by}
    places = list(dict.fromkeys((name, inputs.path_of(stage)) for stage in failed for name in failed[stage]))
    if not places:  # a bundle of stagemap 0.1 tells of them only in its notes
        noted = {told["build"] for told in FAILURE_NOTE.finditer(inputs.workspace.notes) if told["build"]}
        places = [(name, "a capture") for name in sorted(noted)]
    return [
        f"{name!r} failed in {path}, so it has no times. Fix that, or leave it out of both sides."
        for name, path in places
    ]
