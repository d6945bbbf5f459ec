"""Where a thread was at each event of the clock: its stack of lines and modules, and its range."""

from __future__ import annotations

import enum
import linecache
import re
from array import array
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stagemap.ir.graph import Frame
from stagemap.ir.stacks import is_framework
from stagemap.measure.recorder.clock import RANGE_END, RETURN, SKIP
from stagemap.measure.recorder.followed import Function, Kind, Module, name_of
from stagemap.measure.recorder.texts import Texts

_DEEPEST_RECURSION = 3  # beyond it a function takes the place of its own last call, or stacks have no bound
_MOST_RANGES = 200  # beyond them, the numbers in a range's name are dropped
_CALLED = Function, Module, Kind
_LOOP = re.compile(r"\s*(for|while|async\s+for)\b")


class Cost(enum.IntEnum):
    """The kinds of event, which cost the clock different times."""

    LINE = 0
    CALL = 1  # or a return
    HIDDEN = 2


class Counts(enum.IntEnum):
    """What an event begins."""

    NOTHING = 0
    LINE = 1
    FUNCTION = 2
    MODULE = 3
    RANGE = 4


@dataclass(eq=False, slots=True)
class Level:
    """The top of a stack."""

    below: Level | None = None
    owner: Function | Module | Kind | None = None
    line: int = 0
    in_module: bool = False


@dataclass(slots=True)
class Cursor:
    """Where a thread stands between two stretches of events."""

    place: int = 0
    callers: list[Level] = field(default_factory=list)


class Described(NamedTuple):
    stack: tuple[Frame, ...]
    module: Module | None  # the innermost one of a model that was called from outside any
    doing: Kind | None  # compiling or importing


class Places:
    """A place is a stack with the open ranges, and a move is an event at a place. Both go by numbers.

    A program makes few different moves, so each is worked out once.
    """

    def __init__(self) -> None:
        self.levels: list[Level] = []  # these two are by place
        self.ranges: list[tuple[str, ...]] = []
        # These four are by move. A fold begins at each line outside a module, and at each call of a model.
        self._targets, self._costs, self._counts, self._folds = (array("q") for _ in range(4))
        self._moves: list[dict[object, tuple[int, int, Level | None]]] = []
        self._bottom = Level()
        self._level_by_key: dict[tuple[Level | None, object, int], Level] = {}
        self._place_by_key: dict[tuple[Level, tuple[str, ...]], int] = {}
        self._range_names: set[str] = set()
        self._outside: list[Level] = []
        self.texts = Texts()
        self._described: dict[Level | None, Described] = {None: Described((), None, None)}
        self._place(self._bottom, ())

    def cursor(self, running: list[tuple[Function, int]]) -> Cursor:
        """For a thread that starts within these calls."""
        callers = [self._bottom]
        for function, line in running:
            callers.append(self._level(callers[-1], function, line))
        self._outside += callers[1:]
        return Cursor(self._place(callers.pop(), ()), callers)

    def replay(self, cursor: Cursor, log: list[object]) -> NDArray[np.int64]:
        """The move of each event."""
        numbers, place, callers, moves = array("q"), cursor.place, cursor.callers, self._moves
        add = numbers.append
        for what in log:
            if what is RETURN:
                what = callers.pop() if callers else self._bottom
            number, place, caller = moves[place].get(what) or self._learn(place, what)
            add(number)
            if caller is not None:
                callers.append(caller)
        cursor.place = place
        return np.frombuffer(numbers, np.int64)

    def of_moves(self, moves: NDArray[np.int64]) -> list[NDArray[np.int64]]:
        """For each: the place after it, its `Cost`, what it `Counts`, and whether it begins a fold."""
        return [
            np.frombuffer(each, np.int64)[moves]
            for each in (self._targets, self._costs, self._counts, self._folds)
        ]

    def _learn(self, place: int, what: object) -> tuple[int, int, Level | None]:
        level, ranges = self.levels[place], self.ranges[place]
        target, caller, cost, counts = level, None, Cost.CALL, Counts.NOTHING
        if isinstance(what, int) and isinstance(level.owner, Function):
            target, cost = self._level(level.below, level.owner, abs(what)), Cost.LINE
            counts = Counts.LINE if _begins_line(level, what) else Counts.NOTHING
        elif isinstance(what, Level):
            target = what
        elif isinstance(what, _CALLED):
            target, caller = self._level(_below_call(level, what), what, 0), level
            if isinstance(what, Module):
                counts = Counts.MODULE
            elif isinstance(what, Function) and not (what.is_inner or what.is_resumed):
                counts = Counts.FUNCTION
        else:
            cost = Cost.HIDDEN
            if isinstance(what, str):
                if len(self._range_names) < _MOST_RANGES:
                    self._range_names.add(what)
                name = what if what in self._range_names else re.sub(r"\d+", "#", what)
                ranges, counts = (*ranges, name), Counts.RANGE
            elif what is RANGE_END:
                ranges = ranges[:-1]
        if isinstance(what, int) and what < 0:
            counts = Counts.NOTHING
        move = len(self._targets), self._place(target, ranges), caller
        self._moves[place][what] = move
        self._targets.append(move[1])
        self._costs.append(cost)
        self._counts.append(counts)
        self._folds.append(what is not SKIP and not level.in_module)
        return move

    def _level(self, below: Level | None, owner: Function | Module | Kind, line: int) -> Level:
        in_module = isinstance(owner, Module) or bool(below and below.in_module)
        return self._level_by_key.setdefault((below, owner, line), Level(below, owner, line, in_module))

    def _place(self, level: Level, ranges: tuple[str, ...]) -> int:
        place = self._place_by_key.setdefault((level, ranges), len(self.levels))
        if place == len(self.levels):
            self.levels.append(level)
            self.ranges.append(ranges)
            self._moves.append({})
        return place

    # Once the recording has ended

    def describe(self, visited: list[int]) -> tuple[list[Described], dict[Module, str]]:
        """Each of these places, and the path of each module among them."""
        levels = [self.levels[place] for place in visited]
        ran = set(levels)
        for level in self._outside:  # the callers of the recorded block are no part of it
            if level in ran:
                break
            self._described[level] = self._described[None]
        called = [
            lv.owner
            for lv in levels
            if isinstance(lv.owner, Module) and not (lv.below and lv.below.in_module)
        ]
        roots = list(dict.fromkeys(module.root or module for module in called))
        self.texts.note(level.owner for level in ran if isinstance(level.owner, Function))
        self._frames: dict[tuple[Function, int], Frame] = {}
        self._stacks: dict[tuple[int, int], tuple[Frame, ...]] = {}
        known = set(roots)
        described = [self._describe(level, known) for level in levels]
        for n, (stack, module, doing) in enumerate(described):
            if not stack and module and (code := module.forward):  # no line of the user's has called it
                # Calling a model is no line of it. A layer of torch's has one line, as in an export.
                is_torchs = is_framework(Frame(code.co_filename, 0, "", ""))
                frame = _frame(
                    Function(code, name_of(code), False, False),
                    0 if is_torchs else code.co_firstlineno,
                    (),
                    self.texts,
                )
                described[n] = Described(self._stacks.setdefault((0, id(code)), (frame,)), module, doing)
        # One model's paths are as in its export. Each of several begins with its model's class.
        seen, prefixes = Counter[str](), {}
        for root in roots:
            seen[root.class_name] += 1
            number = f"_{seen[root.class_name]}" * (seen[root.class_name] > 1)
            prefixes[root] = f"{root.class_name}{number}" if roots[1:] else ""
        modules = {each.module for each in described if each.module}
        return described, {m: f"{prefixes[m.root or m]}.{m.path}".strip(".") for m in modules}

    def _describe(self, top: Level, roots: set[Module]) -> Described:
        waiting, level = [], top
        while level not in self._described:
            waiting.append(level)
            level = level.below  # type: ignore[assignment]
        found = self._described[level]
        for level in reversed(waiting):
            stack, module, doing = found
            if isinstance(owner := level.owner, Function):
                frame = self._frames.get((owner, level.line))
                if frame is None:
                    frame = _frame(owner, level.line, stack, self.texts)
                    frame = self._frames[owner, level.line] = self._frames.setdefault(
                        (owner, frame.line), frame
                    )
                # Equal stacks are one object: those of a model's equal blocks differ only in their modules.
                stack = self._stacks.setdefault((id(stack), id(frame)), (*stack, frame))
            elif isinstance(owner, Module):
                module = owner if (owner.root or owner) in roots else module
            else:
                doing = owner
            found = self._described[level] = Described(stack, module, doing)
        return found


def _begins_line(level: Level, line: int) -> bool:
    """A statement of several lines comes back to its first, and a `with` to its own. Only a loop repeats."""
    assert isinstance(level.owner, Function)
    if level.owner.is_inner or line <= 0:
        return False
    is_loop = line < level.line and _LOOP.match(linecache.getline(level.owner.code.co_filename, line))
    return line > level.line or bool(is_loop)


def _below_call(caller: Level, called: object) -> Level | None:
    calls, level = list[Level](), caller
    while level.below and not isinstance(level.owner, Module):
        if level.owner is called:
            calls.append(level)
        level = level.below
    return calls[0].below if len(calls) >= _DEEPEST_RECURSION else caller


def _frame(function: Function, line: int, callers: tuple[Frame, ...], texts: Texts) -> Frame:
    first = function.code.co_firstlineno
    # The moment between a call and the first line counts for that line.
    line = line or next(
        (n for *_, n in function.code.co_lines() if n and n > first and not function.is_inner), first
    )
    name = function.name or (callers[-1].function if callers else "<module>")
    return Frame(texts.file(function), line, name, texts.line(function, line).strip())
