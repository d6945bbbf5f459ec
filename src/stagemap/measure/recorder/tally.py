"""Joins the clock's events to the profiler's by time, and adds them up. It keeps nothing of either."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stagemap.measure.recorder.clock import Ticks
from stagemap.measure.recorder.followed import Kind
from stagemap.measure.recorder.operators import Seen
from stagemap.measure.recorder.places import Cost, Counts, Cursor, Places
from stagemap.measure.recorder.waits import Floats, Waits, covered
from stagemap.tools.torch.eager.details import Step
from stagemap.tools.torch.eager.memory import Ledger
from stagemap.tools.torch.eager.shapes import VARIES, Sizes
from stagemap.tools.torch.eager.steps import Forwards, Timed

Integers = NDArray[np.int64]

_MOST_TURNS = 1024  # of one operator at one place within one fold; further ones count as the last
_MOST_ORDERED = 500_000  # operators
_INTO_OPERATOR_US = 5.0  # this far in, an operator surely has its caller's place, and not that of a callback
_INTERPRETED_US = 2.0  # about the longest that the bytecode of one traced line takes
_LEAST_EVENT_US = 0.01  # less than any line or call of Python takes


@dataclass(eq=False, slots=True)
class Operator:
    """The calls of one operator at one place, in the same turn of each fold."""

    step: Step
    place: int
    position: int  # the highest place that was reached before it first ran, by which it is sorted
    fold: int
    forward: Operator | None = None
    calls: int = 0
    us: float = 0.0


@dataclass
class Strand:
    """What one thread carries from one stretch of events to the next."""

    cursor: Cursor
    is_main: bool
    fold: int = 0
    turns: dict[tuple[int, str], int] = field(default_factory=dict)
    forwards: Forwards[Operator] = field(default_factory=Forwards)


class Gaps(NamedTuple):
    """The pieces of the gaps between operators."""

    numbers: Integers
    places: Integers
    us: Floats  # with the recorder's cost
    cost: Floats  # as calibrated


class Times(NamedTuple):
    """In microseconds, without the recorder's own cost."""

    operators: dict[Operator, float]
    python: Floats  # by place
    uncertain: NDArray[np.bool_]  # by place: the recorder cost more there than what is left
    # If the order was kept: the operators as they ran, and each place's time in each gap between two.
    order: list[Operator] | None = None
    gaps: Gaps | None = None


class Tally:
    def __init__(self, clock_costs: Floats, *, keeps_order: bool = False, folds: bool = True) -> None:
        """Without `folds`, a loop's operators stay apart even where no module is called."""
        self.places, self.ledger = Places(), Ledger()
        self.operators: dict[tuple[int, str, int, Operator | None], Operator] = {}
        self.counts = np.zeros((0, len(Counts)), np.int64)  # by place
        self.profiler_cost = 0.0
        self.passes = 0  # how often `take` was called
        self.has_kernels = self.has_device_memory = self.has_threads = False
        self._costs, self._keeps_order, self._folds = clock_costs, keeps_order, folds
        self._reset()

    def _reset(self) -> None:
        # By place: the time outside operators, the recorder's cost in it, its events, and what is unknown.
        self._sums = np.zeros((0, 4))
        self.waits = Waits()
        self._order: list[Operator] | None = [] if self._keeps_order else None
        self._gaps: list[tuple[Integers, Integers, Floats]] = []

    def add(self, strand: Strand, ticks: Ticks, seen: Seen, blind: slice = slice(0)) -> None:
        """`blind` are the intervals in which operators, or even lines, may have gone unseen."""
        times = (np.frombuffer(ticks.stamps, np.int64) - ticks.stamps[0]) / 1000
        places, kinds, begins, folds = self.places.of_moves(self.places.replay(strand.cursor, ticks.log))
        count, last = len(self.places.levels), len(times) - 2

        def interval_at(moments: Any) -> Integers:
            return np.asarray(np.searchsorted(times, moments, "right") - 1).clip(0, last)

        def is_compiling(timed: Timed, interval: int) -> bool:
            return self.places.levels[places[interval]].owner is Kind.COMPILING  # on tensors without data

        steps = seen.steps
        at = interval_at([timed.start + min(timed.host_us / 2, _INTO_OPERATOR_US) for timed in steps])
        if Kind.COMPILING in ticks.log or self.places.levels[places[0]].owner is Kind.COMPILING:
            kept = [n for n, timed in enumerate(steps) if not is_compiling(timed, at[n])]
            steps, at = [steps[n] for n in kept], at[kept]
        edges = edges_of(steps, times[0], times[-1])

        # A piece lies within one interval, and within one operator or one gap between two.
        cuts = np.sort(np.concatenate([times, edges]))
        middles, idle = (
            (cuts[1:] + cuts[:-1]) / 2,
            np.diff(cuts - covered(cuts, np.array(seen.kernels))).clip(0),
        )
        intervals, segments = interval_at(middles), np.searchsorted(edges, middles, "right")
        # Launching a kernel is the host's work, like Python's. It counts only while the device has none.
        is_host = np.ones(len(edges) + 1, bool)
        is_host[1::2] = [timed.device_us > 0 for timed in steps]
        outside = _sum(intervals, idle * is_host[segments], last + 1)
        whole = _sum(intervals, np.diff(cuts) * is_host[segments], last + 1)

        noted = np.diff(np.searchsorted(seen.events, np.concatenate([times[:1], edges, times[-1:]])))
        # About half of an operator's own event falls outside it.
        inner = np.maximum(noted[1::2] - 0.5, 0)
        cost = (self._costs[kinds[1:]] + self._costs[kinds[:-1]]) / 2
        loose = seen.events[np.searchsorted(edges, seen.events, "right") % 2 == 0]
        cost += self.profiler_cost * (_sum(at, None, last + 1) / 2 + _sum(interval_at(loose), None, last + 1))
        cost += self._costs[Cost.HIDDEN] * _dense(ticks.unlogged, last + 1)
        # Traced code runs without the interpreter's shortcuts. The rest of a long interval is a library's.
        cost += np.clip(whole - cost, 0, _INTERPRETED_US) * self._costs[-1] / (1 + self._costs[-1])
        cost *= outside / np.maximum(whole, 1e-9)
        waits, others = (
            _dense({i: both[n] for i, both in ticks.waits.items()}, last + 1) / 1000 for n in (0, 1)
        )
        # Only the thread of the block itself is charged for waiting.
        spent = np.maximum(outside - _dense(ticks.own, last + 1) / 1000, 0)
        waits, on_clock = np.minimum(waits, spent), times + ticks.stamps[0] / 1000
        if strand.is_main:
            spent -= waits * (places[:-1] == 0)  # outside all code, as at the end of a script
            self.waits.add_waits(on_clock, waits * (places[:-1] != 0), others, places)
        else:
            self.waits.add_work(on_clock, waits)
            spent -= waits
        unknown = np.zeros(last + 1)
        unknown[blind] = spent[blind]
        columns = [_sum(places[:-1], each, count) for each in (spent, cost, outside > 0, unknown)]
        self._sums = _grown(self._sums, count) + np.stack(columns, 1)
        self.counts = _grown(self.counts, count)
        self.counts += np.bincount(places * len(Counts) + begins, minlength=self.counts.size).reshape(
            count, -1
        )
        # A generator that goes on was logged as a call.
        resumed = [
            i - 1
            for i in np.flatnonzero((kinds == Cost.LINE)[1:] & (np.diff(times) == 0)) + 1
            if _is_resume(ticks.log[i])
        ]
        np.subtract.at(self.counts[:, Counts.FUNCTION], places[resumed], begins[resumed] == Counts.FUNCTION)

        on_host = _sum(segments, idle, len(edges) + 1)[1::2]
        on_host = np.maximum(on_host - self.profiler_cost * inner, on_host / 5)
        numbers = strand.fold + np.cumsum(folds * self._folds)
        ran = self._add_operators(
            strand, steps, places[at], np.maximum.accumulate(places)[at], numbers[at], on_host
        )
        if numbers[-1] != strand.fold:
            strand.fold, strand.turns = int(numbers[-1]), {}
        for timed in seen.elsewhere:
            self._operator(timed, 0, 0, count, 0, None).us += timed.device_us or timed.host_us
        self._add_allocations(seen, edges, ran, places[interval_at([each.ts for each in seen.allocations])])

        self.has_kernels |= bool(seen.kernels)
        self.has_threads |= bool(seen.elsewhere) or (not strand.is_main and bool(steps or spent.sum() > 1000))
        if self._order is not None and strand.is_main:
            shares = (idle * (spent / np.maximum(outside, 1e-9))[intervals])[is_gap := segments % 2 == 0]
            self._gaps.append((segments[is_gap] // 2 + len(self._order), places[intervals[is_gap]], shares))
            self._order += ran
            if (
                len(self._order) > _MOST_ORDERED
                or sum(len(each[0]) for each in self._gaps) > 10 * _MOST_ORDERED
            ):
                self._order, self._gaps = None, []

    def _add_operators(
        self,
        strand: Strand,
        steps: list[Timed],
        places: Integers,
        positions: Integers,
        folds: Integers,
        on_host: Floats,
    ) -> list[Operator]:
        ran, turns, current = [], strand.turns, strand.fold
        columns = (each.tolist() for each in (places, positions, folds, on_host))
        for timed, place, position, fold, host_us in zip(steps, *columns, strict=True):
            if fold != current:
                turns, current = {}, fold
            forward = None
            if timed.step.backward is not None and (forward := strand.forwards.of(timed.sequence)):
                place = forward.place
            key = place, timed.step.name
            turn = turns[key] = min(turns.get(key, -1) + 1, _MOST_TURNS)
            operator = self._operator(timed, place, turn, position, fold, forward)
            operator.us += timed.device_us or host_us
            if timed.step.backward is None:
                strand.forwards.add(timed.sequence, operator)
            ran.append(operator)
        strand.fold, strand.turns = current, turns
        return ran

    def _operator(
        self, timed: Timed, place: int, turn: int, position: int, fold: int, forward: Operator | None
    ) -> Operator:
        step = timed.step
        operator = self.operators.get(key := (place, step.name, turn, forward))
        if operator is None:
            operator = self.operators[key] = Operator(step, place, position, fold, forward)
        elif step.operands is not operator.step.operands:
            operator.step = common_step(operator.step, step)
        operator.calls += 1
        return operator

    def _add_allocations(self, seen: Seen, edges: Floats, ran: list[Operator], places: Integers) -> None:
        """One outside any operator belongs to its place. Only those of the first pass count."""
        segments = np.searchsorted(edges, [each.ts for each in seen.allocations], "right").tolist()
        for allocation, segment, place in zip(seen.allocations, segments, places.tolist(), strict=True):
            self.has_device_memory |= allocation.on_device
            if not self.passes:
                self.ledger.add(allocation, ran[segment // 2] if segment % 2 else place)

    def take(self) -> Times:
        """The times since this was last called."""
        spent, cost, events, blind = _grown(self._sums, len(self.places.levels)).T
        waited, unseen = self.waits.by_place(len(spent))
        python = np.maximum(spent - waited - cost, np.minimum(events * _LEAST_EVENT_US, spent - waited)).clip(
            0
        )
        gaps = None
        if self._order is not None:
            numbers, places, shares = map(np.concatenate, zip(*self._gaps, strict=True))
            gaps = Gaps(numbers, places, shares, shares * (cost / np.maximum(spent, 1e-9))[places])
        times = Times(
            {each: each.us for each in self.operators.values()},
            python,
            np.maximum(cost, 2 * (blind + unseen)) > python,
            self._order,
            gaps,
        )
        for operator in self.operators.values():
            operator.us = 0.0
        self.passes += 1
        self._reset()
        return times


def edges_of(steps: Sequence[Timed], start: float, end: float) -> Floats:
    """The start and the end of each step on the host, made to lie in order between `start` and `end`."""
    edges = np.array([moment for timed in steps for moment in (timed.start, timed.start + timed.host_us)])
    return np.maximum.accumulate(np.clip(edges, start, end))


def common_step(step: Step, other: Step) -> Step:
    """With the sizes that the two share."""
    if (step.operands, step.result) == (other.operands, other.result):
        return step

    def common(a: Sizes, b: Sizes) -> Sizes:
        return (
            tuple(x if x == y else VARIES for x, y in zip(a, b, strict=True))
            if len(a) == len(b)
            else (VARIES,)
        )

    pairs = zip(step.operands, other.operands, strict=False)
    operands = tuple(
        (common(a, b), kind if kind == other_kind else None) for (a, kind), (b, other_kind) in pairs
    )
    return step._replace(
        operands=operands, result=step.result and other.result and common(step.result, other.result)
    )


def _is_resume(event: object) -> bool:
    return isinstance(event, int) and event < 0


def _sum(groups: Integers, values: Any, count: int) -> Floats:
    return np.bincount(groups, values, count).astype(float)


def _dense(sparse: dict[int, int], count: int) -> Floats:
    return _sum(np.clip(np.array(list(sparse), np.int64), 0, count - 1), list(sparse.values()), count)


def _grown(table: NDArray[Any], count: int) -> NDArray[Any]:
    return np.pad(table, ((0, count - len(table)), (0, 0))) if len(table) < count else table
