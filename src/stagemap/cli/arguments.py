"""The commands' flags and help. Nothing heavy may be imported here."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from stagemap import __version__
from stagemap.cli.terminal import printable

GROUPINGS = ("module", "location", "op", "category", "node", "class", "role", "precision")

_ABOUT = """\
See a model's PyTorch, ONNX and TensorRT graphs side by side, with their layers
mapped, and follow a slow layer back to its source line."""

_OVERVIEW = """\
examples:
  stagemap view model.pt2 model.onnx layers.json profile.json
  stagemap timings model.pt2 model.onnx layers.json profile.json --by location
  stagemap compare model.onnx fp16=fp16.log int8=int8.log

A TensorRT engine's files come from:
  trtexec --onnx=model.onnx --profilingVerbosity=detailed --separateProfileRun \\
          --exportLayerInfo=layers.json --exportProfile=profile.json

exit status: 0 done, 1 diff found a difference, 2 bad input, 3 a bug in stagemap
Run "stagemap COMMAND --help" for a command's options."""

_FILES = """\
Each FILE is known by its content: a .pt2, an ONNX model, TensorRT's layer JSON
or log, a MAX graph, a profile, or a bundle that "stagemap save" wrote. A profile
belongs to the stage before it. Stages are called pytorch, onnx, tensorrt,
tensorrt_2 and so on, unless you name them: NAME=FILE. A STAGE is such a name or
a position, counted from 0."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break with the next new flag.
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f'stagemap: error: {printable(message)}. See "{self.prog} --help".\n')

    def stage(self, *flags: str, help: str, dest: str | None = None) -> None:
        self.add_argument(*flags, metavar="STAGE", help=help, dest=dest)

    def grouping(self, *choices: str) -> None:
        self.add_argument(
            "--by", choices=choices, default=choices[0], help="what a row is (default: %(default)s)"
        )
        self.stage("--on", help="the stage whose modules, operators or nodes these are (default: the source)")
        self.add_argument("--depth", type=int, metavar="N", help="cut module paths to their first N parts")

    def output(self, metavar: str, help: str, *, required: bool = False) -> None:
        self.add_argument("-o", "--output", metavar=metavar, required=required, help=help)
        self.add_argument(
            "--no-source-lines",
            dest="source_lines",
            action="store_false",
            help="leave out stack traces, which hold your paths and lines of your code",
        )


def parsers() -> tuple[_Parser, dict[str, _Parser]]:
    """The top parser, and that of each command."""
    top = _Parser(prog="stagemap", description=_ABOUT, epilog=_OVERVIEW)
    top.add_argument("--version", action="version", version=f"stagemap {__version__}")
    commands = top.add_subparsers(dest="command", title="commands", metavar="COMMAND", required=True)

    def command(name: str, purpose: str, example: str, *, table: bool = True) -> _Parser:
        parser = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.\n\n{_FILES}",
            epilog=f"example:\n  stagemap {name} {example}",
        )
        parser.set_defaults(command=name)
        parser.add_argument("files", nargs="+", metavar="FILE", help="a stage, a profile or a bundle")
        parser.add_argument(
            "--parent",
            action="append",
            default=[],
            metavar="CHILD=PARENT",
            help="say which stage another was made from, if the guess is wrong; may be repeated",
        )
        if table:
            parser.add_argument(
                "--format",
                choices=("table", "csv", "json"),
                default="table",
                help="table is for reading; csv and json have every column in full (default: table)",
            )
        return parser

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

    diff = command("diff", "align two models, and exit with 1 if they differ", "old.onnx new.onnx")
    diff.stage("-a", help="the left column (default: the first of two files)")
    diff.stage("-b", help="the right column (default: the last stage)")
    diff.add_argument("--changes", action="store_true", help="leave out what is the same in both")

    save = command(
        "save", "write a bundle that opens without the files", f"{files} -o run.stagemap", table=False
    )
    save.output("RUN.stagemap", "the bundle to write", required=True)
    save.add_argument("--notes", metavar="TEXT", help="a note to keep in the bundle")
    return top, dict(commands.choices)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    words = list(sys.argv[1:] if argv is None else argv)
    top, commands = parsers()
    if words and words[0] in commands:
        return commands[words[0]].parse_intermixed_args(words[1:])  # a flag may stand between two files
    if not words:
        top.exit(2, top.format_help())
    return top.parse_args(words)
