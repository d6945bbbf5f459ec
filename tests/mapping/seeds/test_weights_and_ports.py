"""Seeds from the weights and ports that both graphs have."""

import numpy as np
from sketches import Mapped, model


def test_a_weight_is_known_by_its_values_even_when_transposed():
    w1, w2 = np.random.default_rng(0).normal(size=(2, 8, 8)).astype("float32")
    source = model("a = Gemm(x, w1, transB=1); b = Gemm(x, w2, transB=1); y = Add(a, b)", w1=w1, w2=w2)
    target = model("A = MatMul(x, v1); B = MatMul(x, v2); Y = Add(A, B)", v1=w2.T, v2=w1.T)
    m = Mapped(source, target)
    assert m.groups == {"A": "b", "B": "a", "Y": "y"}


def test_a_weight_is_a_seed_where_no_search_would_reach():
    source = model("a = MatMul(x, before); b = MatMul(a, w); y = MatMul(b, after)")
    target = model("A = Before(x, domain='own'); B = MatMul(A, w); Y = After(B, domain='own')")
    m = Mapped(source, target)
    assert m.groups == {"A": "a", "B": "b", "Y": "y"}
    assert m.rule("b", "B") == "shared_weights"


def test_ports_pair_by_name_and_then_by_shape():
    """No row shows a link between two ports, but nothing else is left here for the search to start from."""
    source = model(
        "a = Relu(x); b = Relu(mask); c = Relu(row); y = Sum(a, b, c)", inputs="x mask row", row=(1, 8)
    )
    target = model(
        "A = Relu(in0); B = Relu(mask); C = Relu(in1); Y = Sum(A, B, C)", inputs="in0 mask in1", in0=(1, 8)
    )
    m = Mapped(source, target)
    assert m.groups == {"A": "c", "B": "b", "C": "a", "Y": "y"}
