"""Other ways to quantise an operation. Each is tried, and only named if the outputs get better."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from stagemap.analysis.sensitivity.placing import Placed
from stagemap.analysis.sensitivity.trials import Round, Trial
from stagemap.tools.common.quantised import Range, Rounding
from stagemap.tools.common.running import Array

_KEPT = 8192  # values of each sample
_PERCENTILES = (100.0, 99.9)
_COARSE = 4  # times the rounding error that the number of bits allows


class Remedy(NamedTuple):
    text: str
    trial: Trial


class Observer:
    """Rounds as `rounding` does, and notes the values that it sees."""

    def __init__(self, rounding: Rounding) -> None:
        self.rounding = rounding
        self._some: list[Array] = []
        self._extremes: list[float] = [0.0]

    def __call__(self, x: Array) -> Array:
        if self.rounding.range and x.size:
            flat = x.ravel()
            self._some.append(flat[np.random.default_rng(0).integers(flat.size, size=_KEPT)])
            self._extremes += [float(flat.min()), float(flat.max())]
        return self.rounding.apply(x)

    def covering(self, percentile: float) -> Range | None:
        """The range that holds this much of the values, and zero."""
        old = self.rounding.range
        values = np.array(self._extremes) if percentile == 100 else np.concatenate([[0.0], *self._some])
        if old is None or not np.isfinite(values).all():
            return None
        low, high = np.percentile(values, [100 - percentile, percentile])
        low, high = min(float(low), 0.0), max(float(high), 0.0)
        if abs(old.low + old.high) <= 1.01 * (old.high - old.low) / (old.levels - 1):  # it is symmetric
            low, high = -max(-low, high), max(-low, high)
        return Range(low, high, old.levels) if high > low else None


def observed(placed: Placed, trial: Trial) -> Trial:
    """The same trial, with an `Observer` for each rounding."""
    operands: dict[tuple[int, int], Round] = {
        (placed.node, operand): Observer(rounding) for operand, rounding in placed.operands.items()
    }
    return Trial(trial.weights, operands, {name: Observer(how) for name, how in placed.tensors.items()})


def for_weights(placed: Placed, trial: Trial) -> Iterator[Remedy]:
    operand = max(placed.weights, key=lambda operand: trial.weights[placed.node, operand].size)
    weight, key = placed.weights[operand], (placed.node, operand)
    original, axis = placed.original(operand), placed.program.channel_axis(*key)
    if weight.bits is None or weight.bits > 16:
        return

    def remedy(text: str, bits: int, axis: int | None) -> Remedy:
        return Remedy(text, replace(trial, weights=trial.weights | {key: _symmetric(original, bits, axis)}))

    # With a BatchNorm folded in, the quantiser saw other weights than these.
    possible = np.linalg.norm(_symmetric(original, weight.bits, None) - original)
    if placed.folded is None and np.linalg.norm(trial.weights[key] - original) > _COARSE * possible:
        text = f"quantise the weights again: they are further off than {weight.bits} bits require"
        yield remedy(text, weight.bits, None if weight.per_tensor else axis)
    elif weight.per_tensor and axis is not None:
        yield remedy("per-channel weight scales (per_channel=True)", weight.bits, axis)
    elif weight.bits < 8:
        yield remedy("8-bit weights", 8, axis)


def for_activations(placed: Placed, trial: Trial, seen: Trial) -> Iterator[Remedy]:
    """`seen` is the trial of `observed`, after it has been run."""
    names = placed.program.operands(placed.node)
    observers: Mapping[str, Round] = seen.tensors | {names[i]: how for (_, i), how in seen.operands.items()}
    for percentile in _PERCENTILES:
        ranges = {
            name: (observer.rounding.range, new)
            for name, observer in observers.items()
            if isinstance(observer, Observer) and observer.rounding.range
            if (new := observer.covering(percentile))
        }
        if not ranges:
            continue
        new_rounding = {name: partial(_to_range, new) for name, (_, new) in ranges.items()}
        changed = Trial(
            trial.weights,
            {key: new_rounding.get(names[key[1]], how) for key, how in trial.operands.items()},
            {name: new_rounding.get(name, how) for name, how in trial.tensors.items()},
        )
        name = max(ranges, key=lambda name: _difference(*ranges[name]))
        old, new = ranges[name]
        kind = "clipped" if new.high - new.low < old.high - old.low else "wider"
        text = (
            f"a {kind} range for {name}: {new.low:.3g} to {new.high:.3g}, not {old.low:.3g} to {old.high:.3g}"
        )
        yield Remedy(text, changed)
    if trial.weights and any(rounding.dynamic for rounding in placed.operands.values()):
        yield Remedy("quantise the weights only", Trial(trial.weights))


def _difference(old: Range, new: Range) -> float:
    ratio = (old.high - old.low) / (new.high - new.low)
    return max(ratio, 1 / ratio) if ratio > 0 else np.inf


def _symmetric(weight: Array, bits: int, axis: int | None) -> Array:
    others = None if axis is None else tuple(i for i in range(weight.ndim) if i != axis % weight.ndim)
    scale = np.abs(weight).max(axis=others, keepdims=True) / (2 ** (bits - 1) - 1)
    scale = np.where(scale > 0, scale, 1)
    return np.asarray(np.rint(weight / scale) * scale, weight.dtype)


def _to_range(limits: Range, x: Array) -> Array:
    scale = (limits.high - limits.low) / (limits.levels - 1)
    lowest = round(limits.low / scale)
    return np.asarray(np.clip(np.rint(x / scale), lowest, lowest + limits.levels - 1) * scale, x.dtype)
