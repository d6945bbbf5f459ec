"""benchmark_app's own summary, `benchmark_report.csv` or `.json`: a latency, and no time for any layer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.file import File
from stagemap.ir.profile import Profile

# Each fact's key in the Python tool's report, and in the C++ tool's CSV and JSON.
_LATENCIES = {
    "latency_ms": ("avg latency", "average latency (ms)", "latency_avg"),
    "latency_median_ms": ("latency (ms)", "median latency (ms)", "latency_median"),
}
_PROFILING = ("pc", "perf_counts", "pcsort", "perf_counts_sort", "exec_graph_path")


def from_csv(text: str, file: File) -> Profile:
    return _benchmark(dict(line.split(";")[:2] for line in text.split("\n") if ";" in line), file)


def from_json(document: dict[str, Any], file: File) -> Profile:
    sections = (section for section in document.values() if isinstance(section, dict))
    return _benchmark({key: value for section in sections for key, value in section.items()}, file)


def _benchmark(listed: Mapping[Any, Any], file: File) -> Profile:
    values = {str(key).lstrip("-").lower(): str(value) for key, value in listed.items()}
    facts: dict[str, Any] = {"tool": "openvino"}
    for fact, keys in _LATENCIES.items():
        for text in (values[key] for key in keys if key in values):
            if text.replace(".", "", 1).isdecimal():
                facts[fact] = float(text)
    if "latency_ms" not in facts:
        raise StagemapError(
            f"{file.name} is benchmark_app's summary, but has no latency: the run failed, or used several "
            "devices. For times by layer, pass the runtime graph or the counters' report."
        )
    if (
        values.get("report_type", "").endswith(("average_counters", "detailed_counters"))
        or values.keys() & _PROFILING
    ):
        facts["latency_profiled"] = True
    if device := values.get("target device") or values.get("target_device"):
        facts["device"] = device
    return Profile([], file, facts=facts)
