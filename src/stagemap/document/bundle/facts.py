"""The `facts` of a saved graph or profile: one flat object for the fields of several classes."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

from stagemap.document.bundle.values import Object, changed, read_values, typed, write_values
from stagemap.document.sharing import known_flags
from stagemap.ir.graph import About, Graph
from stagemap.ir.profile import Profile
from stagemap.ir.run import Latency, Run
from stagemap.tools.registry import measured_by, named

LONGEST_MS = 1e100  # sums and squares of times stay finite

_LATENCY = {each.name: f"latency_{each.name}" for each in fields(Latency)} | {"mean_ms": "latency_ms"}
_OF_PROFILE = (
    "stat",
    "lean",
    "in_ms",
    "assumes_ms",
    "has_warm_up",
    "is_whole",
    "node_shapes",
    "warnings",
    "remarks",
)


def of_graph(graph: Graph) -> Object:
    # These follow from other facts, but earlier releases read them.
    implied = {"unordered": graph.is_unordered, "from_compilation": graph.about.from_log and graph.level == 0}
    own = changed(graph.about) | {key: True for key in implied if implied[key]}
    return _written(own, graph.logged, graph.details)


def of_profile(profile: Profile) -> Object:
    own = {key: value for key, value in changed(profile).items() if key in _OF_PROFILE}
    return _written(own, profile.run, profile.details)


def _written(own: Object, run: Run, details: object) -> Object:
    latency = {_LATENCY[key]: value for key, value in changed(run.latency).items()} if run.latency else {}
    shared = replace(run, latency=None, flags=tuple(known_flags(run.flags)))
    return write_values(own | changed(shared) | latency | (changed(details) if details else {}))


def for_graph(saved: Object, dialect: str) -> Object:
    """The fields of `Graph` that the facts hold."""
    facts = read_values(saved, "facts")
    # Earlier releases kept what a log told in these forms.
    facts.setdefault("from_log", facts.get("from_compilation", False))
    if version := facts.get("producer_version"):
        facts["producer"] = f"{facts.get('producer') or ''} {version}".strip()
    if isinstance(opset := facts.get("opset"), str):
        facts["opset"] = int(opset) if opset.isdecimal() and len(opset) < 10 else None
    kind = named(dialect).graph_details
    details = typed(facts, kind, "facts") if kind else None
    return {"about": typed(facts, About, "facts"), "logged": _run(facts, "facts"), "details": details}


def for_profile(saved: Object, place: str) -> Object:
    """The fields of `Profile` that the facts hold."""
    facts = read_values(saved, place)
    own = {key: facts[key] for key in _OF_PROFILE if key in facts}
    checked = typed(own | {"rows": [], "file": {"name": ""}}, Profile, place)
    run = _run(facts, place)
    kind: Any = measured_by(run).profile_details
    details = typed(facts, kind, place) if kind and fields(kind)[0].name in facts else None
    return {key: getattr(checked, key) for key in own} | {"run": run, "details": details}


def _run(facts: Object, place: str) -> Run:
    # A damaged log gives figures that are no times, and earlier releases saved them.
    known = {
        key: value
        for key, value in facts.items()
        if not (key.endswith("_ms") and isinstance(value, int | float) and not 0 <= value < LONGEST_MS)
    }
    latency = {field: known[key] for field, key in _LATENCY.items() if key in known}
    return typed(known | {"latency": latency if "mean_ms" in latency else None}, Run, place)
