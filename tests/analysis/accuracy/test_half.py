"""`Workspace.fp16_risks`, and the column `fp16` of `accuracy`."""

import inspect

import numpy as np
import pytest
from small_models import convnet, model, node

import stagemap

pytest.importorskip("onnxruntime")


def risks(nodes, x, **weights):
    weights = {name: np.float32(value) for name, value in weights.items()}
    table = stagemap.Workspace([model(nodes, {"x": [2]}, "y", weights)]).fp16_risks(inputs=np.float32(x))
    return table[["tensor", "risk"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([255, 1], None),
        ([256, 1], "overflow"),
        ([1e-4, 1e-4], "underflow"),
        ([1e-4, 1], None),
        ([0, 0], None),
    ],
)
def test_the_limits_of_a_square(x, expected):
    assert risks([node("Mul", "x x", "y")], x) == ([["y", expected]] if expected else [])


def test_one_vanishing_element_counts_in_a_divisor():
    nodes = [node("Mul", "x x", "square"), node("Sqrt", "square", "norm"), node("Div", "x norm", "y")]
    assert risks(nodes, [1e-4, 1]) == [["square", "underflow"]]


def test_constants_are_listed_and_a_mask_is_told_from_an_overflow():
    nodes = [node("Add", "x mask", "masked"), node("Softmax", "masked", "p"), node("Add", "p eps", "y")]
    found = risks(nodes, [1, 2], mask=[0, np.finfo("f").min], eps=1e-12)
    assert found == [["mask", "mask"], ["masked", "mask"], ["eps", "underflow"]]


def test_an_ordinary_model_has_none():
    assert stagemap.Workspace([convnet()]).fp16_risks().empty


def test_the_line_that_overflows_in_some_sample_is_named():
    torch = pytest.importorskip("torch")

    class Norm(torch.nn.Module):
        def forward(self, x):
            squares = x.pow(2)
            return x * squares.mean().rsqrt()

    program = torch.export.export(Norm(), (torch.ones(4),))
    workspace = stagemap.Workspace([program, program.run_decompositions()])
    inputs = [torch.ones(4), torch.tensor([300.0, 1, 1, 1])]
    (row,) = workspace.fp16_risks(inputs=inputs).itertuples()
    assert (row.risk, row.magnitude, row.share) == ("overflow", 90000, 0.25)
    assert row.location.endswith(f"test_half.py:{inspect.getsourcelines(Norm.forward)[1] + 1}")
    table = workspace.accuracy(0, 1, inputs=inputs).dropna(subset="fp16")
    assert table[["fp16", "location"]].to_numpy().tolist() == [["overflow", row.location]]
