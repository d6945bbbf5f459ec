"""How far a stage's profile can be believed."""

from __future__ import annotations

from collections.abc import Iterator

from stagemap.analysis import attribution
from stagemap.ir.advice import Diagnosis
from stagemap.ir.build import Build, counted
from stagemap.ir.measurement import measurement
from stagemap.ir.profile import Profile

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
    if profile is None or not profile.total_ms:
        return None
    doubts, noisy = list[tuple[str, str]](), list[int]()
    if unmatched := attribution.unmatched_ms(build.graph):
        said = f"Rows with {unmatched / profile.total_ms:.1%} of the time name no layer of this stage."
        doubts.append((said, "Take the profile and the graph that it names from the same build or session."))
    gaps = {i: abs(time - build.rows[i].ms("median")) for i, time in build.times.items()}
    uneven = [i for i, gap in gaps.items() if gap > 0.25 * build.times[i]]
    if sum(gaps[i] for i in uneven) > 0.02 * profile.total_ms:
        doubts.append((f"The mean is over 25% from the median in {len(uneven)} of the layers.", _MORE_RUNS))
        noisy = uneven
    doubts += _doubts_about_the_whole(build, profile)
    if not doubts:
        return None
    evidence, remedies = (" ".join(dict.fromkeys(column)) for column in zip(*doubts, strict=True))
    return Diagnosis(noisy, "Doubtful profile", evidence, remedies, unmatched, always=True)


RULES = (launch_times, untrustworthy_profile)


def _doubts_about_the_whole(build: Build, profile: Profile) -> Iterator[tuple[str, str]]:
    if profile.runs is not None and profile.runs < _FEW_RUNS:
        yield f"It rests on only {counted(profile.runs, 'run')}.", _MORE_RUNS
    whole = profile.facts.get("compute_ms") or measurement(build.graph).latency_ms
    if isinstance(whole, float) and profile.total_ms > 1.05 * whole:
        said = f"The layers add up to {profile.total_ms:.3g} ms, but a whole inference took {whole:.3g} ms."
        yield said, _END_TO_END
    side = build.fraction(i for i in build.layers if build.traits[i].concurrent)
    if build.is_timed and side >= _SLIGHT:
        yield f"{side:.0%} of the time is on side streams, which overlap the main one.", _END_TO_END
