"""Seeds from the two graphs' inputs and outputs."""

from __future__ import annotations

from stagemap.mapping.rule import Candidate, Proposals, rule
from stagemap.mapping.state import State


@rule()
def ports(state: State) -> Proposals:
    """Pair inputs with inputs and outputs with outputs: by name, then in order among those of one shape.

    inputs (ids, mask)   ->   inputs (mask, input_0)
    """
    a, b = state.a.flow, state.b.flow
    for ports_a, names_a, ports_b, names_b in (
        (a.input_ports, a.graph.inputs, b.input_ports, b.graph.inputs),
        (a.output_ports, a.graph.outputs, b.output_ports, b.graph.outputs),
    ):
        by_name = dict(zip(names_b, ports_b, strict=True))
        for i, name in zip(ports_a, names_a, strict=True):
            if name in by_name:
                yield Candidate(i, by_name[name], "name", "matched")
        free = [j for j in ports_b if not state.b.partners[j]]
        for i in ports_a:
            if free and not state.a.partners[i]:
                j = max(free[:16], key=lambda j: max(state.features.shapes(a.shape[i], b.shape[j]), 0.5))
                free.remove(j)
                yield Candidate(i, j, "structure", "matched")
