"""One node as the inference rules see it, and arithmetic on dimensions that may be symbols."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from stagemap.ir.graph import Dim, Node, Shape, Tensor

Values = tuple[Any, ...]  # the content of a small tensor: numbers, symbols, or None where unknown
_PRODUCT = re.compile(r"\w+(\*\w+)*", re.ASCII)
_HUGE = 1 << 63


class UnknownError(Exception):
    """A rule needs something that is not known."""


@dataclass(slots=True)
class Step:
    node: Node
    domain: str
    operands: list[str]  # by position, with "" for an omitted one
    results: list[str]
    in_loop: bool = False
    branches: list[list[str]] = field(default_factory=list)  # the results of each subgraph
    constant: Tensor | None = None  # a tensor among the attributes
    kind: int = 0  # equal for equal attributes


@dataclass(slots=True)
class Operation:
    """A step with what is known so far. Asking for anything unknown raises UnknownError."""

    step: Step
    tensors: dict[str, Tensor]
    known: dict[str, Values]
    opset: int

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.step.node.attributes.get(attribute, default)

    def has(self, position: int) -> bool:
        return any(self.step.operands[position : position + 1])

    def dtype(self, position: int = 0) -> str | None:
        return self.tensors[self.step.operands[position]].dtype if self.has(position) else None

    def shape(self, position: int = 0) -> Shape:
        shape = self.tensors[self.step.operands[position]].shape
        if shape is None:
            raise UnknownError
        return shape

    def shapes(self) -> list[Shape]:
        return [self.shape(position) for position, name in enumerate(self.step.operands) if name]

    def values(self, position: int = 0) -> Values:
        """The operand's content. Of a short vector whose content is unknown, one None for each element."""
        name = self.step.operands[position]
        if name in self.known:
            return self.known[name]
        (length,) = self.shape(position) or (1,)
        if not isinstance(length, int) or length > 16:
            raise UnknownError
        return (None,) * length

    def setting(self, attribute: str, position: int) -> Values | None:
        """A list that older opsets give as an attribute and newer ones as an operand. None if omitted."""
        if self.has(position):
            return self.values(position)
        value = self.get(attribute)
        return None if value is None else tuple(value)


Rule = Callable[[Operation], Any]


def register(table: dict[str, Rule], ops: str) -> Callable[[Rule], Rule]:
    def add(rule: Rule) -> Rule:
        table.update(dict.fromkeys(ops.split(), rule))
        return rule

    return add


def product(dims: Iterable[Dim], over: Iterable[Dim] = ()) -> Dim:
    """The product of `dims` divided by that of `over`, such as "8*batch*length"; None unless it is exact."""
    number, symbols = _factors(dims)
    divisor, cancelled = _factors(over)
    if not divisor or number % divisor or None in symbols or cancelled - symbols or abs(number) > _HUGE:
        return None
    number //= divisor
    names = sorted(map(str, (symbols - cancelled).elements()))
    if not names or not number:
        return number
    if number == 1 and len(names) == 1:
        return names[0]
    spelt = "*".join([str(number)] * (number != 1) + names)
    return spelt if len(spelt) < 200 and _PRODUCT.fullmatch(spelt) else None


def total(dims: Sequence[Dim]) -> Dim:
    terms = [dim for dim in dims if dim != 0]
    if all(isinstance(term, int) for term in terms):
        return sum(term for term in terms if isinstance(term, int))
    return terms[0] if len(terms) == 1 else None


def broadcast(shapes: Sequence[Shape]) -> Shape:
    rank = max(map(len, shapes))
    merged: list[Dim] = []
    for dims in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        sizes = {dim for dim in dims if dim != 1}
        sizes = {dim for dim in sizes if isinstance(dim, int)} or sizes or {1}
        merged.append(sizes.pop() if len(sizes) == 1 else None)
    return tuple(merged)


def _factors(dims: Iterable[Dim]) -> tuple[int, Counter[str | None]]:
    number, symbols = 1, Counter[str | None]()
    for dim in dims:
        if isinstance(dim, int):
            number *= dim
            continue
        for factor in dim.split("*") if dim and _PRODUCT.fullmatch(dim) else [dim]:
            if factor and factor.isdecimal():
                number *= int(factor)
            else:
                symbols[factor] += 1
    return number, symbols
