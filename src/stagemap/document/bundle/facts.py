"""The `facts` of a saved graph or profile: one flat object for the fields of several classes.

Each field goes by its name, so renaming one here or in a tool's details changes the format.
"""

from __future__ import annotations

from dataclasses import MISSING, fields, replace
from typing import Any, TypeVar

import msgspec

from stagemap.document.bundle.codecs import Malformed
from stagemap.document.sharing import known_flags
from stagemap.ir.graph import About, Graph
from stagemap.ir.profile import Profile
from stagemap.ir.run import Latency, Run
from stagemap.tools.registry import measured_by, named

Facts = dict[str, Any]
T = TypeVar("T")

_LATENCY = {each.name: f"latency_{each.name}" for each in fields(Latency)} | {"mean_ms": "latency_ms"}
_OF_PROFILE = ("stat", "in_ms", "assumes_ms", "has_warm_up", "is_whole", "node_shapes", "warnings", "remarks")
_Notes = msgspec.defstruct(
    "_Notes",
    [(each.name, each.type) for each in fields(Profile) if each.name in _OF_PROFILE],
    module=Profile.__module__,
)


def of_graph(graph: Graph) -> Facts:
    is_sorted = {"unordered": True} if graph.is_unordered else {}
    return (
        _set(graph.about) | is_sorted | _of_run(graph.logged) | (_set(graph.details) if graph.details else {})
    )


def of_profile(profile: Profile) -> Facts:
    return (
        _set(profile, _OF_PROFILE) | _of_run(profile.run) | (_set(profile.details) if profile.details else {})
    )


def for_graph(facts: Facts, dialect: str) -> dict[str, Any]:
    """The fields of `Graph` that the facts hold."""
    facts = facts | {"from_log": facts.get("from_log", facts.get("from_compilation", False))}
    if isinstance(version := facts.get("producer_version"), str):
        facts["producer"] = f"{facts.get('producer') or ''} {version}".strip()
    kind = named(dialect).graph_details
    return {"about": _read(facts, About), "logged": _run(facts), "details": kind and _read(facts, kind)}


def for_profile(facts: Facts) -> dict[str, Any]:
    """The fields of `Profile` that the facts hold."""
    run = _run(facts)
    kind: Any = measured_by(run).profile_details
    details = _read(facts, kind) if kind and fields(kind)[0].name in facts else None
    blank = Profile([], None)  # type: ignore[arg-type]
    notes = _read({key: facts.get(key, getattr(blank, key)) for key in _OF_PROFILE}, _Notes)
    return msgspec.structs.asdict(notes) | {"run": run, "details": details}


def _of_run(run: Run) -> Facts:
    latency = {_LATENCY[key]: value for key, value in _set(run.latency).items()} if run.latency else {}
    return _set(replace(run, latency=None, flags=tuple(known_flags(run.flags)))) | latency


def _run(facts: Facts) -> Run:
    latency = {field: facts[key] for field, key in _LATENCY.items() if key in facts}
    run = _read(facts | {"latency": latency if "mean_ms" in latency else None}, Run)
    times = (run.compute_ms, run.enqueue_ms, *(vars(run.latency).values() if run.latency else ()))
    if not all(0 <= time < 1e100 for time in times if time is not None):
        raise Malformed("expected a latency that is a time")
    return run


def _set(item: Any, names: tuple[str, ...] = ()) -> Facts:
    """The fields of a dataclass that differ from their defaults, as JSON values."""
    found = {}
    for each in fields(item):
        default = each.default if each.default_factory is MISSING else each.default_factory()
        if (not names or each.name in names) and getattr(item, each.name) != default:
            found[each.name] = msgspec.to_builtins(getattr(item, each.name))
    return found


def _read(facts: Facts, kind: type[T]) -> T:
    try:
        return msgspec.convert(facts, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Malformed(f"in the facts, {error}") from None
