"""For each constraint, two graphs that are mapped wrongly without it."""

from sketches import Mapped, engine, model

STATISTICS, SCALING = "MeanSubMulMean", "AddSqrtDivMulMulAdd"  # a layer norm, as a kernel's name spells it


def test_a_convolution_is_not_claimed_for_its_activation():
    source = """
        c1 = Conv(x, w1); c2 = Conv(c1, w2); act = Relu(c2)
        again = Relu(act); shifted = Add(again, b); gated = Mul(shifted, c1); y = Add(gated, again)
    """
    layers = "A = Convolution(x); B = Convolution(A, Activation='RELU'); C = __myl_ReluAddMulAdd(B, A)"
    m = Mapped(model(source), engine(layers))
    assert m.groups == {"A": "c1", "B": "c2 act", "C": "again shifted gated y"}
    assert "heavy node matched by light work" in m.why("again", "B")


def test_a_product_is_not_merged_with_the_one_before_it():
    """The layer has room for a second product, but this one has become a multiplication and a sum."""
    source = model("fc = MatMul(x, w); head = MatMul(fc, v)", v=(8, 1))
    m = Mapped(source, engine("A = gemm(x, name='fc+__mye2_myl0_0'); B = __myl_MulSum(A)", B=(4, 1)))
    assert m.groups == {"A": "fc", "B": "head"}
    assert "products in sequence" in m.why("head", "A")


def test_two_builds_do_not_share_the_activations_of_different_convolutions():
    """Each file shows only one of the two activations."""
    first = """
        c1 = Convolution(x, name="conv1", Activation="RELU")
        c2 = Convolution(c1, name="conv2")
    """
    second = """
        C1 = Convolution(x, name="conv1")
        C2 = Convolution(C1, name="conv2", Activation="RELU")
    """
    m = Mapped(engine(first), engine(second))
    assert m.groups == {"C1": "c1", "C2": "c2"}
    assert "epilogues of different layers" in m.why("c1", "C2")


def test_a_bias_does_not_go_to_a_kernel_that_does_not_read_its_product():
    source = """
        fc = Gemm(x, w, b); gated = Mul(fc, x); twice = Mul(gated, fc)
        norm = LayerNormalization(twice, g, shift); y = Add(fc, norm)
    """
    layers = (
        f"A = gemm(x); B = __myl_Add(A); C = __myl_Mul(B, x); D = __myl_Mul{STATISTICS}{SCALING}Add(C, B)"
    )
    m = Mapped(model(source), engine(layers))
    assert m.groups == {"A": "fc", "B": "fc", "C": "gated", "D": "twice norm y"}
    assert "bias far from its product" in m.why("fc", "D")


def test_norm_begun_in_its_second_half_is_refused():
    """Otherwise the second norm takes the last kernel's root, and then the first norm's statistics."""
    source = """
        fc = MatMul(x, w); first = LayerNormalization(fc, g1, b1); second = LayerNormalization(first, g2, b2)
    """
    layers = f"A = gemm(x); B = __myl_{STATISTICS}(A); C = __myl_{SCALING}{STATISTICS}{SCALING}(B, A)"
    m = Mapped(model(source), engine(layers))
    assert m.groups == {"A": "fc", "B": "first", "C": "first second"}


def test_what_feeds_a_norm_is_not_a_step_behind_that_norm():
    source = """
        twice = Add(x, x); first = LayerNormalization(twice, g1, b1)
        second = LayerNormalization(first, g2, b2); skip = Add(second, x); fc = Gemm(skip, w, b)
    """
    layers = (
        f"A = __myl_Add(x); B = __myl_{(STATISTICS + SCALING) * 2}Add(A, x); C = gemm(B); D = __myl_Add(C)"
    )
    m = Mapped(model(source), engine(layers))
    assert m.groups == {"A": "twice", "B": "first second skip", "C": "fc", "D": "fc"}
    assert "operand of a norm behind it" in m.why("twice", "B")


def test_an_activation_ahead_of_a_convolution_is_not_its_epilogue():
    source = model("before = Relu(x); conv = Conv(before, w)")
    m = Mapped(source, engine("A = __myl_ReshEtc(x); B = Convolution(A, name='conv', Activation='RELU')"))
    assert m.groups == {"A": "before", "B": "conv"}
    assert "not an epilogue" in m.why("before", "B")


def test_a_link_does_not_run_against_the_data_flow():
    source = """
        a = MatMul(x, w1); b = MatMul(a, w2); square = Mul(b, b)
        c = MatMul(b, w3); skip = Add(c, square); gated = Mul(skip, b); y = Tanh(gated)
    """
    layers = """
        A = gemm(x, name="a_myl0_0"); B = gemm(A); SQUARE = __myl_Mul(B)
        C = gemm(B, SQUARE, name="c_myl0_3"); Y = __myl_MulTanh(C, B)
    """
    m = Mapped(model(source), engine(layers))
    assert m.groups == {"A": "a", "B": "b", "SQUARE": "square", "C": "c skip", "Y": "gated y"}
    assert "against the data flow" in m.why("gated", "SQUARE")
