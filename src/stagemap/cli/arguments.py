"""The commands' flags and help. Nothing heavy may be imported here."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from stagemap import __version__
from stagemap._helpers.printing import printable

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

    def grouping(self, *choices: str, default: str | None = None) -> None:
        """`default` describes one that is not the first choice."""
        about = f"what a row is (default: {default or choices[0]})"
        self.add_argument("--by", choices=choices, default=None if default else choices[0], help=about)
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
        parser.set_defaults(command=name, shapes=None)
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


GROUPINGS = (
    "module",
    "location",
    "function",
    "range",
    "op",
    "category",
    "node",
    "class",
    "role",
    "precision",
)

_ABOUT = """\
See a model's stages side by side, from PyTorch to what a runtime ran, with their
layers mapped, and follow a slow layer back to its source line."""

_OVERVIEW = """\
examples:
  stagemap view model.pt2 model.onnx layers.json profile.json
  stagemap timings model.pt2 model.onnx layers.json profile.json --by location
  stagemap compare model.onnx fp16=fp16.log int8=int8.log
  stagemap compare --run main/bench.py pr/bench.py --fail-above 5% --format markdown

A TensorRT engine's files come from:
  trtexec --onnx=model.onnx --profilingVerbosity=detailed --separateProfileRun \\
          --exportLayerInfo=layers.json --exportProfile=profile.json

exit status: 0 done, 1 diff found a difference or compare a slowdown, 2 bad input
or compare cannot judge, 3 a bug in stagemap
Run "stagemap COMMAND --help" for a command's options."""


def seconds(word: str) -> float:
    if not re.fullmatch(r"\d{1,9}(\.\d+)?", word) or not float(word):
        raise argparse.ArgumentTypeError(f"{word!r} is no number of seconds, such as 120")
    return float(word)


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

    memory = command(
        "memory", "list the lines that allocate tensors, and hold them at the peak", "run.stagemap"
    )
    memory.stage("--stage", help="whose memory (default: the first stage that has any)")
    memory.add_argument(
        "--by", choices=GROUPINGS, default="location", help="what a row is (default: location)"
    )

    findings = command("findings", "list likely performance problems and what to try", files)
    findings.stage("--stage", help="whose problems (default: every compiled or timed stage)")
    findings.stage("--against", help="explain the difference from this build (--stage: the last other one)")

    builds = "model.onnx fp16=a.json a.profile.json int8=b.json b.profile.json"
    compare = command("compare", "say whether one build or version is slower than another, and where", builds)
    compare.stage("-a", help="the build to compare with (default: the last build but one)")
    compare.stage("-b", help="the build to judge (default: the last build)")
    compare.grouping(
        "region", *GROUPINGS, default="lines and modules that moved; region for builds of one model"
    )
    compare.add_argument(
        "--run",
        action="store_true",
        help="the two files are Python scripts whose build() returns a callable: execute them, in turns",
    )
    compare.add_argument(
        "--budget", type=seconds, metavar="SECONDS", help="with --run: when to give up (default: 600)"
    )
    compare.add_argument(
        "--tolerance",
        type=percentage,
        metavar="PERCENT",
        help="with --run: how far the outputs may differ (default: 1%%, or 10%% in 16 bits)",
    )
    compare.output("RUN.stagemap", "also write both sides as a bundle")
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

    _add_sensitivity(commands)
    _add_profile(commands)
    _add_record(commands)
    _add_selftest(commands)
    return top, commands.parsers


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    words = list(sys.argv[1:] if argv is None else argv)
    top, commands = parsers()
    if words[:1] == ["record"]:  # all that follows the script is the script's
        return commands["record"].parse_args(words[1:])
    if words and words[0] in commands:
        return commands[words[0]].parse_intermixed_args(words[1:])  # a flag may stand between two files
    if not words:
        top.exit(2, top.format_help())
    return top.parse_args(words)


def _add_sensitivity(commands: Commands) -> None:
    parser = commands.add(
        "sensitivity",
        "rank the quantised operations by their harm to the outputs",
        "model.onnx int8.onnx --inputs samples.npz",
    )
    parser.stage("-a", help="the float ONNX model (default: the one that the other was made from)")
    parser.stage("-b", help="the quantised ONNX model (default: the last one)")
    parser.add_argument(
        "--inputs",
        action="append",
        metavar="PATH",
        help="samples: an .npy or .npz file, Polygraphy's saved inputs, or a folder of such files; "
        "may be repeated (default: random ones)",
    )
    parser.output("RUN.stagemap", "also write a bundle that holds the result as a colouring")


def _add_profile(commands: Commands) -> None:
    parser = commands.add(
        "profile",
        "run a model on each runtime, and set the times of its source lines side by side",
        "model.onnx -o run --runtime onnxruntime --runtime int8=onnxruntime --set int8.model=qdq.onnx",
        files=False,
    )
    parser.add_argument("files", nargs=1, metavar="MODEL", help="an ONNX file, or a .pt2 file with --trust")
    parser.add_argument("-o", "--output", metavar="FOLDER", help='keep the files, for "stagemap view FOLDER"')
    parser.add_argument(
        "--runtime",
        action="append",
        metavar="[NAME=]RUNTIME",
        help="eager, inductor, onnxruntime, openvino or tensorrt; may be repeated (default: all installed)",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME.SETTING=VALUE",
        help="a setting of one --runtime, as text or JSON, such as tensorrt.precision=fp16; may be repeated",
    )
    inputs = parser.add_mutually_exclusive_group()
    inputs.add_argument("--inputs", metavar="FILE.npz", help="the inputs, by name (default: random ones)")
    inputs.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="INPUT=1x3x224x224",
        help="the size of a random input; may be repeated",
    )
    parser.add_argument("--runs", type=int, metavar="N", help="timed runs (default: 20, or fewer after 5 s)")
    parser.add_argument("--warmup", type=int, default=3, metavar="N", help="runs before them (default: 3)")
    parser.add_argument(
        "--threads", type=int, metavar="N", help="CPU threads (default: the runtime's choice)"
    )
    parser.add_argument("--device", help="cpu, cuda or cuda:1 (default: where the model is)")
    parser.add_argument(
        "--timeout", type=float, default=1800, metavar="SECONDS", help="for each runtime (default: 1800)"
    )
    parser.add_argument("--trust", action="store_true", help="unpickle a .pt2, which runs any code in it")
    parser.add_argument(
        "--by",
        choices=("location", "function", "module", "class", "role", "op", "category", "node"),
        help="what a row is (default: the first of location, module and node that the file records)",
    )
    parser.stat()


def _add_selftest(commands: Commands) -> None:
    parser = commands.add(
        "selftest",
        "check stagemap's times on this machine's GPUs against a stopwatch",
        "--only tensorrt --device cuda:1",
        table=False,
        files=False,
    )
    parser.add_argument(
        "--only", action="append", default=[], metavar="CHECK", help="such as eager; may be repeated"
    )
    parser.add_argument("--device", help="cuda:N or cpu (default: the first two GPUs)")


def _add_record(commands: Commands) -> None:
    parser = commands.add(
        "record",
        "run a Python script, and list its slowest lines",
        "-o run.stagemap infer.py --batch 8",
        files=False,
    )
    parser.add_argument(
        "--by", choices=GROUPINGS, default="location", help="what a row is (default: location)"
    )
    parser.output("RUN.stagemap", 'also write a bundle, for "stagemap view RUN.stagemap"')
    parser.add_argument(
        "script", metavar="SCRIPT", help="it is run as by python, and its exit status is kept"
    )
    parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="ARGS", help="the script's own")
