"""Describing a node as the short list of primitives that it performs."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from stagemap.ir import ops

Primitives = tuple[str, ...]

# Stands for the operators that a kernel performs but does not list, because its name was cut short.
UNLISTED = "?unlisted"


class Steps(NamedTuple):
    computes: Primitives  # sorted, so that equal lists compare equal
    before: Primitives  # the views and quantisations ahead of the first computing step
    after: Primitives  # those behind it, or all of them where nothing computes
    ordered: Primitives = ()  # `computes` as the node lists them
    listed: Primitives = ()  # all of them, as the node lists them


@lru_cache(maxsize=4096)
def describe(operators: tuple[str, ...]) -> Steps:
    listed = [primitive for name in operators for primitive in ops.primitives(name)]
    moving = ops.VIEWS | ops.QUANTIZING
    first = next((i for i, primitive in enumerate(listed) if primitive not in moving), 0)
    computes = tuple(primitive for primitive in listed if primitive not in moving)
    after = tuple(primitive for primitive in listed[first:] if primitive in moving)
    return Steps(tuple(sorted(computes)), tuple(listed[:first]), after, computes, tuple(listed))


@lru_cache(maxsize=65536)
def overlap(a: Primitives, b: Primitives) -> tuple[Primitives, Primitives, Primitives]:
    """The primitives that both have, and what each has besides."""
    shared, rest_a, rest_b = [], [], list(b)
    for primitive in a:
        if primitive in rest_b:
            rest_b.remove(primitive)
            shared.append(primitive)
        else:
            rest_a.append(primitive)
    return tuple(shared), tuple(rest_a), tuple(rest_b)
