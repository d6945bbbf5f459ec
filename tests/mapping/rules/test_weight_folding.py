"""An operation on constants has gone into a neighbour's weights."""

from sketches import Mapped, model


def test_a_batch_norm_goes_into_the_convolution_before_it():
    source = model("c = Conv(x, w); bn = BatchNormalization(c, g, b, mean, var); y = Relu(bn)")
    m = Mapped(source, model("C = Conv(x, folded, shift); Y = Relu(C)"))
    assert m.groups == {"C": "c bn", "Y": "y"}
    assert m.rule("bn", "C") == "fold_into_weights"


def test_a_factor_goes_into_the_product_behind_it():
    source = model("a = Tanh(x); scaled = Mul(a, 0.125); y = MatMul(scaled, w)")
    m = Mapped(source, model("A = Tanh(x); Y = Gemm(A, w, alpha=0.125)"))
    assert m.groups == {"A": "a", "Y": "scaled y"}
    assert m.link("scaled", "Y").evidence == "folded"
    assert m.rule("scaled", "Y") == "fold_into_weights"


def test_nothing_is_folded_into_a_result_that_others_read_as_it_is():
    source = model("c = Conv(x, w); bn = BatchNormalization(c, g, b, mean, var); y = Add(bn, c)")
    m = Mapped(source, model("C = Conv(x, w); Y = Add(C, C)"))
    assert m.groups["C"] == "c"
