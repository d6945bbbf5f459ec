"""The JSON files of `trtexec --exportProfile` (a row for each layer) and `--exportTimes` (for each run)."""

from __future__ import annotations

import math
import statistics
from dataclasses import replace
from typing import Any

from stagemap.errors import StagemapError
from stagemap.formats.profiles import cells, tables
from stagemap.formats.tensorrt.flags import EXPORT_PROFILE
from stagemap.ir.file import File
from stagemap.ir.measurement import latency_facts
from stagemap.ir.profile import Profile


def read_profile(columns: dict[str, list[Any]], file: File, runs: int | None) -> Profile | None:
    if "averageMs" in columns:
        profile = replace(tables.read_plain(columns, file, runs), facts={"tool": "trtexec"})
        _check_percentages(profile, columns.get("percentage", []))
        return profile
    if "timeMs" in columns and runs:  # the total over all runs
        renamed = {"total_ms" if title == "timeMs" else title: values for title, values in columns.items()}
        return tables.read_plain(renamed, file, runs)
    return None


def read_times(document: Any, file: File) -> Profile | None:
    """A timing file, as a benchmark."""
    if not isinstance(document, list) or not document or not all(isinstance(run, dict) for run in document):
        return None
    if all(run.keys() == {"count"} for run in document):
        raise StagemapError(
            f"{file.name} is a profile with no layer in it. Run trtexec with {EXPORT_PROFILE}, "
            "and without --skipInference."
        )
    if not document[0].keys() & {"computeMs", "startComputeMs"}:
        return None

    def times(key: str) -> list[float]:
        found = cells.column([run.get(key) for run in document], key, file.name)
        return [time for time in found if time is not None]

    compute, starts, ends = times("computeMs"), times("startEnqMs"), times("endEnqMs")
    latencies = times("latencyMs") or compute
    if not latencies:
        raise StagemapError(f"{file.name} is a timing file with no latencyMs in it. Export it again.")
    facts = {"tool": "trtexec"} | latency_facts(latencies)
    if compute:
        facts["compute_ms"] = statistics.fmean(compute)
    if starts and len(starts) == len(ends):
        facts["enqueue_ms"] = statistics.fmean(ends) - statistics.fmean(starts)
    return Profile([], file, facts=facts)


def _check_percentages(profile: Profile, percentages: list[Any]) -> None:
    """Each row gives its share, and so the total. If the rows agree on one that they miss, some are lost."""
    if len(percentages) != len(profile.rows) or not all(type(share) in (int, float) for share in percentages):
        return
    shares = zip(profile.rows, percentages, strict=True)
    totals = [100 * row.time_ms / share for row, share in shares if share >= 1]
    agree = len(set(percentages)) > 2 and totals and math.isclose(min(totals), max(totals), rel_tol=0.01)
    if agree and profile.total_ms < 0.99 * min(totals):
        cells.warn_of_lost_rows(profile.total_ms, totals[0], profile.file.name)
