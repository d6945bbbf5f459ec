"""Whether a build that `stagemap.profile` ran gave the model's outputs, as far as its precision allows."""

from __future__ import annotations

import math
import re

from stagemap.document.lineage import Lineage
from stagemap.ir.graph import Graph

# Rounding moves a float32 model's outputs by about 0.001%, and float16 kernels by about 0.2%.
TOLERANCE = 0.01
# A model that itself computes in 16 bits is several percent away from its exact result.
TOLERANCE_16_BITS = 0.1
TOLERANCE_QUANTISED = 0.18  # the 15 dB that `accuracy` asks for

# Bundles and capture folders of stagemap 0.1 have the error only in this warning.
_TOLD = re.compile(r" does not agree with the model\. (?:Its output .* by (\d+\.\d)%)?")


def error(graph: Graph) -> float | None:
    """The largest relative error of an output, or None if they were not checked."""
    if graph.about.output_error is not None:
        return graph.about.output_error
    told = _TOLD.search(" ".join(graph.about.warnings))
    return told and (float(told[1]) / 100 if told[1] else math.inf)


def wrong(lineage: Lineage, stage: str) -> str | None:
    """A sentence, if the stage's outputs are further from the model's than its precision explains."""
    found, given = error(lineage.graphs[stage]), lineage.graphs[stage].about.output_tolerance
    if found is None or found <= (TOLERANCE if given is None else given):
        return None
    unlike = "" if math.isfinite(found) else "in their shapes or in values that are not finite"
    if given is not None:
        how = unlike or f"by {found:.1%}, and the tolerance is {100 * given:g}%"
        return f"The outputs of {stage!r} differ from those before the change {how}."
    if found <= (allowed := _tolerance(lineage, stage)):
        return None
    how = unlike or f"by {found:.1%}, and its precision explains {allowed:.0%}"
    return f"The outputs of {stage!r} are wrong: they differ from the model's {how}."


def _tolerance(lineage: Lineage, stage: str) -> float:
    from stagemap.analysis.accuracy.measure import is_quantised

    graphs = [lineage.graphs[name] for name in lineage.ancestors(stage)]
    if any(map(is_quantised, graphs)):
        return TOLERANCE_QUANTISED
    is_half = any(node.precision in ("float16", "bfloat16") for graph in graphs for node in graph.nodes)
    return TOLERANCE_16_BITS if is_half else TOLERANCE
