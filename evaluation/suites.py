"""Which cases there are. A suite is a set of files, and a run is a question that is asked of them.

with tempfile.TemporaryDirectory() as scratch:
    for case in suites.link_cases("tensorrt-names", "wide", Path(scratch), split="development"):
        table = stagemap.Workspace([case.source, case.second]).mapping(0, 1)
        labels = [pair in case.truth for pair in zip(table.source, table.target) if case.is_scored(pair)]
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from evaluation import archives, engines, exports, published, respelling
from evaluation.case import LinkCase, TimeCase, split_of

SUITES = {
    "small": "five small models with their weights, and two TensorRT-RTX engines",
    "wide": "many architectures without their weights, compiled by TensorRT-RTX and by ONNX Runtime",
    "synthetic": "made-up engines of the wide models, in the manner of classic TensorRT",
    "published": "real engines and profiles that others published",
}
LINK_RUNS = {
    "export": ".pt2 and ONNX files as they were written",
    "export-blind": "the same, with the second file's names, metadata and order removed",
    "rewrites": "dynamic and weight-only quantisation, and ONNX Runtime's transformer optimiser",
    "rewrites-blind": "the same, with the second file's names, metadata and order removed",
    "tensorrt": "an ONNX file and a detailed layer file",
    "tensorrt-blind": "the same without Metadata, as TensorRT 8.5 and older write it",
    "tensorrt-names": "an ONNX file and layer names, as TensorRT writes by default",
    "tensorrt-respelt": "layer names, with kernels spelt as other releases spell them",
    "tensorrt-unknown": "layer names, with spellings that stagemap does not know",
    "tensorrt-cut": "layer names, with kernels' names cut short",
    "tensorrt-dropped": "layer names, with a tenth of the kernels' words left out",
    "tensorrt-blind-altered": "layers without Metadata, with one of those four changes",
}
DETAILS = {"tensorrt": "detailed", "tensorrt-blind": "blind", "tensorrt-names": "names"}
# Each has the detail of its layer file, and a change from `respelling.py`.
ALTERED_RUNS = {
    "tensorrt-respelt": ("names", "respelt"),
    "tensorrt-unknown": ("names", "unknown"),
    "tensorrt-cut": ("names", "cut"),
    "tensorrt-dropped": ("names", "dropped"),
    "tensorrt-blind-altered": ("blind", "any"),
}
TIME_RUNS = {
    "time": "an ONNX file and a TensorRT profile",
    "time-names": "the same with layer names",
    "time-respelt": "the profile alone, with kernels spelt as other releases spell them",
    "ort-no-program": "an ONNX file, ONNX Runtime's optimised model and its profile",
    "ort-no-optimised": "a .pt2 file, an ONNX file and ONNX Runtime's profile",
    "ort-profile": "an ONNX file and ONNX Runtime's profile",
}
RUNS = {**LINK_RUNS, **TIME_RUNS}
WIDE_VARIABLE = "STAGEMAP_WIDE_CASES"  # a folder of freshly generated cases, in place of the committed ones


def folders(suite: str, split: str | None = None, only: Collection[str] = ()) -> list[Path]:
    """The suite's folders, one for each architecture."""
    if suite == "published":
        root = published.folder()
        found = list(root.glob("tensorrt/*/")) if root else []
    elif suite == "small":
        found = [path.parent for path in archives.unpacked().glob("export/*/roles.csv")]
        found += [archives.unpacked() / "tensorrt-rtx" / name for name in ("bert", "resnet")]
    else:
        found = list(Path(os.environ.get(WIDE_VARIABLE) or archives.unpacked() / "wide").glob("*/"))
    chosen = (path for path in found if split in (None, split_of(path.name)))
    return sorted(path for path in chosen if path.is_dir() and (not only or path.name in only))


def engines_in(suite: str, folder: Path) -> Iterator[engines.Engine]:
    if suite == "published":
        yield from engines.from_layer_files(folder)
    elif suite == "small" and (folder / "int8.build.log").exists():
        yield engines.from_log(folder.name, "int8", folder / "int8.onnx", folder / "int8.build.log")
    elif suite == "wide":
        for log in sorted(folder.glob("*.rtx.log")):
            variant = log.name.removesuffix(".rtx.log")
            yield engines.from_log(folder.name, variant, folder / f"{variant}.onnx", log)
    elif suite == "synthetic":
        yield from map(engines.from_synthetic, sorted(folder.glob("*.synthetic.json")))


def link_cases(
    run: str, suite: str, scratch: Path, split: str | None = None, only: Collection[str] = ()
) -> Iterator[LinkCase]:
    """Files that a run has to alter are written to `scratch`, each under a name of its own."""
    for folder in folders(suite, split, only):
        if run in ALTERED_RUNS:
            detail, how = ALTERED_RUNS[run]
            altered = (respelling.altered(engine, how) for engine in engines_in(suite, folder))
            yield from engines.link_cases(run, detail, filter(None, altered), scratch)
        elif run in DETAILS:
            yield from engines.link_cases(run, DETAILS[run], engines_in(suite, folder), scratch)
        elif suite != "synthetic":
            yield from exports.link_cases(run, folder, scratch)


def time_cases(
    run: str, suite: str, scratch: Path, split: str | None = None, only: Collection[str] = ()
) -> Iterator[TimeCase]:
    for folder in folders(suite, split, only):
        if run.startswith("time"):
            stand_in = suite in ("wide", "synthetic")
            found = engines_in(suite, folder)
            if run == "time-respelt":
                found = filter(None, (respelling.altered(engine, "respelt") for engine in found))
            yield from engines.time_cases(run, found, scratch, stand_in)
        elif suite != "synthetic":
            yield from exports.time_cases(run, folder, scratch)
