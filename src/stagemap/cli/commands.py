"""What each command does. One returns its exit status if that can be other than 0."""

from __future__ import annotations

import os
import shutil
import sys
import textwrap
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from stagemap import StagemapError
from stagemap._helpers import markdown
from stagemap.cli.compare import compare
from stagemap.cli.formats import Record, cell, print_rows, show, show_timings, with_total
from stagemap.cli.inputs import Inputs
from stagemap.cli.profile import profile
from stagemap.cli.record import record
from stagemap.cli.selftest import selftest
from stagemap.cli.sensitivity import sensitivity
from stagemap.cli.terminal import tell
from stagemap.errors import suggestion
from stagemap.ir.graph import Graph

_MARKS = {"same": "", "removed": "<", "inserted": ">", "unknown": "?"}  # as sdiff has them; else "|"


def view(options: Namespace) -> None:
    inputs = Inputs(options)
    if options.output is not None:
        inputs.workspace.to_html(options.output, source_lines=options.source_lines)
        return
    import tempfile
    import webbrowser

    page = Path(tempfile.mkdtemp(prefix="stagemap-")) / "view.html"  # it must outlive this process
    inputs.workspace.to_html(page, source_lines=options.source_lines)
    print(page, flush=True)
    # Without a display, webbrowser would start a text browser, which cannot draw the page.
    screen = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    if not (screen and webbrowser.open(page.as_uri())):
        tell("no browser could be opened. The page works offline, on any machine that you copy it to.")


def save(options: Namespace) -> None:
    inputs = Inputs(options)
    if options.notes is not None:
        inputs.workspace.notes = options.notes
    inputs.workspace.save(options.output, source_lines=options.source_lines)


def summary(options: Namespace) -> None:
    show(Inputs(options).workspace.summary(), options.format)


def mapping(options: Namespace) -> None:
    inputs = Inputs(options)
    inputs.need_two_stages()
    a, b = inputs.stage(options.a or "0"), inputs.stage(options.b or "-1")
    if options.a is None and options.b is None:
        a, b = inputs.lineage.ends()
    columns = ["source", "target", "kind", "confidence", "source_module", "source_location"]
    header = [a, b, "kind", "confidence", "module", "location"]
    table = inputs.workspace.mapping(a, b)
    show(table, options.format, lambda rows: print_rows(options.format, rows, columns, header))


def trace(options: Namespace) -> None:
    inputs = Inputs(options)
    lineage = inputs.lineage
    stages = lineage.names if options.stage is None else [inputs.stage(options.stage)]
    for node in options.node:
        holders = [name for name in stages if _has(lineage.graphs[name], node)]
        if not holders:
            near = suggestion(node, (known for name in stages for known in lineage.graphs[name].index))
            raise StagemapError(
                f'There is no node {node!r} in {", ".join(stages)}.{near} "stagemap map" lists them.'
            )
        stages = holders
    show(inputs.workspace.trace(stages[-1], options.node), options.format)


def timings(options: Namespace) -> None:
    inputs = Inputs(options)
    stage, on = inputs.optional_stage(options.stage), inputs.optional_stage(options.on)
    inputs.need_profile(stage)
    table = inputs.workspace.timings(stage, by=options.by, on=on, depth=options.depth, stat=options.stat)
    show_timings(table, options.format)


def memory(options: Namespace) -> None:
    inputs = Inputs(options)
    table = inputs.workspace.memory(inputs.optional_stage(options.stage), by=options.by)
    show(with_total(table, list(table.columns[1:]), options.format), options.format)


def findings(options: Namespace) -> None:
    inputs = Inputs(options)
    stage, against = inputs.optional_stage(options.stage), inputs.optional_stage(options.against)
    table = inputs.workspace.findings(stage, against=against)
    show(table, options.format, lambda rows: _print_findings(rows, options.format))


def diff(options: Namespace) -> int:
    inputs = Inputs(options)
    a, b = inputs.pair(options.a, options.b, builds=False)
    table = inputs.workspace.diff(a, b)
    changed = table[table["kind"] != "same"]
    titles = [f"{name} ({inputs.lineage.graphs[name].file.name})" for name in (a, b)]

    def print_columns(rows: list[Record]) -> None:
        for row in rows:
            row["mark"], row["changes"] = _MARKS.get(row["kind"], "|"), row["changes"] or ""
            row["kind"] = row["kind"] if row["mark"] else ""
        columns = ["element", "a", "mark", "b", "kind", "changes"]
        print_rows(options.format, rows, columns, ["element", titles[0], "", titles[1], "kind", "changes"])
        counts = ", ".join(f"{count} {kind}" for kind, count in changed["kind"].value_counts().items())
        print(f"\n{len(changed)} of {len(table)} rows differ: {counts}." if counts else "\nNo differences.")

    show(changed if options.changes else table, options.format, print_columns)
    return int(len(changed) > 0)


_NAMED_ALIKE = (
    view,
    summary,
    trace,
    timings,
    memory,
    findings,
    compare,
    diff,
    save,
    sensitivity,
    profile,
    record,
    selftest,
)
COMMANDS: dict[str, Callable[[Namespace], int | None]] = {"map": mapping} | {
    f.__name__: f for f in _NAMED_ALIKE
}


def _has(graph: Graph, name: str) -> bool:
    """A node also goes by the tensor that it writes."""
    return name in graph.index or name in graph.writers


def _print_findings(rows: list[Record], form: str) -> None:
    width = min(shutil.get_terminal_size().columns, 100)
    blocks = []
    for row in rows:
        time = "" if row["time_ms"] is None else f", {cell(row['time_ms'])} ms"
        if "time_ms_a" in row:  # a part of a difference
            time = f", {row['time_ms']:+.4g} ms"
        if form == "markdown":
            title = f"{markdown.code(row['rule'])} in {markdown.code(row['stage'])}{time}"
            blocks.append(f"{title}\n\n{markdown.block(row['message'])}")
            continue
        texts = [cell(row["message"]), *([f"Layers: {cell(row['nodes'])}"] if row["nodes"] else [])]
        lines = [line for text in texts for line in textwrap.wrap(text, width - 2, break_on_hyphens=False)]
        blocks.append("\n  ".join([f"{row['rule']} in {cell(row['stage'])}{time}", *lines]))
    if rows and "time_ms_a" in rows[0]:
        a, b = (sum(row[column] for row in rows) for column in ("time_ms_a", "time_ms_b"))
        blocks.append(f"In all, the layers go from {a:.4g} to {b:.4g} ms: {b - a:+.4g} ms.")
    print("\n\n".join(blocks) or "No findings.")
