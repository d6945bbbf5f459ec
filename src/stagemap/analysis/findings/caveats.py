"""How far a stage's profile can be believed."""

from __future__ import annotations

from collections.abc import Iterator

from stagemap.ir.build import Build, Diagnosis, counted
from stagemap.ir.profile import NOT_TIMED, Profile

_FEW_RUNS = 10
_SLIGHT = 0.03  # of the total
_MORE_RUNS = "Time many iterations on an idle machine."
_END_TO_END = "Judge a change by the end-to-end time."


def launch_times(build: Build) -> Diagnosis | None:
    if not build.launches or (build.is_timed and len(build.launches) < _SLIGHT * len(build.rows)):
        return None
    return Diagnosis(
        [],
        "Launch times only",
        f"For {len(build.launches)} of {len(build.rows)} layers, the profile times only the launch of work "
        "on a device. It cannot tell which of them is slow, so no finding counts their time.",
        "Use a profiler that times the kernels on the device.",
        always=True,
    )


def untrustworthy_profile(build: Build) -> Diagnosis | None:
    profile = build.graph.profile
    if profile is None or not profile.total:
        return None
    doubts, noisy = list[tuple[str, str]](), list[int]()
    if unmatched := _unmatched_ms(build):
        said = f"Rows with {unmatched / profile.total:.1%} of the time name no layer of this stage."
        doubts.append((said, "If they are layers, take the profile and the graph from the same build."))
    gaps = {i: abs(build.rows[i].time_ms - build.rows[i].ms("median")) for i in build.times}
    uneven = [i for i, gap in gaps.items() if gap > 0.25 * build.rows[i].time_ms]
    if sum(gaps[i] for i in uneven) > 0.02 * profile.total and profile.stat == "mean":
        doubts.append((f"The mean is over 25% from the median in {len(uneven)} of the layers.", _MORE_RUNS))
        noisy = uneven
    doubts += _doubts_about_the_whole(build, profile)
    if not doubts:
        return None
    evidence, remedies = (" ".join(dict.fromkeys(column)) for column in zip(*doubts, strict=True))
    return Diagnosis(noisy, "Doubtful profile", evidence, remedies, unmatched, always=True)


def untimed_part(build: Build) -> Diagnosis | None:
    if not build.gap or build.launches:
        return None
    rest_ms = (build.gap.whole_ms or 0) - sum(build.times.values()) - _unmatched_ms(build)
    return Diagnosis(
        [],
        "Not all is timed",
        f"{build.gap.reason} What is slow may lie in the rest.",
        "Give the whole profile of the same build and inputs. If this is it, look outside the layers: at "
        "copies of inputs and outputs, at launches, and at the code around the call.",
        max(rest_ms, 0.0),
        always=True,
    )


RULES = (launch_times, untimed_part, untrustworthy_profile)


def _unmatched_ms(build: Build) -> float:
    rows = build.graph.profile.unmatched if build.graph.profile else []
    return sum(row.ms(build.stat) for row in rows if row.name != NOT_TIMED)


def _doubts_about_the_whole(build: Build, profile: Profile) -> Iterator[tuple[str, str]]:
    if profile.runs is not None and profile.runs < _FEW_RUNS:
        yield f"It rests on only {counted(profile.runs, 'run')}.", _MORE_RUNS
    run = build.graph.run
    whole = run.compute_ms or run.latency_ms
    if whole and profile.in_ms and profile.total > 1.05 * whole:
        said = f"The layers add up to {profile.total:.3g} ms, but a whole inference took {whole:.3g} ms."
        yield said, _END_TO_END
    side = build.fraction(i for i in build.layers if build.traits[i].concurrent)
    if build.is_timed and side >= _SLIGHT:
        yield f"{side:.0%} of the time is on side streams, which overlap the main one.", _END_TO_END
