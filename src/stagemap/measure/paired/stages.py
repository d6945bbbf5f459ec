"""What was measured in turns, as a workspace with the stages `before` and `after`."""

from __future__ import annotations

import secrets
import statistics
from dataclasses import replace

import msgspec

from stagemap._helpers.garbage_collection import collector_paused
from stagemap.analysis import ratios
from stagemap.document.document import Document
from stagemap.document.lineage import Lineage
from stagemap.ir.graph import Graph
from stagemap.ir.run import File, Latency, Run
from stagemap.measure.paired.turns import Measured
from stagemap.measure.recorder.stage import EDITED, graph_of
from stagemap.tools.torch.eager.recorded import Recorded
from stagemap.workspace import Workspace

_THREADS = (
    ". CPU time cannot stand in for a program that waits or has several threads. On a busy machine, compare "
    "with one thread, as after torch.set_num_threads(1)."
)


@collector_paused()
def workspace_of(found: Measured) -> Workspace:
    mark, recordings = secrets.token_hex(8), found.recorded or (None, None)
    before, after = (
        _stage(Run(latency=Latency.of(times_ms, turns=mark), stretch=found.times.stretch), recorded)
        for times_ms, recorded in zip(found.times[:2], recordings, strict=True)
    )
    after = after.told(
        output_error=found.agreement.error,
        output_tolerance=found.agreement.tolerance,
        remarks=_remarks(found),
    )
    lineage = Lineage({"before": before, "after": after}, {"before": None, "after": "before"})
    return Workspace._from_document(Document(lineage))


def _stage(logged: Run, recorded: Recorded | None) -> Graph:
    assert logged.latency is not None
    if recorded is None:
        return Graph("eager", File("<turns>"), [], {}, level=3, logged=logged)
    # The lines were timed in far fewer runs than the whole, so only their shares are kept.
    scale = ratios.typical(logged.latency.runs_ms) / (statistics.median(map(sum, recorded.runs)) or 1)
    runs = [[scale * ms for ms in run] for run in recorded.runs]
    # That the old side is no longer in its file is as it should be.
    warnings = [text for text in recorded.warnings if not text.endswith(EDITED.format(""))]
    return replace(
        graph_of(msgspec.structs.replace(recorded, runs=runs, warnings=warnings, stretch=None)), logged=logged
    )


def _remarks(found: Measured) -> tuple[str, ...]:
    (*_, stretch, is_cpu_time), error = found.times, found.agreement.error
    remarks = [found.method]
    if stretch > 1:
        so = ", so the times are CPU times." if is_cpu_time else _THREADS
        remarks.append(f"Other programs stretched the wall time by {stretch - 1:.0%}{so}")
    if error is not None and error <= found.agreement.tolerance:
        remarks.append(
            f"The outputs agree to {error:.1g} of their size." if error else "The outputs are equal."
        )
    return *remarks, *found.agreement.remarks, *found.remarks
