"""`stagemap sensitivity`: which quantised operations do the harm."""

from __future__ import annotations

import os
from argparse import Namespace

from stagemap.cli.formats import print_rows, show
from stagemap.cli.inputs import Inputs
from stagemap.cli.terminal import tell
from stagemap.errors import StagemapError

_TO_READ = ("node", "module", "error", "cost_ms", "cause", "remedy")


def sensitivity(options: Namespace) -> None:
    from stagemap.document.bundle import BUNDLE

    inputs = Inputs(options)
    workspace, (a, b) = inputs.workspace, _stages(inputs, options)
    samples = options.inputs and [file for path in options.inputs for file in _files(path)]
    if options.output is not None:  # refused now, not after minutes of work
        BUNDLE.check(options.output)
    if not samples:
        tell("the inputs are random, and real ones may rank the operations differently. Give --inputs.")
    table = workspace.sensitivity(a, b, inputs=samples)
    columns = [column for column in _TO_READ if table[column].notna().any()]
    show(table, options.format, lambda rows: print_rows(options.format, rows, columns))
    tell(f"with every operation quantised, the error of {b!r} is {table.attrs['error']:.4f}.")
    if options.output is not None:
        workspace.save(options.output, source_lines=options.source_lines)


def _stages(inputs: Inputs, options: Namespace) -> tuple[str, str]:
    from stagemap.analysis.accuracy.measure import is_quantised
    from stagemap.analysis.sensitivity import models

    lineage = inputs.lineage
    quantised = [name for name in models(lineage) if is_quantised(lineage.graphs[name])]
    b = inputs.optional_stage(options.b) or next(reversed(quantised), None)
    near_first = [*(lineage.ancestors(b) if b else ()), *lineage.names]
    floats = (name for name in near_first if name in models(lineage) and name not in (b, *quantised))
    a = inputs.optional_stage(options.a) or next(floats, None)
    if a is None or b is None:
        raise StagemapError(
            f"There is no {'quantised' if b is None else 'float'} ONNX model among "
            f"{', '.join(graph.file.name for graph in lineage.graphs.values())}. Give one of each."
        )
    return a, b


def _files(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    names = sorted(name for name in os.listdir(path) if name.endswith((".npy", ".npz", ".json")))
    if not names:
        raise StagemapError(
            f"The folder {path} holds no .npy, .npz or .json file. Put one for each sample there."
        )
    return [os.path.join(path, name) for name in names]
