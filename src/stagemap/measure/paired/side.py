"""One version of a program, in this process: warmed up, timed a turn at a time, and then recorded."""

from __future__ import annotations

import inspect
import math
import statistics
import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from stagemap._helpers.clocks import Turn, timed, wait_for_own_threads
from stagemap.errors import StagemapError
from stagemap.measure import module_state, structures
from stagemap.measure.child import cause_of
from stagemap.measure.held import checked_tensors, held_by
from stagemap.measure.paired.values import Outputs, values_in

if TYPE_CHECKING:
    from stagemap.measure.recorder.passes import Passes
    from stagemap.tools.torch.eager.recorded import Recorded

_TURN_MS = 5.0  # short, so that both sides meet the same machine, and long beside the clocks' own cost
_COLD_MS = 15.0  # a shorter call shows that the other side has taken the processor's caches


class Side:
    def __init__(
        self, name: str, function: Any, call: tuple[tuple[Any, ...], dict[str, Any]], cleanup: ExitStack
    ) -> None:
        """It makes the first run. `cleanup` puts back all that any run changes."""
        self._name, self._function, self._call = name, function, call
        held = held_by(function)
        tensors = checked_tensors(held, call)
        self._devices = {tensor.device for tensor in tensors if tensor.device.type != "cpu"}
        self.is_narrow = _has_16_bits(tensors)
        self._waits_in_vain = False
        self._passes: Passes | None = None
        self._ms = math.inf  # of a call, lately
        self._count = 1  # of the calls in a turn
        models, data = [*held.models, *held.owners], (*call, held.data)
        is_module = isinstance(function, structures.of_torch("nn.Module"))
        keeping = (
            module_state.borrowed(function, data) if is_module else module_state.state_kept(models, data)
        )
        kept = cleanup.enter_context(keeping)
        # Only the first runs get the same numbers. One draw may take longer than another, so all must count.
        random = list(module_state.random_state(kept))
        self.outputs: list[Outputs] = []  # of the first two runs
        untouched = module_state.as_they_are(models)
        self._undos = module_state.undos_of_a_run(models, data, kept, self._keep_outputs)
        self._after_call, self._before_turn = self._changes(), list[module_state.Undo]()
        self._drawn = list(module_state.random_state(kept))
        # The other side may use the same model. It starts from the same state, and draws the same numbers.
        for undo in (*untouched, *random):
            undo()

    def warm_up(self) -> None:
        """The second run, which also shows what has to be put back after each. Most need nothing."""
        for undo in (*self._undos, *self._drawn):  # with other numbers, which shows a random output as one
            undo()
        self._keep_outputs()
        self._after_call = list(dict.fromkeys([*self._after_call, *self._changes()]))

    def meet(self) -> None:
        """Once the other side has run, learn what of this one's state it changes."""
        self._before_turn = self._changes()

    def turn(self) -> Turn:
        self._take_over()
        if self._ms < _COLD_MS:
            self._timed(1)
        # It grows by steps, since one quick call may be an exception.
        count = self._count = min(math.ceil(_TURN_MS / self._ms), 8 * self._count)
        spent = [self._timed(1) for _ in range(count)] if self._after_call else [self._timed(count)]
        wall, cpu, everyone = (statistics.fmean(each[clock] or 0 for each in spent) for clock in range(3))
        # A device works on while its thread is kept waiting.
        is_known = not self._devices and all(each.own_ms is not None for each in spent)
        own = statistics.fmean(each.own_ms or 0 for each in spent) if is_known else None
        # Its pool's threads spin for a while after the work, and would slow the other side.
        if everyone - cpu > 0.1 * (own or wall) and not self._waits_in_vain:
            self._waits_in_vain = not wait_for_own_threads()
        self._ms = max(own or wall, 1e-5)
        return Turn(wall, cpu, everyone, own)

    def record(self) -> None:
        """One more pass that times the lines."""
        from stagemap.measure.recorder.passes import Passes  # most processes of a script never need it

        self._take_over()
        try:
            self._passes = self._passes or Passes(self._run, self._rewind, folds=True)
            self._passes.turn()
        finally:
            self._rewind()

    def recorded(self) -> Recorded:
        assert self._passes is not None
        return self._passes.recorded()

    def _timed(self, count: int) -> Turn:
        turn = timed(self._run, count)
        self._rewind()
        return turn

    def _changes(self) -> list[module_state.Undo]:
        """Put everything back. These are the undos that had something to do."""
        return [undo for undo in self._undos if undo()]

    def _take_over(self) -> None:
        for undo in self._before_turn:
            undo()

    def _rewind(self) -> None:
        for undo in self._after_call:
            undo()

    def _run(self) -> Any:
        args, kwargs = self._call
        try:
            result = self._function(*args, **kwargs)
        except Exception as error:  # the user's code may raise anything
            raise StagemapError(f"{self._name} fails: {cause_of(error)}") from error
        for device in self._devices:
            from stagemap.tools.torch.torch_profiler import wait_for  # it imports torch

            wait_for(device)
        return result

    def _keep_outputs(self) -> None:
        given, start = values_in(self._call[0]), time.perf_counter()
        result = self._run()
        self._ms = max(1000 * (time.perf_counter() - start), 1e-5)
        if inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
            if inspect.iscoroutine(result):
                result.close()  # or Python would warn that it was never awaited
            raise StagemapError(
                f"{self._name} returns a {type(result).__name__}, so the call does none of the work. Pass a "
                "function that runs it to its end."
            )
        tensors = structures.tensors_in(result).values()
        self.is_narrow |= _has_16_bits(tensors)
        self._devices |= {tensor.device for tensor in tensors if tensor.device.type not in ("cpu", "meta")}
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            # A function may find its GPU by itself.
            every = (torch.device("cuda", i) for i in range(torch.cuda.device_count()))
            self._devices |= {device for device in every if torch.cuda.memory_reserved(device)}
        found = values_in(self._call[0] if result is None else result)
        # One that returns nothing may work on its inputs.
        is_idle = result is None and _bytes(found) == _bytes(given)
        self.outputs.append({} if is_idle else found)


def _bytes(values: Outputs) -> dict[str, bytes]:
    return {name: value.tobytes() for name, value in values.items()}


def _has_16_bits(tensors: Iterable[Any]) -> bool:
    return any(str(tensor.dtype).endswith("float16") for tensor in tensors)
