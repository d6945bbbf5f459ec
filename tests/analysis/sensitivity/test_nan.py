"""`Workspace.sensitivity` where outputs are NaN."""

import numpy as np
import pytest
from onnx import TensorProto
from small_models import model, node

import stagemap
from stagemap import StagemapError

pytest.importorskip("onnxruntime")


def sensitivity(after, *samples, dtype=np.float32, **options):
    """Quantising turns the weights 3 and 3 into 4 and 2."""
    inputs = {"x": (TensorProto.FLOAT if dtype is np.float32 else TensorProto.FLOAT16, [1, 2])}
    nodes = [node("MatMul", "x w", "h", "product"), *after]
    plain = model(nodes, inputs, "y", {"w": dtype(np.eye(2) * 3)}, opset=19)
    weights = {"q": np.int8(np.diag([4, 2])), "one": np.float32(1)}
    restored = [node("DequantizeLinear", "q one", "f"), node("Cast", "f", "w", to=inputs["x"][0])]
    quantised = model([*restored, *nodes], inputs, "y", weights, opset=19)
    given = [np.float32([sample]) for sample in samples]
    return stagemap.Workspace([plain, quantised]).sensitivity(0, 1, inputs=given, **options)


ROOT = [node("Sqrt", "h", "y", "root")]


@pytest.mark.parametrize("metric", [None, lambda x, y: x.argmax() != y.argmax()])
def test_a_float_output_that_is_all_nan_is_refused(metric):
    with pytest.raises(StagemapError, match=r"itself gives NaN.*'y' for sample 2 of 2.*inputs="):
        sensitivity(ROOT, [1, 1], [-1, -1], metric=metric)


def test_a_float_output_that_is_partly_nan_is_measured_on_the_rest():
    assert sensitivity(ROOT, [3, -1]).error.tolist() == [pytest.approx(12**0.5 / 3 - 1)]
    table = sensitivity(ROOT, [3, -1], metric=lambda x, y: np.nanmax(y - x))
    assert table.error.tolist() == [pytest.approx(12**0.5 - 3)]
    with pytest.raises(StagemapError, match="itself gives NaN"):
        sensitivity(ROOT, [3, -1], metric=lambda x, y: np.max(y - x))


def test_an_overflow_in_fp16_that_quantising_causes_is_an_infinite_error():
    ratio = [node("Mul", "h h", "s", "square"), node("Div", "s s", "y", "ratio")]
    for x, error in ((60, 0), (70, np.inf)):  # FP16 holds 240 squared and 210 squared, but not 280 squared
        table = sensitivity(ratio, [x, 1], dtype=np.float16)
        assert (table.attrs["error"], table.error.tolist()) == (error, [error])
