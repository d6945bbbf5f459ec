"""Pair a program's nodes with a record of the calls that it made. Both are in the program's order."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from stagemap.ir import ops, stacks
from stagemap.ir.graph import Frame, Graph, Node, Shape, element_count
from stagemap.ir.work import PRODUCTS
from stagemap.tools.torch.eager.names import WHOLE_MODULES, in_vocabulary

# What two calls score for each thing that they share. The pairing with the highest sum is taken.
_SAME_OPERATOR, _RELATED_OPERATOR, _SAME_SHAPES, _SAME_LINE = 4, 1, 3, 3
_PRODUCT_FACTOR = 4  # rather leave several views unpaired than one convolution
_MOST_CELLS = 1 << 31  # of the table, at two bits each
SAME_MODEL = 0.75  # of the record's products must find their node


class Call(NamedTuple):
    """What one side knows of a call. Whatever it does not know is empty."""

    operators: tuple[str, ...]
    operands: tuple[Shape, ...] = ()  # those of at least one dimension
    result: Shape | None = None
    lines: tuple[str, ...] = ()  # as `line_of` spells them
    weight: int | None = None  # the number of elements in a product's weight

    @property
    def is_product(self) -> bool:
        return _category(self.operators) in PRODUCTS


class Pair(NamedTuple):
    nodes: tuple[int, ...]  # several, where the program was decomposed
    call: int
    exact: bool  # the operator is the same, and neither shapes nor lines speak against it


class Pairing(NamedTuple):
    pairs: list[Pair]
    same_model: bool
    products: int  # of the program
    products_found: int


def line_of(frame: Frame) -> str:
    """The same on every machine: `model.py:12`."""
    return f"{frame.file.replace(chr(92), '/').rpartition('/')[2]}:{frame.line}"


def calls_of(program: Graph, record: Sequence[Call] = ()) -> list[tuple[tuple[int, ...], Call]]:
    """The program's calls, each with its nodes. The nodes of a decomposed operator cite that call.

    A module is one call if the record has an operator that runs such a module whole.
    """
    whole = _whole_modules(program, {op for call in record for op in call.operators if op in WHOLE_MODULES})
    groups: dict[str | int | tuple[str, str], list[int]] = {}
    for i, node in enumerate(program.nodes):
        key = whole.get(i) or (node.hints.cites[0] if len(node.hints.cites) == 1 and not node.owner else i)
        groups[key] = [*groups.pop(key, []), i]
    return [
        (tuple(members), Call(key[:1]) if isinstance(key, tuple) else _call(program, key, members))
        for key, members in groups.items()
    ]


def _whole_modules(program: Graph, operators: set[str]) -> dict[int, tuple[str, str]]:
    """For each node within such a module: the operator, and the module's path."""
    found: dict[int, tuple[str, str]] = {}
    for op in (op for op in WHOLE_MODULES if op in operators):  # the outer kind comes first
        paths = {n.module for n in program.nodes if (n.module_class or "").endswith(WHOLE_MODULES[op])}
        for i, node in enumerate(program.nodes):
            parts = (node.module or "").split(".")
            above = (".".join(parts[:depth]) for depth in range(len(parts) + 1))
            if (path := next((path for path in above if path in paths), None)) is not None:
                found.setdefault(i, (op, path))
    return found


def _call(program: Graph, key: str | int, members: list[int]) -> Call:
    nodes = [program.nodes[i] for i in members]
    operators = nodes[0].operators if len(nodes) == 1 else (re.sub(r"_\d+$", "", str(key)),)
    inner = {name for node in nodes for name in node.outputs}
    read = [program.tensors[name] for node in nodes for name in node.inputs if name not in inner]
    results = program.outputs_of(nodes[-1])
    weights = [t for t in read if t.role == "weight" and len(t.shape or ()) > 1]
    return Call(
        operators,
        tuple(t.shape for t in read if t.shape) if len(nodes) == 1 else (),
        results[0].shape if len(results) == 1 else None,
        lines_of(nodes[-1]),
        element_count(weights[0].shape) if weights and _category(operators) in ops.HEAVY else None,
    )


def lines_of(node: Node) -> tuple[str, ...]:
    """A record gives either the innermost line or the model's own."""
    best = stacks.best_frame(node.stack)
    return (line_of(best), line_of(node.stack[-1])) if best else ()


def score(program: Graph, node: int, call: Call) -> int:
    """How alike a node and a call are. Zero if they cannot be the same."""
    return _score(_call(program, node, [node]), call)


def pair(program: Graph, record: Sequence[Call]) -> Pairing | None:
    """None if the two are too long to compare."""
    own = calls_of(program, record)
    if len(own) * len(record) > _MOST_CELLS:
        return None
    calls = [call for _, call in own]
    found = _best_path(calls, record)
    found += _moved(calls, record, found)
    pairs = [Pair(own[i][0], j, _is_exact(calls[i], record[j])) for i, j in found]
    products_found = sum(record[j].is_product for _, j in found)
    heavy = {j for j, call in enumerate(record) if call.is_product or call.operators[0] in WHOLE_MODULES}
    if heavy:
        same_model = len(heavy.intersection(j for _, j in found)) >= SAME_MODEL * len(heavy)
    else:
        work = [j for j, call in enumerate(record) if _category(call.operators) != "view"]
        same_model = len({j for _, j in found}.intersection(work)) >= SAME_MODEL * len(work)
    return Pairing(pairs, same_model, sum(call.is_product for call in calls), products_found)


def _best_path(ours: Sequence[Call], theirs: Sequence[Call]) -> list[tuple[int, int]]:
    """The heaviest common subsequence. A model repeats few kinds of call, so each pair is scored once."""
    import numpy as np

    kinds = {call: n for n, call in enumerate(dict.fromkeys(theirs))}
    columns = np.array([kinds[call] for call in theirs], dtype=np.intp)
    scores = {
        call: np.array([_score(call, other) for other in kinds], dtype=np.int32)
        for call in dict.fromkeys(ours)
    }
    best = np.zeros(len(theirs) + 1, dtype=np.int32)
    skips = []  # for each cell, whether the best sum holds without that node, and without that call
    for call in ours:
        row = np.maximum(best[1:], best[:-1] + scores[call][columns])
        np.maximum.accumulate(row, out=row)
        without_node = np.packbits(row == best[1:], bitorder="little")
        best[1:] = row
        skips.append((without_node, np.packbits(row == best[:-1], bitorder="little")))
    path = []
    i, j = len(ours) - 1, len(theirs) - 1
    while i >= 0 and j >= 0:
        skips_node, skips_call = (bits[j >> 3] >> (j & 7) & 1 for bits in skips[i])
        if not (skips_node or skips_call):
            path.append((i, j))
        i, j = i - bool(skips_node or not skips_call), j - (not skips_node)
    return path[::-1]


def _moved(
    ours: Sequence[Call], theirs: Sequence[Call], path: list[tuple[int, int]]
) -> list[tuple[int, int]]:
    """The calls that a compiler has moved nearer to their use, known by their line and their shape."""
    taken, placed = {i for i, _ in path}, {j for _, j in path}
    waiting: dict[str, list[int]] = {}
    for j, call in enumerate(theirs):
        if j not in placed and len(call.lines) == 1 and not call.is_product:
            waiting.setdefault(call.lines[0], []).append(j)
    found = []
    for i, call in enumerate(ours):
        queues = [] if i in taken else [waiting.get(line, []) for line in call.lines]
        alike = (
            (queue, j)
            for queue in queues
            for j in queue
            if _score(call, theirs[j]) and _same_shapes(call, theirs[j])
        )
        if first := next(alike, None):
            first[0].remove(first[1])
            found.append((i, first[1]))
    return found


def _score(ours: Call, theirs: Call) -> int:
    kinship = _kinship(ours.operators, theirs.operators)
    if not kinship or (ours.weight and theirs.operands and not _has_weight(theirs, ours.weight)):
        return 0
    shapes, lines = _same_shapes(ours, theirs), _same_line(ours, theirs)
    if kinship == _RELATED_OPERATOR and not (shapes or lines or ours.is_product):
        return 0
    total = (
        kinship + _SAME_SHAPES * bool(shapes or (ours.weight and theirs.operands)) + _SAME_LINE * bool(lines)
    )
    return total * (_PRODUCT_FACTOR if ours.is_product else 1)


def _is_exact(ours: Call, theirs: Call) -> bool:
    shapes, lines = _same_shapes(ours, theirs), _same_line(ours, theirs)
    same = _kinship(ours.operators, theirs.operators) == _SAME_OPERATOR
    return bool(shapes and lines) or (same and (shapes is not False or bool(lines or ours.weight)))


@lru_cache(maxsize=1 << 16)
def _kinship(ours: tuple[str, ...], theirs: tuple[str, ...]) -> int:
    ours, theirs = (tuple(map(in_vocabulary, side)) for side in (ours, theirs))
    if list(map(ops.canonical, ours)) == list(map(ops.canonical, theirs)):
        return _SAME_OPERATOR
    categories = {_category(ours), _category(theirs)}
    if len(categories) > 1 and not categories.isdisjoint(PRODUCTS):
        return 0
    a, b = ({primitive for op in side for primitive in ops.primitives(op)} for side in (ours, theirs))
    # One call has several names: `x[0]` is a select, and `interpolate` is one of a dozen operators.
    return _RELATED_OPERATOR if a & b or categories in ({"view"}, {"view", "cast"}) else 0


@lru_cache(maxsize=4096)
def _category(operators: tuple[str, ...]) -> str:
    return ops.category(tuple(map(in_vocabulary, operators)))


def _has_weight(call: Call, elements: int) -> bool:
    return any(element_count(shape) in (elements, None) for shape in call.operands)


def _same_shapes(ours: Call, theirs: Call) -> bool | None:
    if ours.result is not None and theirs.result is not None:
        return _fits(ours.result, theirs.result)
    if ours.operands and theirs.operands:
        return all(map(_fits, ours.operands, theirs.operands))
    return None


def _fits(ours: Shape, theirs: Shape) -> bool:
    """A dynamic size fits any."""
    sizes = zip(ours, theirs, strict=False)
    return len(ours) == len(theirs) and all(
        a == b or type(a) is not int or type(b) is not int for a, b in sizes
    )


def _same_line(ours: Call, theirs: Call) -> bool | None:
    return any(line in ours.lines for line in theirs.lines) if ours.lines and theirs.lines else None


def is_same(program: Graph, node: int, call: Call) -> bool:
    """Whether nothing that both sides know speaks against it."""
    own = _call(program, node, [node])
    return _score(own, call) > 0 and False not in (_same_shapes(own, call), _same_line(own, call))


def is_light(call: Call) -> bool:
    return _category(call.operators) in ("view", "bookkeeping", "shape")
