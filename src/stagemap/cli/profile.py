"""`stagemap profile`: run a model's file on each runtime. Nothing heavy may be imported at the top."""

from __future__ import annotations

import json
import re
from argparse import Namespace
from typing import Any

from stagemap.cli.parser import Commands
from stagemap.errors import StagemapError


def add_parser(commands: Commands) -> None:
    parser = commands.add(
        "profile",
        "run a model on each runtime, and set the times of its source lines side by side",
        "model.onnx -o run --runtime onnxruntime --runtime int8=onnxruntime --set int8.model=qdq.onnx",
        files=False,
    )
    parser.set_defaults(run=run)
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
        help="a setting of one --runtime, as text or JSON, such as tensorrt.flags=--fp16; may be repeated",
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
    parser.add_argument("--runs", type=int, default=20, metavar="N", help="timed runs (default: 20)")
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
        choices=("location", "module", "class", "role", "op", "category", "node"),
        help="what a row is (default: the first of location, module and node that the file records)",
    )
    parser.stat()


def run(options: Namespace) -> None:
    from stagemap import profile
    from stagemap.cli.formats import show, with_total
    from stagemap.measure.onnx_source import random_inputs

    shapes = dict(map(_shape, options.shape))
    workspace = profile(
        options.files[0],
        random_inputs(options.files[0], shapes) if shapes else options.inputs,
        runtimes=_runtimes(options.runtime, options.set),
        folder=options.output,
        runs=options.runs,
        warmup=options.warmup,
        threads=options.threads,
        device=options.device,
        timeout=options.timeout,
        trust=options.trust,
    )
    nodes = workspace[0].nodes
    recorded = (column for column in ("location", "module") if nodes[column].fillna("").any())
    table = workspace.compare_all(by=options.by or next(recorded, "node"), stat=options.stat)
    show(with_total(table, list(table.columns[1:]), options.format), options.format)


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    if not (found := re.fullmatch(r"(.+)[=:](\d+(?:x\d+)*)", text)):
        raise StagemapError(
            f"--shape is {text!r}. Give an input's name and its sizes, as in image=1x3x224x224."
        )
    return found[1], tuple(map(int, found[2].split("x")))


def _runtimes(named: list[str] | None, settings: list[str]) -> dict[str, dict[str, Any]] | None:
    builds: dict[str, dict[str, Any]] = {}
    for text in named or ():
        name, _, runtime = text.rpartition("=")
        if (name or runtime) in builds:
            raise StagemapError(
                f"--runtime names {name or runtime!r} twice. Name each build: NAME={runtime}."
            )
        builds[name or runtime] = {"runtime": runtime}
    for text in settings:
        target, equals, value = text.partition("=")
        name, _, setting = target.rpartition(".")
        if not equals or name not in builds:
            raise StagemapError(
                f"--set is {text!r}. Give NAME.SETTING=VALUE, where NAME is that of a --runtime, "
                "as in --runtime tensorrt --set tensorrt.flags=--fp16."
            )
        try:
            builds[name][setting] = json.loads(value)
        except ValueError as error:
            if value.startswith(("{", "[")):
                raise StagemapError(f"The value of --set {target} is not valid JSON ({error}).") from error
            builds[name][setting] = value
    return builds or None
