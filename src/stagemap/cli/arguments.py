"""The commands' flags and help. Nothing heavy may be imported here."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Sequence

from stagemap import __version__
from stagemap.cli import profile, sensitivity
from stagemap.cli.parser import Commands, Parser

GROUPINGS = ("module", "location", "op", "category", "node", "class", "role", "precision")

_ABOUT = """\
See a model's stages side by side, from PyTorch to what a runtime ran, with their
layers mapped, and follow a slow layer back to its source line."""

_OVERVIEW = """\
examples:
  stagemap view model.pt2 model.onnx layers.json profile.json
  stagemap timings model.pt2 model.onnx layers.json profile.json --by location
  stagemap compare model.onnx fp16=fp16.log int8=int8.log
  stagemap compare main.stagemap pr.stagemap --fail-above 5% --format markdown

A TensorRT engine's files come from:
  trtexec --onnx=model.onnx --profilingVerbosity=detailed --separateProfileRun \\
          --exportLayerInfo=layers.json --exportProfile=profile.json

exit status: 0 done, 1 diff found a difference or compare a slowdown, 2 bad input
or compare cannot judge, 3 a bug in stagemap
Run "stagemap COMMAND --help" for a command's options."""


def percentage(text: str) -> float:
    number = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?(%?)", text)
    if number is None or (not number[2] and 0 < float(number[1]) < 1):  # 0.05 may mean 5% or 0.05%
        raise argparse.ArgumentTypeError(f"{text!r} is no percentage such as 5%")
    return float(number[1])


def parsers() -> tuple[Parser, dict[str, Parser]]:
    """The top parser, and that of each command."""
    top = Parser(prog="stagemap", description=_ABOUT, epilog=_OVERVIEW)
    top.add_argument("--version", action="version", version=f"stagemap {__version__}")
    commands = Commands(top)
    command = commands.add

    files = "model.pt2 model.onnx layers.json profile.json"
    view = command(
        "view", "draw the stages side by side in the browser", f"{files} -o page.html", table=False
    )
    view.output("PAGE.html", "write the page, which works offline, and open no browser")

    command("summary", "list the stages, their parents and how much of each is mapped", files)

    mapping = command(
        "map", "list the links between the nodes of two stages", f"{files} -a onnx --format csv"
    )
    mapping.stage("-a", help="the source of the links (default: the first stage)")
    mapping.stage("-b", help="their target (default: the last stage)")

    trace = command(
        "trace", "follow a node through every stage to its source line", f"{files} --node /fc/Gemm"
    )
    trace.add_argument("--node", action="append", required=True, metavar="NAME", help="may be repeated")
    trace.stage("--stage", help="the stage that it is in (default: the last that has such a node)")

    timings = command("timings", "add up a profile by module, source line or operator", f"{files} --depth 1")
    timings.stage("--stage", help="whose time (default: the last stage with a profile)")
    timings.grouping(*GROUPINGS)

    findings = command("findings", "list likely performance problems and what to try", files)
    findings.stage("--stage", help="whose problems (default: every compiled or timed stage)")

    builds = "model.onnx fp16=a.json a.profile.json int8=b.json b.profile.json"
    compare = command("compare", "set the times of two builds side by side", builds)
    compare.stage("-a", help="the build to compare with (default: the last build but one)")
    compare.stage("-b", help="the build to judge (default: the last build)")
    compare.grouping("region", *GROUPINGS)
    compare.add_argument(
        "--all", action="store_true", help="give every timed stage a column, by module unless --by"
    )
    compare.add_argument(
        "--fail-above",
        type=percentage,
        metavar="PERCENT",
        help="a limit on the slowdown, such as 5%%: exit with 0 if every build is shown to be within it, "
        "with 1 if one is shown to be beyond it, and else with 2",
    )

    diff = command("diff", "align two models, and exit with 1 if they differ", "old.onnx new.onnx")
    diff.stage("-a", help="the left column (default: the first of two files)")
    diff.stage("-b", help="the right column (default: the last stage)")
    diff.add_argument("--changes", action="store_true", help="leave out what is the same in both")

    save = command(
        "save", "write a bundle that opens without the files", f"{files} -o run.stagemap", table=False
    )
    save.output("RUN.stagemap", "the bundle to write", required=True)
    save.add_argument("--notes", metavar="TEXT", help="a note to keep in the bundle")

    for parser in (view, timings, findings, compare, save):
        parser.shapes()

    # A command with a file of its own adds itself here, and names its function with set_defaults(run=...).
    sensitivity.add_parser(commands)
    profile.add_parser(commands)
    return top, commands.parsers


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    words = list(sys.argv[1:] if argv is None else argv)
    top, commands = parsers()
    if words and words[0] in commands:
        return commands[words[0]].parse_intermixed_args(words[1:])  # a flag may stand between two files
    if not words:
        top.exit(2, top.format_help())
    return top.parse_args(words)
