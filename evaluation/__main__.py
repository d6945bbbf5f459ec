"""Score stagemap against cases with known answers. docs/evaluation.md explains the figures."""

from __future__ import annotations

import argparse
from pathlib import Path

from evaluation import gates, published, scoring, suites, table
from evaluation.case import SPLITS


def line(label: str, figures: scoring.Figures) -> str:
    placed = f"  placed {figures.placed:.1%}" if figures.placed else ""
    return f"{label:<44} right {figures.right:6.1%}  wrong {figures.wrong:5.1%}{placed}"


def print_run(options: argparse.Namespace) -> None:
    results = [
        result
        for suite in options.suites
        for result in scoring.score(options.command, suite, options.split, options.only, options.baseline)
    ]
    if not results:
        raise SystemExit(f"The run {options.command} has no such cases in {' or '.join(options.suites)}.")
    for result in results if options.verbose else ():
        for mistake in result.mistakes:
            print(f"  {result.case.name} | {mistake}")
    for group, figures in scoring.by_group(results).items():
        print(line(group, figures))
    for level, false in scoring.false_by_level(results).items():
        print(f"{level:<44} links {false.whole:6}  wrong {false.value:5.1%}")
    sure, false = scoring.sure_links(results)
    if sure.part:
        print(
            f"{f'probability {scoring.SURE} or more':<44} links {sure.value:6.1%}  wrong {false.value:5.1%}"
        )
    print(line("mean", scoring.mean(results)))


def print_tables(options: argparse.Namespace) -> None:
    if options.write and published.folder() is None:
        raise SystemExit(f"That would empty the page's last column. First {published.HOW_TO_GET}.")
    lines = []
    for text in table.lines():
        print(text, flush=True)
        lines.append(text)
    if options.write:
        table.write("\n".join(lines))


def download(options: argparse.Namespace) -> None:
    try:
        for path in published.download(published.manifest(), options.folder):
            print(path, flush=True)
    except published.DownloadError as error:
        raise SystemExit(str(error)) from None
    print(f"Set {published.VARIABLE} to {options.folder.resolve()}. Each file keeps its own licence.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m evaluation", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    command = commands.add_parser("table", help="print the tables of docs/evaluation.md")
    command.add_argument("--write", action="store_true", help="also put them into that page")
    command.set_defaults(act=print_tables)
    command = commands.add_parser("record", help="make today's figures the ones that the tests hold")
    command.set_defaults(act=lambda _: gates.record())
    command = commands.add_parser("download", help="fetch the files that others published, from GitHub")
    command.add_argument("folder", type=Path)
    command.set_defaults(act=download)
    suite_help = "; ".join(f"{suite}: {text}" for suite, text in suites.SUITES.items())
    for run, text in suites.RUNS.items():
        command = commands.add_parser(run, help=f"score {text}")
        command.add_argument("suites", nargs="+", choices=list(suites.SUITES), help=suite_help)
        command.add_argument("--split", choices=SPLITS)
        command.add_argument("--only", nargs="+", default=(), metavar="ARCHITECTURE")
        command.add_argument("-v", "--verbose", action="store_true", help="list the mistakes")
        command.set_defaults(act=print_run, baseline=False)
        if run in suites.LINK_RUNS:
            command.add_argument("--baseline", action="store_true", help="score a join on equal names")
    options = parser.parse_args()
    options.act(options)


if __name__ == "__main__":
    main()
