"""benchmark_app's own summary, `benchmark_report.csv` or `.json`: a latency, and no time for any layer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.file import File
from stagemap.ir.profile import Recording
from stagemap.ir.run import Latency, Run

# The keys in the Python tool's report, and in the C++ tool's CSV and JSON.
_MEAN = ("avg latency", "average latency (ms)", "latency_avg")
_MEDIAN = ("latency (ms)", "median latency (ms)", "latency_median")
_RUNS = ("total number of iterations", "iterations_num")
_PROFILING = ("pc", "perf_counts", "pcsort", "perf_counts_sort", "exec_graph_path")


def from_csv(text: str, file: File) -> Recording:
    return _benchmark(dict(line.split(";")[:2] for line in text.split("\n") if ";" in line), file)


def from_json(document: dict[str, Any], file: File) -> Recording:
    sections = (section for section in document.values() if isinstance(section, dict))
    return _benchmark({key: value for section in sections for key, value in section.items()}, file)


def _benchmark(listed: Mapping[Any, Any], file: File) -> Recording:
    values = {str(key).lstrip("-").lower(): str(value) for key, value in listed.items()}

    def number(keys: tuple[str, ...]) -> float | None:
        texts = (values[key] for key in keys if key in values)
        return next((float(text) for text in texts if text.replace(".", "", 1).isdecimal()), None)

    if (mean := number(_MEAN)) is None:
        raise StagemapError(
            f"{file.name} is benchmark_app's summary, but has no latency: the run failed, or used several "
            "devices. For times by layer, pass the runtime graph or the counters' report."
        )
    counts = values.get("report_type", "").endswith(("average_counters", "detailed_counters"))
    profiled = counts or not values.keys().isdisjoint(_PROFILING)
    latency = Latency(mean, number(_MEDIAN), runs=int(number(_RUNS) or 0) or None, profiled=profiled)
    device = values.get("target device") or values.get("target_device")
    return Recording(file, Run("openvino", device=device, latency=latency))
