"""ONNX Runtime's profile: the JSON that `SessionOptions.enable_profiling` writes, or that as a table."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from stagemap.errors import StagemapError, warn
from stagemap.formats.files import Content
from stagemap.formats.names import Namer
from stagemap.formats.onnxruntime import providers, shapes
from stagemap.formats.onnxruntime.events import Arguments, Event, Run, Step, read_runs
from stagemap.formats.onnxruntime.providers import STEPS
from stagemap.formats.profiles import cells, chrome
from stagemap.ir.file import File
from stagemap.ir.measurement import latency_facts
from stagemap.ir.profile import ALL_SHAPES, Profile, Timing

_NO_NODE = "(kernels that no node launched)"
_NOTABLE = 0.05  # of the time; sizes that depend on the data change a few small nodes in every run


def read_bytes(content: Content) -> Profile | None:
    """None if the file needs the tolerant parser, which also says what is wrong with a damaged one."""
    try:
        return _read(chrome.events(content, Event), content.file)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def read_events(events: list[Any], file: File) -> Profile:
    encoded = msgspec.json.encode([event for event in events if isinstance(event, dict)])
    return _read(chrome.events(encoded, Event), file)


def read_columns(columns: dict[str, list[Any]], file: File) -> Profile:
    """The events as rows, with each argument in a column called `args_<name>`, `args.<name>` or `<name>`."""
    return _read(_flattened(columns, file.name), file)


def _flattened(columns: dict[str, list[Any]], name: str) -> Iterator[Event]:
    def texts(key: str) -> list[str]:
        title = next((title for title in (f"args_{key}", f"args.{key}", key) if title in columns), None)
        values = columns[title] if title else [None] * len(columns["name"])
        return ["" if cells.is_missing(value) else str(value) for value in values]

    starts, durations = (cells.column(texts(key), key, name) for key in ("ts", "dur"))
    keys = "op_name", "provider", "node_index", "parent_name", "input_type_shape", "output_type_shape"
    listed: dict[str, msgspec.Raw] = {}
    rows: Any = zip(
        texts("cat"), texts("name"), texts("tid"), starts, durations, *map(texts, keys), strict=True
    )
    for cat, title, thread, start, duration, op, provider, index, parent, inputs, outputs in rows:
        listed.update((text, _as_json(text)) for text in (inputs, outputs) if text not in listed)
        index = index.removesuffix(".0")  # a column with gaps becomes one of floats
        arguments = Arguments(op, provider, index, None, parent, listed[inputs], listed[outputs])
        yield Event(cat, title, thread, start or 0, duration, arguments)


def _as_json(printed: str) -> msgspec.Raw:
    """A list of shapes as Python prints it."""
    try:
        return msgspec.Raw(json.dumps(ast.literal_eval(printed[:100_000])).encode())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return msgspec.Raw(b"[]")


def _read(events: Iterable[Event], file: File) -> Profile:
    runs = read_runs(events, file.name)
    if not runs:
        raise StagemapError(f"{file.name} times no node within a run. Profile several runs again.")
    kept = _without_warm_up(runs)
    profile = _profile(kept, file)
    if len(runs) == 1:
        warn(f"{file.name} holds a single run, so its times include warming up. Profile several runs.")
    for message in providers.doubts(profile):
        warn(message)

    groups = shapes.groups(runs)
    if len(groups) > 1:
        labels = shapes.labels([group[0] for group in groups])
        # Each new shape has a warm-up of its own, in which memory is planned and kernels are chosen.
        choices = [_profile(_without_warm_up(group), file) for group in groups] + [_profile(kept, file)]
        for choice, label in zip(choices, [*labels, ALL_SHAPES], strict=True):
            choice.facts["shapes"] = label
        profile.other_shapes = choices
        listed = "; ".join(
            f"{label!r} ({len(group)} run{'s' * (len(group) > 1)}, {choice.total_ms:.4g} ms)"
            for label, group, choice in zip(labels, groups, choices, strict=False)
        )
        warn(
            f"{file.name} holds runs with different input shapes: {listed}. Its times are the mean of all "
            f"runs but the first. To see one kind, call pick_shapes(stage, {labels[-1]!r}) or pass --shapes."
        )
    elif shapes.changed_share(kept[0], kept[-1]) > _NOTABLE:
        warn(
            f"Some shapes in {file.name} change from run to run, as when a cache grows. Its times are means "
            "over those runs. For the times of one size, profile runs with the same input."
        )
    return profile


def _without_warm_up(runs: list[Run]) -> list[Run]:
    return runs[1:] or runs


def _profile(runs: list[Run], file: File) -> Profile:
    first_shapes = {}
    for run in runs:
        first_shapes.update({step: seen for step, seen in run.shapes.items() if step not in first_shapes})
    namer = Namer(step.name for step in first_shapes)
    names = {step: namer.unique(step.name or step.op or "(unnamed)") for step in first_shapes}
    on_device = {step for run in runs for step in run.device_us}
    rows = [_row(names[step], step, runs, on_device) for step in names]
    if None in on_device:
        rows.append(Timing.of_runs(_NO_NODE, [run.device_us.get(None, 0) / 1000 for run in runs]))
    used = list(dict.fromkeys(step.provider for step in names if step.provider))
    facts: dict[str, Any] = {"tool": "onnxruntime", "providers": used}
    facts[STEPS] = {
        name: {
            "name": step.name,
            "op": step.op,
            "position": step.position,
            "owner": names.get(step.owner) if step.owner else None,
            "inputs": shapes.parse(first_shapes[step][0]),
            "outputs": shapes.parse(first_shapes[step][1]),
        }
        for step, name in names.items()
    }
    if first := shapes.first_read(runs[0]):
        facts["first_read"] = first
    if device := providers.device(used):
        facts["device"] = device
    if compiled := [name for s, name in names.items() if providers.is_compiled(s.name, s.op, s.provider)]:
        facts["compiled"] = compiled
    if latencies := [run.latency_us / 1000 for run in runs if run.latency_us is not None]:
        facts |= latency_facts(latencies, profiled=True)
    return Profile(rows, file, runs=len(runs), facts=facts)


def _row(name: str, step: Step, runs: list[Run], on_device: set[Step | None]) -> Timing:
    measures = providers.host_time_measures(step.name, step.op, step.provider)
    # Where kernels were recorded, a node on the device that launched none (a Reshape) did no work there.
    if step in on_device or (on_device and measures == "launch"):
        times, measures = [run.device_us.get(step, 0) for run in runs], "work"
    else:
        times = [run.host_us.get(step, 0) for run in runs]
    row = Timing.of_runs(name, [time / 1000 for time in times])
    return row._replace(provider=step.provider or None, measures=measures)
