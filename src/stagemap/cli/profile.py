"""`stagemap profile`: run a model's file on each runtime."""

from __future__ import annotations

import json
import re
from argparse import Namespace
from typing import Any

import stagemap
from stagemap.cli.formats import show, with_total
from stagemap.errors import StagemapError


def profile(options: Namespace) -> None:
    from stagemap.measure.onnx_source import random_inputs

    shapes = dict(map(_shape, options.shape))
    workspace = stagemap.profile(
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
                "as in --runtime tensorrt --set tensorrt.precision=fp16."
            )
        try:
            builds[name][setting] = json.loads(value)
        except ValueError as error:
            if value.startswith(("{", "[")):
                raise StagemapError(f"The value of --set {target} is not valid JSON ({error}).") from error
            builds[name][setting] = value
    return builds or None
