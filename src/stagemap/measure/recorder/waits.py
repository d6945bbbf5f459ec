"""While the block's thread waits for another, the time is that thread's, and must not count twice."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_SHORTEST_UNSEEN_US = 5000.0  # an operator's own threads spin for a while after it


class Waits:
    """Times are in microseconds, on the clock itself."""

    def __init__(self) -> None:
        self._waits: list[Floats] = []  # rows of start, end, time off the CPU, others' time on it, and place
        self._busy: list[Floats] = []  # rows of start and end

    def add_waits(self, times: Floats, waits: Floats, others: Floats, places: NDArray[np.int64]) -> None:
        """Of the block's thread. `times` are those of its events, and the rest is by interval."""
        if len(at := np.flatnonzero(waits)):
            self._waits.append(np.stack([times[at], times[at + 1], waits[at], others[at], places[at]], 1))

    def add_work(self, times: Floats, waits: Floats) -> None:
        """Of another thread, which worked throughout but for its waits."""
        at = np.flatnonzero(waits)
        starts, ends = np.append(times[0], times[at] + waits[at]), np.append(times[at], times[-1])
        self._busy.append(np.stack([starts, np.maximum(starts, ends)], 1))

    def by_place(self, count: int) -> tuple[Floats, Floats]:
        """The waits for threads that were followed, and those in which some other thread was at work."""
        starts, ends, waits, others, places = np.concatenate([np.zeros((0, 5)), *self._waits]).T
        busy = np.concatenate([np.zeros((0, 2)), *self._busy])
        seen = np.minimum(covered(ends, busy) - covered(starts, busy), waits)
        unseen = (waits - seen) * (
            (waits - seen > _SHORTEST_UNSEEN_US) & (others - seen > (waits - seen) / 2)
        )
        seen_sums, unseen_sums = (np.bincount(places.astype(int), each, count) for each in (seen, unseen))
        return seen_sums.astype(float), unseen_sums.astype(float)


def covered(moments: Floats, spans: Floats) -> Floats:
    """How much of the time up to each moment lies within any of these spans, which may overlap."""
    if not len(spans):
        return np.zeros(len(moments))
    edges = np.maximum.accumulate(spans[np.argsort(spans[:, 0])].ravel())
    within = np.concatenate([[0], np.cumsum(np.diff(edges) * (np.arange(len(edges) - 1) % 2 == 0))])
    return np.asarray(np.interp(moments, edges, within))
