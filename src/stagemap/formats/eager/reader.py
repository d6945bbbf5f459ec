"""A torch.profiler trace as a profile: one row for each step of an inference, over all its runs."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

from stagemap.errors import StagemapError
from stagemap.formats import limits
from stagemap.formats.eager import events
from stagemap.formats.eager.keys import DOUBTS, RECORDING, STEPS, TOOL
from stagemap.formats.eager.names import operator_of
from stagemap.formats.eager.runs import Run, cut, is_layer, is_warm
from stagemap.formats.eager.steps import GAP, GENERATED, Step, Timed, Timeline, step_name, timeline
from stagemap.formats.files import Content
from stagemap.formats.names import Namer
from stagemap.ir.file import File
from stagemap.ir.measurement import latency_facts
from stagemap.ir.profile import Profile, Timing

_OCCASIONAL = "(operators of only some runs)"
_COLD = 3  # a first run that takes this many times as long as any other was still warming up
_WORTH_SAYING = 0.05  # of the traced time


class Recording(NamedTuple):
    timelines: list[Timeline]  # the busiest thread first
    device_us: float
    device: str | None
    saw_accelerator: bool

    def time_of(self, steps: list[Timed]) -> float:
        """On a GPU, what an operator takes on the host is only the time to launch its kernels."""
        return sum(timed.device_us if self.device_us else timed.host_us for timed in steps)


def read(content: Content) -> Profile:
    file, trace = content.file, events.read(content)
    names = {span.name for thread in trace.threads for span in thread.spans}
    with_gaps = not trace.device_us and not any(GENERATED.fullmatch(step_name(name)) for name in names)
    timelines = [timeline(thread, with_gaps=with_gaps) for thread in trace.threads]
    recording = Recording(
        [each for each in timelines if each.steps], trace.device_us, trace.device, trace.saw_accelerator
    )
    if not recording.timelines:
        raise StagemapError(
            f"{file.name} is a torch.profiler trace in which no operator ran. Call the model inside the "
            "`with profile(...)` block, with ProfilerActivity.CPU among the activities. With a schedule, "
            "call step() often enough to reach its active phase."
        )
    recording.timelines.sort(key=lambda each: -recording.time_of(each.steps))
    return summarise(recording, file)


def summarise(recording: Recording, file: File, products: int | None = None) -> Profile:
    """The commonest kind of run, with all kinds as `other_shapes`. `products` is as for `runs.cut`."""
    main, *others = (cut(each, products) for each in recording.timelines)
    kinds: dict[Hashable, list[Run]] = {}
    for run in main.runs:
        kinds.setdefault(_kind(run), []).append(run)
    for run in (run for other in others for run in other.runs):  # threads that serve the same model
        kinds.get(_kind(run), []).append(run)
    # Of kinds that are equally common, the later one is the likelier to be warm.
    commonest, *rarer = sorted(kinds.values(), key=len)[::-1]
    totals = [recording.time_of(run.steps) for run in commonest]
    cold = len(totals) > 2 and totals[0] > _COLD * max(totals[1:]) and not is_warm(recording.timelines[0])

    profile = _profile(recording, commonest[cold:], file)
    if rarer:
        choices = [
            replace(profile, facts=dict(profile.facts)),
            *(_profile(recording, r, file) for r in rarer),
        ]
        namer = Namer()
        for choice in choices:
            choice.facts["shapes"] = namer.unique(choice.facts.get("shapes", f"{len(choice.rows)} steps"))
        profile.other_shapes = choices
    doubts = list(_doubts(recording, profile, [run for runs in kinds.values() for run in runs], commonest))
    if cold:
        doubts.append(
            f"The first run in {file.name} took {totals[0] / (max(totals[1:]) or 1):.0f} times as long as "
            "any other, so it is left out as the warm-up."
        )
    if main.guessed and not any(timed.step.frame or timed.step.replayed for timed in commonest[0].steps):
        doubts.append(
            f"{file.name} does not mark its runs. Its operators repeat {len(main.runs)} times, so it is read "
            "as that many. If those are the equal blocks of one model, pass its .pt2 too, or put each run "
            'in record_function("run").'
        )
    profile.facts |= {RECORDING: recording, DOUBTS: doubts}
    return profile


def steps_of(profile: Profile) -> dict[str, Step]:
    """By the name of their row, in the order in which they ran."""
    return {name: Step.from_json(fields) for name, fields in profile.facts.get(STEPS, {}).items()}


def _kind(run: Run) -> Hashable:
    layers = [timed.step for timed in run.steps if is_layer(timed.step)]
    return tuple((step.name, step.frame) for step in layers), _shapes(run)


def _shapes(run: Run) -> str | None:
    """The trace does not tell the model's inputs, so that of its first layer stands in for them."""
    steps = [timed.step for timed in run.steps if timed.step.operands]
    first = next(filter(is_layer, steps), steps[0] if steps else None)
    if first is None:
        return None
    after_weight = operator_of(first.name) in ("embedding", "addmm") and len(first.operands) > 1
    return "x".join(map(str, first.operands[after_weight][0]))


def _profile(recording: Recording, runs: list[Run], file: File) -> Profile:
    sequences = [tuple(timed.step.name for timed in run.steps) for run in runs]
    usual = Counter(reversed(sequences)).most_common(1)[0][0]
    limits.check_nodes(len(usual), file.name)
    samples = [[0.0] * len(runs) for _ in usual]
    occasional = [0.0] * len(runs)
    for n, (run, names) in enumerate(zip(runs, sequences, strict=True)):
        places = _places(names, usual)
        for i, timed in enumerate(run.steps):
            row = samples[places[i]] if i in places else occasional
            row[n] += (timed.device_us if recording.device_us else timed.host_us) / 1000

    namer = Namer()
    typical = next(run for run, names in zip(runs[::-1], sequences[::-1], strict=True) if names == usual)
    steps = {namer.unique(timed.step.name): timed.step for timed in typical.steps}
    rows = [Timing.of_runs(name, times) for name, times in zip(steps, samples, strict=True)]
    if any(occasional):
        rows.append(Timing.of_runs(_OCCASIONAL, occasional))
    facts = {"tool": TOOL, "device": recording.device, "shapes": _shapes(typical), STEPS: steps}
    if latencies := _latencies(runs):
        facts |= latency_facts(latencies, profiled=True)
    return Profile(rows, file, runs=len(runs), facts={k: v for k, v in facts.items() if v is not None})


def _places(names: tuple[str, ...], usual: tuple[str, ...]) -> dict[int, int]:
    """Which of the usual steps each step of a run is. Code that depends on the data makes runs differ."""
    if names == usual:
        return {i: i for i in range(len(names))}
    blocks = difflib.SequenceMatcher(None, names, usual, autojunk=False).get_matching_blocks()
    return {a + n: b + n for a, b, size in blocks for n in range(size)}


def _latencies(runs: list[Run]) -> list[float]:
    """From the start of each mark until the host and the device have both finished it."""
    found, busy_until = [], 0.0
    for run in sorted(runs, key=lambda run: run.steps[0].start):
        if run.mark is None:
            return []
        device_end = max(timed.device_end for timed in run.steps)
        found.append(max(max(run.mark.end, device_end) - max(run.mark.start, busy_until), 0) / 1000)
        busy_until = device_end
    return found


def _doubts(recording: Recording, profile: Profile, runs: list[Run], chosen: list[Run]) -> Iterator[str]:
    name, steps = profile.file.name, chosen[-1].steps
    total = recording.device_us or sum(recording.time_of(each.steps) for each in recording.timelines)
    outside = 1 - sum(recording.time_of(run.steps) for run in runs) / total if total else 0
    if outside > _WORTH_SAYING:
        yield (
            f"{outside:.0%} of the time in {name} is left out: it lies outside the runs of the model, or on "
            "other threads. Profile nothing but inference, under torch.no_grad()."
        )
    if profile.other_shapes:
        kinds = [f"{kind.facts['shapes']!r} ({kind.runs})" for kind in profile.other_shapes]
        yield (
            f"The runs in {name} differ in their shapes or layers, as prefill does from decode: "
            f"{', '.join(kinds[:5])}{', ...' if kinds[5:] else ''}. Only the first kind is timed. "
            "For another, call pick_shapes(stage, name)."
        )
    if len({tuple(timed.step.operands for timed in run.steps if is_layer(timed.step)) for run in chosen}) > 1:
        yield f"Shapes change between the runs in {name}, as with a growing cache. Times are averages."
    # A forward kernel that saves values for the gradient has "backward" in its name too.
    if any("backward" in timed.step.name and "::" in timed.step.name for timed in steps):
        yield f"{name} holds a backward pass, which no exported model has. Its time counts as (unattributed)."
    if hidden := recording.time_of([timed for timed in steps if timed.step.replayed]):
        yield (
            f"{hidden / recording.time_of(steps):.0%} of the GPU's time in {name} is in CUDA graphs (or HIP "
            "graphs), which hide the operators: their kernels are listed by name only. Profile a run without "
            'them, such as torch.compile without mode="reduce-overhead", or vLLM with enforce_eager=True.'
        )
    if recording.saw_accelerator and not recording.device_us:
        yield (
            f"{name} was recorded beside a GPU but holds no work on it. If the model ran there, these times "
            "are only those of the launches: add ProfilerActivity.CUDA to the activities."
        )
    if any(timed.step.name == GAP for timed in steps):
        yield (
            f"{name} has no events for the CPU kernels that torch.compile generated, so the time between "
            "library calls stands in for them. For their own times, set "
            "torch._inductor.config.cpp.enable_kernel_profile = True before compiling."
        )
