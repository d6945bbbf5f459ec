"""What `Workspace.accuracy` calls ok, in each precision and over several samples."""

import numpy as np
import pytest
from onnx import TensorProto
from small_models import model, node

import stagemap
from stagemap import StagemapError

X = np.float32([1, -2, 3, -4])


def negating(dtype=TensorProto.FLOAT):
    return model([node("Neg", "x", "y", "neg")], {"x": (dtype, [4])}, "y")


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(TensorProto.FLOAT, 0.001), (TensorProto.FLOAT16, 0.01), (TensorProto.BFLOAT16, 0.05)],
)
def test_the_tolerance_of_each_float_type(dtype, tolerance):
    workspace = stagemap.Workspace([negating(), negating(dtype)])
    for factor, ok in ((0.9, True), (1.1, False)):
        table = workspace.accuracy(0, 1, outputs=({"y": X}, {"y": X * (1 + factor * tolerance)}))
        assert table.ok.tolist() == [ok]


@pytest.mark.parametrize(("noise", "snr", "ok"), [(0.1, 20, True), (0.2, 13.98, False)])
def test_only_what_follows_a_quantiser_is_judged_by_its_signal_to_noise_ratio(noise, snr, ok):
    first, last = node("Abs", "x", "t", "abs"), node("Neg", "t", "y", "neg")
    rounding = [node("QuantizeLinear", "t s", "q", "q"), node("DequantizeLinear", "q s", "d", "dq")]
    plain = model([first, last], {"x": [4]}, "y")
    quantised = model([first, *rounding, node("Neg", "d", "y", "neg")], {"x": [4]}, "y", {"s": np.float32(1)})
    runs = [{"t": X * factor, "y": -X * factor} for factor in (1, 1 + noise)]
    table = stagemap.Workspace([plain, quantised]).accuracy(0, 1, outputs=runs).set_index("tensor")
    assert table.snr_db["y"] == pytest.approx(snr, abs=0.01)
    assert table.ok["y"] == ok
    assert not table.ok.get("t", False)


class Reader:
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


@pytest.mark.parametrize(
    "form", ["arrays", "tuples", "dicts", "tuple of dicts", "generator", "reader", "stacked", "files"]
)
def test_an_error_that_only_the_last_sample_shows(form, tmp_path):
    pytest.importorskip("onnxruntime")
    plain, clipping = (
        model([node("Min", "x top", "y", "min")], {"x": [1, 4]}, "y", {"top": np.float32(top)})
        for top in (100, 6)
    )
    arrays = [X[None], X[None], X[None] * 4]
    dicts = [{"x": x} for x in arrays]
    for number, x in enumerate(arrays):
        np.save(tmp_path / f"{number}.npy", x)
    inputs = {
        "arrays": arrays,
        "tuples": [(x,) for x in arrays],
        "dicts": dicts,
        "tuple of dicts": tuple(dicts),
        "generator": iter(dicts),
        "reader": Reader(dicts),
        "stacked": np.concatenate(arrays),
        "files": sorted(tmp_path.iterdir()),
    }[form]
    table = stagemap.Workspace([plain, clipping]).accuracy(0, 1, inputs=inputs)
    assert table[["max_abs", "ok"]].to_numpy().tolist() == [[6, False]]


def test_a_list_of_arrays_is_one_sample_of_a_model_with_several_inputs():
    pytest.importorskip("onnxruntime")
    workspace = stagemap.Workspace(
        [model([node(op, "x z", "y", "op")], {"x": [4], "z": [4]}, "y") for op in ("Add", "Sub")]
    )
    assert workspace.accuracy(0, 1, inputs=[X, X]).max_abs.tolist() == [8]
    assert workspace.accuracy(0, 1, inputs=[[X, X], [X, 2 * X]]).max_abs.tolist() == [16]
    with pytest.raises(StagemapError, match=r"Sample 2 of 2.*shape \[2\]"):
        workspace.accuracy(0, 1, inputs=[(X, X), (X, X[:2])])
    with pytest.raises(StagemapError, match="no sample"):
        workspace.accuracy(0, 1, inputs=iter(()))
