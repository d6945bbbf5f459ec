"""The diff of two sequences."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile


def stretches(a: Sequence[Hashable], b: Sequence[Hashable]) -> Iterator[tuple[bool, range, range]]:
    """Whether they are equal, and the positions on each side, for one stretch after another."""
    # Equal ends come off first. Among equal blocks, the longest match may be one that is shifted.
    head = _equal_start(a, b)
    tail = _equal_start(a[head:][::-1], b[head:][::-1])
    end_a, end_b = len(a) - tail, len(b) - tail
    yield True, range(head), range(head)
    matcher = SequenceMatcher(None, a[head:end_a], b[head:end_b], autojunk=False)
    for kind, *ends in matcher.get_opcodes():
        i, i_end, j, j_end = (head + end for end in ends)
        yield kind == "equal", range(i, i_end), range(j, j_end)
    yield True, range(end_a, len(a)), range(end_b, len(b))


def _equal_start(a: Sequence[Hashable], b: Sequence[Hashable]) -> int:
    return sum(1 for _ in takewhile(lambda both: both[0] == both[1], zip(a, b, strict=False)))
