"""What a trtexec log says of the run as a whole: the command, the device, the inputs and the latency."""

from __future__ import annotations

import re
from typing import Any

Facts = dict[str, Any]

_MS = r"(\d+(?:\.\d+)?(?:e[-+]\d\d)?) ms"
_MEANS = {"GPU Compute Time": "compute_ms", "Enqueue Time": "enqueue_ms", "Latency": "latency_ms"}
_SIGMAS = {"90": 1.282, "95": 1.645, "99": 2.326}  # above the median, in a normal distribution
_INPUT = re.compile(r"(?:Created input|Input) binding for (.{1,200}) with dimensions ([\dx]+)")


def of_command(line: str) -> Facts:
    """From the line `&&&& RUNNING TensorRT.trtexec [TensorRT v8502] # trtexec --fp16 ...`."""
    flags = [word for word in line.partition("# ")[2].split() if word.startswith("--")]
    facts: Facts = {"command": " ".join(flag.partition("=")[0] for flag in flags)}
    if "--loadEngine" not in facts["command"]:  # otherwise the engine was built elsewhere, with flags unknown
        facts["flags"] = flags
    if match := re.search(r"TensorRT(?:-RTX)? v(\d{4,6})\b", line):
        digits = match[1]  # 8502 is 8.5.2 and 101601 is 10.16.1
        major, minor = (digits[0], digits[1]) if len(digits) == 4 else (digits[:-4], digits[-4:-2])
        facts["version"] = f"{int(major)}.{int(minor)}.{int(digits[-2:])}"
    return facts


def of_setup(line: str, known: Facts) -> Facts:
    """What a line adds to the facts that hold until the next command."""
    key, _, value = (part.strip() for part in line.partition(":"))
    if key == "Selected Device" and value:
        return {"device": value}
    if key == "Precision" and value and "--loadEngine" not in known.get("command", ""):
        return {"allowed_precisions": value}
    if key == "TensorRT version" and "version" not in known and re.fullmatch(r"[\d.]{3,20}", value):
        return {"version": value}
    if (match := _INPUT.match(line)) and len(known.get("shapes", "")) < 10_000:
        return {"shapes": ", ".join(filter(None, (known.get("shapes"), f"{match[1]}: {match[2]}")))}
    return {}


def of_summary(line: str, known: Facts) -> Facts:
    """What a line of the performance summary tells."""
    key, _, value = line.partition(":")
    if key == "Throughput" and (rate := re.match(r" (\d+(?:\.\d+)?) qps", value)):
        return {"throughput_qps": float(rate[1])}
    if runs := re.match(r"Timing trace has (\d{1,12}) queries", line):
        return {"latency_runs": int(runs[1])}
    mean = re.search(f"mean = {_MS}", value) if key in _MEANS else None
    if mean is None:
        return {}
    facts: Facts = {_MEANS[key]: float(mean[1])}
    if key == "Latency":
        if median := re.search(f"median = {_MS}", value):
            facts["latency_median_ms"] = float(median[1])
            if high := re.search(rf"percentile\((90|95|99)%\) = {_MS}", value):
                facts["latency_spread_ms"] = max(float(high[2]) - float(median[1]), 0) / _SIGMAS[high[1]]
        if _is_profiled(known):
            facts["latency_profiled"] = True
    return facts


def _is_profiled(known: Facts) -> bool:
    """Early releases of 8 print a summary of runs with the profiler on. Later ones leave it out."""
    command = known.get("command", "")
    profiles = re.search(r"--(?:dump|export)Profile", command) and "--separateProfileRun" not in command
    return bool(profiles) and known.get("version", "").startswith(("7.", "8."))
