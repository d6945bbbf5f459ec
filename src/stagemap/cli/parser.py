"""The parts that commands' parsers are made of. Nothing heavy may be imported here."""

from __future__ import annotations

import argparse
from typing import Any, NoReturn

from stagemap.cli.terminal import printable

_FILES = """\
Each FILE is known by its content: a model, a compiler's layers or log, a profile,
a folder of such files, or a bundle that "stagemap save" wrote. A profile goes to
the stage that it fits, or else is a stage itself. Stages are called pytorch, onnx,
tensorrt, tensorrt_2 and so on, unless you name them: NAME=FILE. A STAGE is such a
name or a position, counted from 0."""


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break with the next new flag.
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f'stagemap: error: {printable(message)}. See "{self.prog} --help".\n')

    def stage(self, flag: str, *, help: str) -> None:
        self.add_argument(flag, metavar="STAGE", help=help)

    def grouping(self, *choices: str) -> None:
        self.add_argument(
            "--by", choices=choices, default=choices[0], help="what a row is (default: %(default)s)"
        )
        self.stage("--on", help="the stage whose modules, operators or nodes these are (default: the source)")
        self.add_argument("--depth", type=int, metavar="N", help="cut module paths to their first N parts")
        self.stat()

    def stat(self) -> None:
        self.add_argument(
            "--stat",
            choices=("mean", "median"),
            help="each layer's time over the runs (default: mean, or median after stalls)",
        )

    def shapes(self) -> None:
        self.add_argument(
            "--shapes",
            metavar="NAME",
            help="of runs with different input shapes, use only these, such as 1x128",
        )

    def output(self, metavar: str, help: str, *, required: bool = False) -> None:
        self.add_argument("-o", "--output", metavar=metavar, required=required, help=help)
        self.add_argument(
            "--no-source-lines",
            dest="source_lines",
            action="store_false",
            help="leave out stack traces, which hold lines of your code",
        )


class Commands:
    """The commands of the top parser."""

    def __init__(self, top: Parser) -> None:
        self._action = top.add_subparsers(dest="command", title="commands", metavar="COMMAND", required=True)
        self.parsers: dict[str, Parser] = self._action.choices

    def add(self, name: str, purpose: str, example: str, *, table: bool = True, files: bool = True) -> Parser:
        """A new command. With `files` it reads a workspace, and with `table` it prints one."""
        parser = self._action.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}." + f"\n\n{_FILES}" * files,
            epilog=f"example:\n  stagemap {name} {example}",
        )
        parser.set_defaults(command=name, run=None, shapes=None)
        if files:
            parser.add_argument("files", nargs="+", metavar="FILE", help="a stage, a profile or a bundle")
            parser.add_argument(
                "--parent",
                action="append",
                default=[],
                metavar="CHILD=PARENT",
                help="say which stage another was made from, if the guess is wrong; may be repeated",
            )
            parser.add_argument(
                "--runs",
                type=int,
                metavar="N",
                help="how many inferences a profile adds up, if it does not say",
            )
        if table:
            parser.add_argument(
                "--format",
                choices=("table", "csv", "json", "markdown"),
                default="table",
                help="table and markdown are for reading; csv and json have every column (default: table)",
            )
        return parser
