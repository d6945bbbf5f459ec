"""Measuring what each operation's quantisation does to the model's outputs, and why."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from stagemap.analysis.sensitivity import metrics, remedies
from stagemap.analysis.sensitivity.metrics import Metric
from stagemap.analysis.sensitivity.placing import Placed
from stagemap.analysis.sensitivity.trials import Bench, Trial
from stagemap.tools.common.quantised import Program
from stagemap.tools.common.running import Array, Run

_FEW = 8  # the samples that cause and remedy are measured on: those that the operation harms most
_LEAST_GAIN = 0.3  # the part of the error that a remedy must remove


class Harm(NamedTuple):
    error: float | None
    cause: str | None = None
    weights_share: float | None = None
    remedy: str | None = None
    remedy_gain: float | None = None


class Experiment:
    def __init__(
        self,
        program: Program,
        samples: Sequence[Run],
        outputs: Sequence[str],
        metric: Metric | None,
        pool: Executor,
    ) -> None:
        self.bench, self._metric = Bench(program, samples, pool), metric
        runs = self.bench.outputs(Trial())
        self.names = [name for name in outputs if name in runs[0]]  # a constant output cannot be harmed
        self._reference = self._in_order(runs)

    def unmeasurable(self) -> tuple[int, str] | None:
        """The first sample and output in which the float model leaves nothing to compare with."""
        for sample, outputs in enumerate(self._reference):
            for name, output in zip(self.names, outputs, strict=True):
                if metrics.is_void(output) or (
                    self._metric
                    and metrics.has_nan(output)
                    and metrics.by_user(self._metric, outputs, outputs) == math.inf
                ):
                    return sample, name
        return None

    def score(self, runs: Sequence[Run]) -> float:
        """The mean error of a run of every sample, by the user's metric if there is one."""
        if self._metric is None:
            return fmean(self.errors(runs))
        pairs = zip(self._reference, self._in_order(runs), strict=True)
        return fmean(metrics.by_user(self._metric, *pair) for pair in pairs)

    def score_of_float(self) -> float:
        return self.score([dict(zip(self.names, outputs, strict=True)) for outputs in self._reference])

    def errors(self, runs: Sequence[Run], chosen: Iterable[int] | None = None) -> list[float]:
        """The relative error of each sample."""
        reference = self._reference if chosen is None else [self._reference[i] for i in chosen]
        return list(map(metrics.relative_error, reference, self._in_order(runs)))

    def together(self, operations: Iterable[Placed]) -> list[float]:
        """The relative errors of the first few samples, with all of these operations quantised."""
        every = Trial()
        for trial in map(Placed.trial, operations):
            every.weights |= trial.weights
            every.operands |= trial.operands
            every.tensors |= trial.tensors
        return self.errors(self.bench.outputs(every, range(min(_FEW, len(self._reference)))))

    def each(self, operations: Sequence[Placed]) -> Iterator[tuple[int, Harm]]:
        """Each operation's position and harm. The bench only moves forward, so this can be called once."""
        starts = [self.bench.start([placed.node], placed.tensors) for placed in operations]
        unharmed = Harm(self.score_of_float())
        for i in sorted(range(len(operations)), key=starts.__getitem__):
            placed = operations[i]
            if placed.weights or placed.operands or placed.tensors:
                self.bench.advance(starts[i])
                yield i, self._harm(placed)
            else:
                yield i, unharmed

    def _harm(self, placed: Placed) -> Harm:
        trial = placed.trial()
        seen = remedies.observed(placed, trial)
        runs = self.bench.outputs(seen)
        errors = self.errors(runs)
        error = self.score(runs) if self._metric else fmean(errors)
        del runs
        chosen = sorted(range(len(errors)), key=lambda i: -errors[i])[:_FEW]
        before = fmean(errors[i] for i in chosen)
        if not before:
            return Harm(error)

        def measure(changed: Trial) -> float:
            return fmean(self.errors(self.bench.outputs(changed, chosen), chosen))

        if trial.weights and (trial.operands or trial.tensors):
            share = _share(measure(Trial(trial.weights)), measure(replace(trial, weights={})))
        else:
            share = float(bool(trial.weights))
        if share > 0.5:
            cause, candidates = "weights", remedies.for_weights(placed, trial)
        else:
            cause, candidates = "activations", remedies.for_activations(placed, trial, seen)
        after, text = min(((measure(each.trial), each.text) for each in candidates), default=(math.inf, ""))
        gain = 1 - after / before
        return Harm(error, cause, share, text, gain) if gain >= _LEAST_GAIN else Harm(error, cause, share)

    def _in_order(self, runs: Sequence[Run]) -> list[list[Array]]:
        return [[run[name] for name in self.names] for run in runs]


def _share(weights: float, activations: float) -> float:
    """The weights' part of the noise's power, since independent errors add up as squares."""
    return math.sin(math.atan2(weights, activations)) ** 2
