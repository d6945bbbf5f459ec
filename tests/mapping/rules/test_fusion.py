"""Several operations have become one node, which does not list them all."""

from sketches import Mapped, engine, model


def test_products_of_one_tensor_run_as_one():
    source = model("q = MatMul(x, w1); k = MatMul(x, w2); y = Mul(q, k)", x=("batch", 8))
    layers = "QK = gemm(x, name='q_myl0_0'); Y = __myl_SlicSlicMul(QK)"
    m = Mapped(source, engine(layers, x=(-1, 8), QK=(-1, 16)))
    assert m.groups == {"QK": "q k", "Y": "y"}
    assert m.rule("k", "QK") == "merged_siblings"


def test_an_activation_is_in_the_kernel_before_it_and_that_is_a_guess():
    source = model("c1 = Conv(x, w); act = Relu(c1); c2 = Conv(act, v)")
    m = Mapped(source, engine("A = Convolution(x); B = Convolution(A)"))
    assert m.groups == {"A": "c1 act", "B": "c2"}
    assert m.link("act", "A").confidence == "inferred"
    assert m.rule("act", "A") == "fused_into_neighbour"


def test_padding_is_in_the_kernel_behind_it():
    source = model(
        "c1 = Conv(x, w); pad = Pad(c1, [0, 0, 1, 1, 0, 0, 1, 1]); c2 = Conv(pad, v)", v=(8, 8, 3, 3)
    )
    m = Mapped(source, engine("A = Convolution(x); B = Convolution(A)"))
    assert m.groups == {"A": "c1", "B": "pad c2"}
    assert m.rule("pad", "B") == "fused_into_neighbour"


def test_a_concatenation_costs_nothing_where_its_operands_write_into_one_tensor():
    source = model(
        "a = Conv(x, w1); b = Conv(x, w2); cat = Concat(a, b, axis=1); y = Conv(cat, v)", v=(8, 16, 1, 1)
    )
    layers = "T = Convolution(x, name='a'); T = Convolution(x, name='b'); Y = Convolution(T, name='y')"
    m = Mapped(source, engine(layers))
    assert m.groups == {"a": "a", "b": "b", "Y": "y"}
    assert m.reasons == {"cat": "written in place"}
