"""Which builds are set against each other."""

from __future__ import annotations

from typing import NamedTuple

from stagemap.analysis.builds import stages_of
from stagemap.comparing.sides import Sides
from stagemap.document.document import FAILURE_NOTE
from stagemap.document.parents import COMPILED
from stagemap.errors import StagemapError


class Pairs(NamedTuple):
    builds: list[tuple[str, str]]  # the stage of the base, and the one to judge
    missed: list[str]  # a sentence for each build that should have been compared and cannot be
    added: list[str]  # the builds that only the second side has


def chosen_pairs(inputs: Sides, a: str | None, b: str | None, *, is_gate: bool) -> Pairs:
    """Of two bundles or folders, each build with its namesake. A gate never guesses among several."""
    sides = _builds_by_argument(inputs)
    if a is not None or b is not None:
        pair = _named(inputs, list(sides.values()), a, b)
        if is_gate and pair[0] == pair[1]:
            raise StagemapError(f"-a and -b both name {pair[0]!r}. Name two builds: summary lists them.")
        return Pairs([pair], [], [])
    every = [stage for side in sides.values() for stage in side]
    if len(sides) == 2 and any(inputs.own_names[stage] for stage in every):
        found = _namesakes(inputs, *sides.values())
        if found.builds or is_gate:
            return found
    if not is_gate:
        return Pairs([inputs.pair(None, None, builds=True)], _failures(inputs), [])
    if len(every) < 2:
        raise StagemapError(
            "--fail-above needs the times of both builds. Give each its profile, or its latency."
        )
    # Beside two builds from one place, another file is likely meant as the side to judge.
    if len(every) > 2 or (len(sides) == 1 and len(inputs.places) > 1):
        raise StagemapError(
            f"--fail-above cannot tell which of {', '.join(map(repr, every))} to judge against which. "
            "Give each side as one bundle or folder with its times, or name two builds with -a and -b."
        )
    return Pairs([(every[0], every[1])], _failures(inputs), [])


def _named(inputs: Sides, sides: list[list[str]], a: str | None, b: str | None) -> tuple[str, str]:
    """Of two bundles or folders, -a names a build of the first, and -b one of the second."""
    if len(sides) == 2:
        first, second = ({inputs.own_names[stage] or stage: stage for stage in side} for side in sides)
        if (a or b) in first and (b or a) in second:
            return first[a or b or ""], second[b or a or ""]
    return inputs.pair(a, b, builds=True)


def _builds_by_argument(inputs: Sides) -> dict[int, list[str]]:
    """The stages that are timed or should be, for each argument that has any."""
    lineage = inputs.lineage
    found: dict[int, list[str]] = {}
    for name in lineage.names:
        graph, position = lineage.graphs[name], inputs.given_by[name]
        is_timed = graph.profile is not None or graph.run.latency_ms is not None
        has_timed_copy = any(
            lineage.parents[other] == name and inputs.given_by[other] == position for other in lineage.names
        )
        is_build = is_timed or (graph.level >= COMPILED and not has_timed_copy)
        if is_build and name == min(stages_of(lineage, name), key=lineage.names.index):
            found.setdefault(position, []).append(name)
    return dict(sorted(found.items()))


def _namesakes(inputs: Sides, base: list[str], other: list[str]) -> Pairs:
    names = inputs.own_names
    if len(base) == len(other) == 1 and not (names[base[0]] and names[other[0]]):  # one is a plain file
        return Pairs([(base[0], other[0])], _failures(inputs), [])
    by_name = {names[stage]: stage for stage in other}
    paired, missed = [], []
    failed = inputs.lineage.graphs[other[0]].about.failed_builds
    for stage in base:
        if namesake := by_name.pop(names[stage], None):
            paired.append((stage, namesake))
        elif names[stage] not in failed:
            missed.append(
                f"{names[stage] or stage!r} is not in {inputs.path_of(other[0])}, which has "
                f"{', '.join(repr(names[each] or each) for each in other)}. "
                "Time it there under the same name, or name two builds with -a and -b."
            )
    return Pairs(paired, [*_failures(inputs), *missed], list(by_name.values()))


def _failures(inputs: Sides) -> list[str]:
    failed = {stage: inputs.lineage.graphs[stage].about.failed_builds for stage in inputs.given_by}
    places = list(dict.fromkeys((name, inputs.path_of(stage)) for stage in failed for name in failed[stage]))
    if not places:  # a bundle of stagemap 0.1 tells of them only in its notes
        noted = {told["build"] for told in FAILURE_NOTE.finditer(inputs.workspace.notes) if told["build"]}
        places = [(name, "a capture") for name in sorted(noted)]
    return [
        f"{name!r} failed in {path}, so it has no times. Fix that, or leave it out of both sides."
        for name, path in places
    ]
