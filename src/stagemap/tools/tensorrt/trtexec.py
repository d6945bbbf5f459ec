"""What trtexec reports of its runs: the table and the summary that it prints, and its JSON files."""

from __future__ import annotations

import json
import math
import re
import statistics
from dataclasses import replace
from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.profile import Recording, Timing
from stagemap.ir.run import File, Latency, Run
from stagemap.tools.common import limits, text
from stagemap.tools.common.files import Content
from stagemap.tools.tables import cells, documents, tables
from stagemap.tools.tensorrt.flags import EXPORT_PROFILE
from stagemap.tools.tool import Columns, Reading, Readings

_COLUMN = re.compile(r"(Avg\.|Median|Time) ?(?:Time )?(\(ms\)|\(%\)|%)")
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e[-+]?\d\d?)?|-?nan(?:\(ind\))?")
_RUNS = re.compile(r"=== Profile \((\d{1,12}) iterations")
_MS = r"(\d+(?:\.\d+)?(?:e[-+]\d\d)?) ms"
_SIGMAS = {"90": 1.282, "95": 1.645, "99": 2.326}  # above the median, in a normal distribution
_INPUT = re.compile(r"(?:Created input|Input) binding for (.{1,200}) with dimensions ([\dx]+)")
_EXPORT = re.compile(r'\s*\[\s*\{ "count" : ')
_RAW_NAME = re.compile(r'^([ \t,{]*"name" ?: ")(.*)(", "timeMs")', re.M)


def is_header(line: str) -> bool:
    return "(ms)" in line and "Avg." in line and _COLUMN.sub("", line).strip() == "Layer"


def read_table(lines: list[str], header: int, file: File) -> tuple[Recording, int]:
    """The table under `lines[header]`, and the position after it. The name comes first in 8.x, last since."""
    columns = ["%" if "%" in unit else word for word, unit in _COLUMN.findall(lines[header])]
    name_first = lines[header].startswith("Layer")
    rows: list[Timing] = []
    percent, complete, end, total = 0.0, False, header + 1, 0.0
    for position in range(header + 1, len(lines)):
        line = lines[position]
        if line.startswith(("&&&& ", "===")) or is_header(line):
            break
        words = line.rsplit(None, len(columns)) if name_first else line.split(None, len(columns))
        name = words.pop(0 if name_first else -1) if len(words) > len(columns) else None
        if name is None or not all(map(_NUMBER.fullmatch, words)):
            continue  # another thread's message, or a blank line
        values = {
            column: float(word) for column, word in zip(columns, words, strict=True) if "nan" not in word
        }
        end = position + 1
        if complete := name == "Total" and values.get("%", 100) == 100:
            total = values.get("Avg.", 0)
            break
        if "Avg." in values:
            rows.append(Timing(name, values["Avg."], values.get("Median")))
            percent += values.get("%", 0)
    if not rows:
        raise StagemapError(f"{file.name} is cut off at the head of its profile table. Pass the whole log.")
    found = sum(row.time_ms for row in rows)
    if not complete and 0 < percent < 100 - 0.05 * len(rows):  # each percentage is rounded to a tenth
        total = found * 100 / percent
    is_lost = total - found > 0.0001 * (len(rows) + 1)  # each time is rounded to four places
    runs = _RUNS.match(lines[header - 1]) if header else None
    recording = Recording(file, Run("trtexec"), rows, int(runs[1]) if runs else None, is_whole=complete)
    return replace(recording, total_ms=total if is_lost else None), end


def read_export(content: Content) -> Readings:
    """The file of `--exportProfile` as trtexec writes it, which is without escaping the names."""
    if not _EXPORT.match(content.head_text):
        return
    written, name = content.text(), content.file.name
    limits.check_parsed_size(limits.parsed_size(written), name)
    try:
        document = text.parse_json(written, name)
    except StagemapError:
        document = text.parse_json(
            _RAW_NAME.sub(lambda m: m[1] + json.dumps(m[2])[1:-1] + m[3], written), name
        )
    if recording := documents.read(document, content.file, beside_layers=False):
        yield Reading(recording=recording)


def read_profile(columns: Columns, file: File, runs: int | None) -> Recording | None:
    """The file of `--exportProfile`."""
    if "averageMs" in columns:
        recording = tables.read_plain(columns, file, runs, "trtexec")
        shares = columns.get("percentage", [])
        if len(shares) != len(recording.rows) or not all(type(share) in (int, float) for share in shares):
            return recording
        # Each row gives its share, and so the total. If the rows agree on one that they miss, some are lost.
        totals = [
            100 * row.time_ms / share for row, share in zip(recording.rows, shares, strict=True) if share >= 1
        ]
        agree = len(set(shares)) > 2 and totals and math.isclose(min(totals), max(totals), rel_tol=0.01)
        is_whole = math.isclose(sum(shares), 100, abs_tol=0.001)
        return replace(recording, total_ms=min(totals) if agree else None, is_whole=is_whole)
    if "timeMs" in columns and runs:  # the total over all runs
        renamed = {"total_ms" if title == "timeMs" else title: values for title, values in columns.items()}
        return tables.read_plain(renamed, file, runs, "trtexec")
    return None


def read_times(document: Any, file: File) -> Recording | None:
    """The file of `--exportTimes`, as a benchmark."""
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
    run = Run(
        "trtexec", latency=Latency.of(latencies), compute_ms=statistics.fmean(compute) if compute else None
    )
    if starts and len(starts) == len(ends):
        run = replace(run, enqueue_ms=statistics.fmean(ends) - statistics.fmean(starts))
    return Recording(file, run)


class Command:
    """One call, from its line `&&&& RUNNING TensorRT.trtexec [TensorRT v8502] # trtexec --fp16`."""

    def __init__(self, line: str = "") -> None:
        flags = [word for word in line.partition("# ")[2].split() if word.startswith("--")]
        self._flags = {name: value for name, _, value in (flag.partition("=") for flag in flags)}
        self.loads = "--loadEngine" in self._flags  # which was built elsewhere, with flags unknown
        self.plan = self._flags.get("--loadEngine") or self._flags.get("--saveEngine")
        version = None
        if match := re.search(r"TensorRT(?:-RTX)? v(\d{4,6})\b", line):
            digits = match[1]  # 8502 is 8.5.2 and 101601 is 10.16.1
            major, minor = (digits[0], digits[1]) if len(digits) == 4 else (digits[:-4], digits[-4:-2])
            version = f"{int(major)}.{int(minor)}.{int(digits[-2:])}"
        self.run = Run("trtexec" if line else None, version, flags=() if self.loads else tuple(flags))
        self._queries: int | None = None

    def read(self, line: str) -> bool:
        """Add to `run` what a line of the log tells of it. False if it tells nothing."""
        key, _, value = (part.strip() for part in line.partition(":"))
        run = before = self.run
        if key == "Selected Device" and value:
            run = replace(run, device=value)
        elif key == "Precision" and value and not self.loads:
            run = replace(run, allowed_precisions=value)
        elif key == "TensorRT version" and not run.version and re.fullmatch(r"[\d.]{3,20}", value):
            run = replace(run, version=value)
        elif key == "Throughput" and (rate := re.match(r"(\d+(?:\.\d+)?) qps", value)):
            run = replace(run, throughput_qps=float(rate[1]))
        elif key in ("GPU Compute Time", "Enqueue Time", "Latency") and (
            mean := re.search(f"mean = {_MS}", value)
        ):
            if key == "Latency":
                run = replace(run, tool="trtexec", latency=self._latency(float(mean[1]), value))
            elif key == "Enqueue Time":
                run = replace(run, enqueue_ms=float(mean[1]))
            else:
                run = replace(run, compute_ms=float(mean[1]))
        elif queries := re.match(r"Timing trace has (\d{1,12}) queries", line):
            self._queries = int(queries[1])
        elif (match := _INPUT.match(line)) and len(run.shapes or "") < 10_000:
            run = replace(run, shapes=", ".join(filter(None, (run.shapes, f"{match[1]}: {match[2]}"))))
        self.run = run
        return run is not before

    def _latency(self, mean: float, figures: str) -> Latency:
        median = re.search(f"median = {_MS}", figures)
        high = re.search(rf"percentile\((90|95|99)%\) = {_MS}", figures)
        spread = max(float(high[2]) - float(median[1]), 0) / _SIGMAS[high[1]] if median and high else None
        # Early releases of 8 print a summary of runs with the profiler on. Later ones leave it out.
        profiles = (
            self._flags.keys() & {"--dumpProfile", "--exportProfile"}
            and "--separateProfileRun" not in self._flags
        )
        profiled = bool(profiles) and (self.run.version or "").startswith(("7.", "8."))
        return Latency(mean, float(median[1]) if median else None, spread, None, self._queries, profiled)
