"""Seeds from the modules that both files record."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from stagemap.mapping.rule import Proposals, rule
from stagemap.mapping.seeds.keys import unique_holders
from stagemap.mapping.state import Side, State


@rule()
def same_module(state: State) -> Proposals:
    """Link a convolution or a product to the only one that has its module on the other side.

    linear in blocks.3.fc1   ->   MatMul "/blocks.3/fc1/MatMul"
    """
    modules = {True: state.features.modules_a, False: state.features.modules_b}

    def by_module(side: Side, i: int) -> Iterable[Hashable]:
        return [modules[side.is_source][i] or None] if side.flow.heavy[i] else []

    yield from unique_holders(state, by_module, "scope")
