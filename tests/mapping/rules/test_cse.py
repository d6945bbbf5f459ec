"""A node that stands for several equal ones is linked to them all."""

from sketches import Mapped, model, program


def test_a_repeated_computation():
    source = model("a = Exp(x); b = Exp(x); p = MatMul(a, w1); q = MatMul(b, w2); y = Add(p, q)")
    m = Mapped(source, model("a = Exp(x); p = MatMul(a, w1); q = MatMul(a, w2); y = Add(p, q)"))
    assert m.groups == {"a": "a b", "p": "p", "q": "q", "y": "y"}
    assert m.rule("b", "a") == "merged_computations"


def test_a_repeated_view():
    rest = "p = MatMul(a, w1); q = MatMul({}, w2); y = Add(p, q)"
    source = model("a = Transpose(x); b = Transpose(x); " + rest.format("b"), x=(8, 4))
    m = Mapped(source, model("a = Transpose(x); " + rest.format("a"), x=(8, 4)))
    assert m.groups == {"a": "a b", "p": "p", "q": "q", "y": "y"}
    assert m.rule("b", "a") == "merged_views"


def test_a_first_step_that_two_decomposed_operators_share():
    source = program("p = linear(x, module='p'); q = linear(x, module='q'); y = add(p, q)")
    target = """
        FLAT = Reshape(x, [1, 2, 4], module="p", call="linear")
        P = MatMul(FLAT, w1, module="p", call="linear")
        Q = MatMul(FLAT, w2, module="q", call="linear_1")
        Y = Add(P, Q)
    """
    m = Mapped(source, model(target, x=(2, 4), w1=(4, 4), w2=(4, 4)))
    assert m.groups == {"FLAT": "p q", "P": "p", "Q": "q", "Y": "y"}
    assert m.rule("q", "FLAT") == "merged_first_steps"
