"""One compiled graph, parsed: its calls, the graph that was traced, and which call does what of it."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace

from stagemap.ir import ops, stacks
from stagemap.ir.graph import Frame
from stagemap.tools.torch.inductor import fx_text, provenance, wrapper
from stagemap.tools.torch.inductor.artifacts import CODE, KERNELS, MAPPINGS, POST_GRAD, PRE_GRAD
from stagemap.tools.torch.inductor.fx_text import FxGraph, FxNode
from stagemap.tools.torch.inductor.provenance import Work


@dataclass
class Compiled:
    frame: str  # "1/0" is the first compilation of Dynamo's second frame
    calls: list[wrapper.Call]
    kernels: set[str]  # all that were generated, also for the branches and loops that `calls` leaves out
    traced: FxGraph  # what Dynamo or torch.export gave the compiler: the "pre-grad" graph
    sources: list[Work]  # for each call, in nodes of `traced`
    lowered: FxGraph | None  # that graph in ATen's basic operators: the "post-grad" graph
    work: list[Work]  # for each call, in nodes of `lowered`
    has_provenance: bool
    is_outline: bool  # `traced` holds no more than names
    stacks: dict[str, list[tuple[Frame, ...]]]  # by the call's key, where nothing else tells its lines


def parse(frame: str, texts: dict[str, str]) -> Compiled:
    calls, defined = wrapper.calls(texts[CODE]), wrapper.kernel_names(texts[CODE])
    traced, lowered = (fx_text.parse(texts.get(kind, "")) for kind in (PRE_GRAD, POST_GRAD))
    mappings, kernels = (json.loads(texts.get(kind, "{}")) for kind in (MAPPINGS, KERNELS))
    cited, origins = mappings.get("cppCodeToPost"), mappings.get("postToPre", {})

    if cited and lowered.nodes:
        work = provenance.divide(calls, cited, lowered, is_lowered=True)
        _carry_origins(lowered, origins)
        traced = traced if traced.nodes else _regrouped(lowered, origins)
        sources = [_in_traced(each, origins, traced) for each in work]
        return Compiled(frame, calls, defined, traced, sources, lowered, work, True, False, {})

    if kernels:
        cited = {key: kernel["pre_grad_nodes"] for key, kernel in kernels.items()}
    elif cited:
        cited = {
            key: [pre for post in names for pre in origins.get(post, ())] for key, names in cited.items()
        }
    recorded = bool(cited)
    if not cited:  # a comment names the sources of each library call and Triton kernel, even by default
        calls = [call._replace(key=f"{call.name}:{n}") for n, call in enumerate(calls, 1)]
        cited = {call.key: call.sources for call in calls} if traced.nodes else {}
    is_outline = not traced.nodes
    traced = provenance.graph_of_names(cited) if is_outline else traced
    sources = provenance.divide(calls, cited, traced, is_lowered=False)
    lines = {key: [stacks.parse(text) for text in kernel["stack_traces"]] for key, kernel in kernels.items()}
    return Compiled(frame, calls, defined, traced, sources, None, [], recorded, is_outline, lines)


def _carry_origins(lowered: FxGraph, origins: dict[str, list[str]]) -> None:
    """Give a product that a pass made anew, and left without an origin, that of the view of its result."""
    for name, node in lowered.nodes.items():
        base = lowered.base[name]
        if node.is_view and not origins.get(base) and lowered.nodes[base].category in ops.HEAVY:
            origins[base] = origins.get(name, [])


def _in_traced(work: Work, origins: dict[str, list[str]], traced: FxGraph) -> Work:
    def translate(names: list[str]) -> list[str]:
        found: set[str] = set()
        for name in names:
            own = [pre for pre in origins.get(name, ()) if pre in traced.nodes]
            # A no-op such as dropout is listed with the node whose result it hands on.
            found.update([pre for pre in own if traced.nodes[pre].category != "view"] or own[:1])
        return sorted(found, key=traced.position.__getitem__)

    return Work(translate(work.nodes), translate(work.biases), work.serves)


def _regrouped(lowered: FxGraph, origins: dict[str, list[str]]) -> FxGraph:
    """The traced graph as far as its decomposition tells it, for a folder that has only the latter."""
    home = {
        name: name if node.is_leaf else (origins.get(name) or [name])[0]
        for name, node in lowered.nodes.items()
    }
    # The two graphs number their nodes apart, so a leftover of one must not take a name of the other.
    home |= {
        name: f"{name}.lowered" for name, n in lowered.nodes.items() if not (n.is_leaf or origins.get(name))
    }
    groups: dict[str, list[FxNode]] = {}
    for name, node in lowered.nodes.items():
        groups[home[name]] = [*groups.pop(home[name], []), node]  # a group stands where its last node does
    traced = FxGraph(outputs=tuple(home[name] for name in lowered.outputs))
    for name, members in groups.items():
        work = [node for node in members if not node.is_view] or members
        main = min(work, key=lambda node: ops.CATEGORIES.index(node.category))
        read = (home[operand] for node in (main, *members) for operand in node.operands)
        traced.nodes[name] = replace(
            members[-1] if members[-1].shape is not None else main,
            name=name,
            op=main.op,
            operands=tuple(dict.fromkeys(operand for operand in read if operand in traced.nodes)),
            frame=main.frame,
            does=tuple(node.op for node in work) if work[1:] else (),
        )
    return traced
