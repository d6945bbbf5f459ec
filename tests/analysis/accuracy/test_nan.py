"""FP16 tensors are rounded as the model says, and NaN is not ok because both stages have it."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from small_models import function, graph, model, node

import stagemap

pytest.importorskip("onnxruntime")

FLOAT, HALF = TensorProto.FLOAT, TensorProto.FLOAT16


def accuracy(a, b, x, **options):
    inputs = [np.float32(each) for each in x] if isinstance(x, tuple) else np.float32(x)
    return stagemap.Workspace([a, b]).accuracy(0, 1, inputs=inputs, **options).set_index("tensor")


def of(nodes, dtype=FLOAT, weights=None, **options):
    return model(nodes, {"x": (dtype, [2])}, "y", weights, **options)


def ratio(source="x", result="y"):
    return [node("Mul", f"{source} {source}", "s", "square"), node("Div", "s s", result, "ratio")]


def plainly(dtype):
    return of(ratio(), dtype)


def in_an_old_opset(dtype):
    return of(ratio(), dtype, opset=9)


def between_casts(dtype):
    return of([node("Cast", "x", "h", to=dtype), *ratio("h", "r"), node("Cast", "r", "y", to=FLOAT)])


def in_a_branch(dtype):
    body = graph(ratio(result="t"), {}, "t")
    return of([node("If", "yes", "y", then_branch=body, else_branch=body)], dtype, {"yes": np.array(True)})


def in_a_loop(dtype):
    inputs = {"i": (TensorProto.INT64, []), "go": (TensorProto.BOOL, []), "v": (dtype, [2])}
    body = graph([*ratio("v", "t"), node("Not", "go", "stop")], inputs, "stop t")
    return of([node("Loop", "once yes x", "y", body=body)], dtype, {"once": 1, "yes": np.array(True)})


def in_a_function(dtype):
    return of(
        [node("Ratio", "x", "y", domain="local")], dtype, functions=[function("Ratio", ratio("a", "b"))]
    )


def through_a_sequence(dtype):
    nodes = [node("SequenceConstruct", "x x", "both"), node("SequenceAt", "both first", "v"), *ratio("v")]
    return of(nodes, dtype, {"first": 0}, opset=11)


@pytest.mark.parametrize(
    "make",
    [plainly, in_an_old_opset, between_casts, in_a_branch, in_a_loop, in_a_function, through_a_sequence],
)
def test_an_overflow_in_fp16_reaches_the_output(make):
    for x, expected in (([255, 1], [0, True]), ([256, 1], [np.inf, False])):
        assert accuracy(make(FLOAT), make(HALF), x).loc["y", ["max_abs", "ok"]].tolist() == expected


def test_each_fp16_result_is_rounded_before_the_next_operator_reads_it():
    nodes = [node("Add", "x w", "s"), node("Sub", "s w", "d"), node("Mul", "d w", "y")]
    x, w = np.float16([0.3, 1.7]), np.float16(1024)
    source = of(nodes, HALF, {"w": w})
    expected = {"s": x + w, "d": np.float16([0, 2]), "y": np.float16([0, 2048])}
    assert accuracy(source, source, x, outputs=(expected, None)).max_abs.tolist() == [0, 0, 0]


def test_a_cast_to_bfloat16_and_back_rounds():
    nodes = [node("Cast", "x", "b", to=TensorProto.BFLOAT16), node("Cast", "b", "f", to=FLOAT)]
    table = accuracy(of([node("Neg", "x", "y")]), of([*nodes, node("Neg", "f", "y")]), [257, 1])
    assert table.max_abs["y"] == 1


@pytest.mark.parametrize("x", [[0, 0], [0, 1], ([1, 1], [0, 1], [1, 1])])
def test_nan_in_both_stages_is_not_ok_and_has_no_errors(x):
    table = accuracy(plainly(FLOAT), plainly(HALF), x)
    assert table.ok.to_dict() == {"s": True, "y": False}
    assert table.loc["y", ["max_abs", "max_rel", "cosine", "snr_db"]].isna().all()


def test_the_first_bad_row_is_where_both_stages_overflow():
    assert accuracy(plainly(HALF), plainly(HALF), [300, 1]).ok.to_dict() == {"s": False, "y": False}


@pytest.mark.parametrize("x", [[-1, 4], ([-1, -1], [4, 4]), ([4, 4], [-1, -1])])
def test_nan_in_both_does_not_hide_a_difference(x):
    a, b = (
        of([node("Sqrt", "x", "r"), node("Mul", "r w", "y")], weights={"w": np.float32(w)}) for w in (1, 2)
    )
    assert accuracy(a, b, x).loc["y", ["max_abs", "ok"]].tolist() == [2, False]


def test_nan_that_the_model_discards_is_ok_unless_nothing_else_is_there():
    nodes = [node("Sqrt", "x", "r"), node("Neg", "r", "n"), node("IsNaN", "n", "bad")]
    source = of([*nodes, node("Where", "bad x n", "y")])
    assert accuracy(source, source, [-1, 4]).ok.tolist() == [True] * 4
    assert accuracy(source, source, [-1, -4]).ok.tolist() == [False, False, True, True]


def test_nan_that_an_operator_merely_hides_is_not_ok():
    source = of([node("Sqrt", "x", "r"), node("Neg", "r", "n"), node("Greater", "n x", "y")])
    assert accuracy(source, source, [-1, 4]).ok.to_dict() == {"r": False, "n": False, "y": True}


@pytest.mark.parametrize(
    ("infinity", "last"), [(-np.inf, "Softmax"), (-np.inf, "Identity"), (np.inf, "ReduceMin")]
)
@pytest.mark.parametrize("dtype", [FLOAT, HALF])
def test_masks_that_agree_are_ok(infinity, last, dtype):
    def masking(dtype):
        mask = np.array([0, infinity], helper.tensor_dtype_to_np_dtype(dtype))
        return of([node("Add", "x mask", "s"), node(last, "s", "y")], dtype, {"mask": mask})

    table = accuracy(masking(FLOAT), masking(dtype), [1, 2])
    assert table[["max_abs", "ok"]].to_numpy().tolist() == [[0, True], [0, True]]
