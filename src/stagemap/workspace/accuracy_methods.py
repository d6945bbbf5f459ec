"""The methods of `Workspace` that say where the numbers differ."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from stagemap.workspace.annotations import checked_values
from stagemap.workspace.base import StageKey, WorkspaceBase

if TYPE_CHECKING:
    import pandas as pd


class TensorLike(Protocol):
    """A NumPy array, or a torch tensor on any device."""

    @property
    def shape(self) -> tuple[int, ...]: ...


class DataReader(Protocol):
    """ONNX Runtime's `CalibrationDataReader`."""

    def get_next(self) -> Mapping[str, TensorLike] | None: ...


Named: TypeAlias = "Mapping[str, TensorLike | Named]"
File: TypeAlias = str | os.PathLike[str]
Sample: TypeAlias = "TensorLike | Named | Sequence[TensorLike | Named] | File"
Inputs: TypeAlias = "Sample | Iterable[Sample] | DataReader"
Saved: TypeAlias = "File | Named | Sequence[Named] | None"
Outputs: TypeAlias = "Saved | Sequence[Saved] | Mapping[str, Saved]"


class AccuracyMethods(WorkspaceBase):
    def accuracy(
        self,
        a: StageKey,
        b: StageKey,
        *,
        inputs: Inputs | None = None,
        outputs: Outputs = None,
        trust: bool = False,
    ) -> pd.DataFrame:
        """Run two stages on the same inputs, and compare the tensors that the mapping pairs.

        `max_rel` is also kept as the annotation "accuracy", which colours the view.

        Args:
            a: The reference.
            b: The stage to judge. The rows are in its order of execution.
            inputs: One sample or a list of them. A sample is an array, a tuple of arrays, a dict by input
                name, or a file (.npy, .npz, Polygraphy's). By default, one seeded random sample.
            outputs: Saved values, in place of running: a Polygraphy file, or a pair with one for each stage.
            trust: Allow running a `.pt2` file, which unpickles it.

        Returns:
            One row for each compared tensor, with the worst value over the samples.

            - `source`, `target`: the nodes of `a` and `b`; `source_tensor`, `tensor`: their results
            - `module`, `location`: where in the source
            - `max_abs`, `max_rel`, `cosine`, `snr_db`: how far apart the two are
            - `ok`: within the tolerance of the float type, or 15 dB after a quantiser. A tensor that is NaN
              in both stages is not ok, and has NA errors.
            - `fp16`: "overflow", "underflow" or "mask" if FP16 cannot hold `a`'s tensor

        Example:
            >>> table = ws.accuracy("onnx", "qdq", inputs=[image1, image2])
            >>> table[~table.ok].iloc[0].location
        """
        from stagemap.analysis.accuracy import accuracy

        names = self._names(a, b)
        result = accuracy(self._lineage, *names, inputs=inputs, outputs=outputs, trust=trust)
        sides = zip(names, ("source", "target"), strict=True)
        self._keep("accuracy", {name: result.groupby(side)["max_rel"].max() for name, side in sides})
        return result

    def sensitivity(
        self,
        a: StageKey,
        b: StageKey,
        *,
        inputs: Inputs | None = None,
        metric: Callable[[Any, Any], float] | None = None,
    ) -> pd.DataFrame:
        """Measure the harm that each quantised operation does to the model's outputs, on ONNX Runtime.

        `error` is also kept as the annotation "sensitivity", which colours the view.

        Args:
            a: The float ONNX model.
            b: Its quantised form: Q/DQ, the operator form, dynamic or weight-only.
            inputs: A list of samples, as for `accuracy`. By default, eight seeded random ones.
            metric: A function of the float output and the changed output of one sample, larger for worse.
                Both are arrays, or tuples of them if the model has several outputs. By default, the norm of
                their difference over that of the float output.

        Returns:
            One row for each operation that `b` quantises, the most harmful first. `attrs["error"]` is the
            error of `b` as a whole.

            - `node`, `op`, `target`: its name and operator in `a`, and its name in `b`
            - `module`, `location`: where in the source
            - `error`: the metric's mean over the samples, with this operation alone quantised
            - `cost_ms`: its time in a float build less that in a quantised one; NA without both profiles
            - `cost_estimated`: it shares a fused layer with other rows, among which the time is divided
            - `cause`, `weights_share`: "weights" or "activations", and the weights' part of the noise
            - `remedy`, `remedy_gain`: another way to quantise it, and the part of its error that this removes
            - `exclude`: all the names that `nodes_to_exclude` needs to remove the cause

            With `node` alone, ONNX Runtime may quantise an excluded convolution's weights after all, as it
            loads the model. Use `exclude`, or open it with `disabled_optimizers=["WeightBiasQuantization"]`.

        Example:
            >>> table = ws.sensitivity("onnx", "qdq", inputs=samples)
            >>> quantize_static("model.onnx", "better.onnx", reader, nodes_to_exclude=list(table.node[:6]))
        """
        from stagemap.analysis.sensitivity import sensitivity

        first, second = self._names(a, b)
        result = sensitivity(self._lineage, first, second, inputs, metric)
        sides = ((first, "node"), (second, "target"))
        self._keep("sensitivity", {name: result.groupby(side)["error"].max() for name, side in sides})
        return result

    def fp16_risks(
        self, stage: StageKey = 0, *, inputs: Inputs | None = None, trust: bool = False
    ) -> pd.DataFrame:
        """Run an FP32 stage, and list the tensors that would overflow or vanish in FP16.

        Args:
            stage: An ONNX model or a PyTorch program.
            inputs: As for `accuracy`. Use real ones: the ranges depend on them.
            trust: Allow running a `.pt2` file, which unpickles it.

        Returns:
            One row for each tensor at risk, in order of execution. No row means no risk on these inputs.

            - `node`, `tensor`: the node that computes it, or the first that reads a weight or an input
            - `risk`: "overflow", "underflow", or "mask" for a mask that becomes minus infinity
            - `magnitude`: the largest element that overflows, or the smallest that vanishes
            - `share`: the part of its elements that become infinite or zero
            - `module`, `location`: where in the source

        Example:
            >>> ws.fp16_risks("onnx", inputs=samples).query("risk == 'overflow'").location
        """
        from stagemap.analysis.accuracy.half import fp16_risks

        return fp16_risks(self._lineage, self._name(stage), inputs, trust)

    def _keep(self, annotation: str, values: Mapping[str, pd.Series[float] | Mapping[str, float]]) -> None:
        graphs = self._lineage.graphs
        self._document.annotations[annotation] = {
            stage: checked_values(graphs[stage], stage, by_node) for stage, by_node in values.items()
        }
        self._changed()
