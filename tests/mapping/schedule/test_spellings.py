"""Kernels whose names spell an operator as one release or another does. All the names here are synthetic."""

import pytest
from sketches import Mapped, engine, layer_names, model

CONVS = 'a = Conv(x, w, name="/a/Conv"); {}; b = Conv(y, v, name="/b/Conv")'
SILU = "s = Sigmoid(a); y = Mul(a, s)"
RESIZE = "y = Resize(a, [0.0], [1.0, 1.0, 2.0, 2.0])"
QUANTIZED = "t = Tanh(a); q = QuantizeLinear(t); y = DequantizeLinear(q)"
SPELLINGS = [
    *((SILU, words, "s y") for words in ("Silu", "Sil", "SigmMul", "SigMul", "MoveNegExpAddDivMul")),
    (SILU, "ResNegExpResAddDivMul", "s y"),
    ("y = Sigmoid(a)", "NegExpAddDiv", "y"),
    ("s = Sigmoid(a); m = Mul(a, s); y = Add(m, x)", "MoveNegExpAddDivMulAdd", "s m y"),
    *(("y = Softmax(a)", words, "y") for words in ("MaxrSubExpSumDiv", "MaxSubExpSumDivMul")),
    ("s = Softplus(a); t = Tanh(s); y = Mul(a, t)", "ExpAddLogLteSeleTanhMul", "s t y"),
    *((RESIZE, words, "y") for words in ("Resi", "IotaMulFlooMaxMinCastReshReplConcGath")),
    *((QUANTIZED, f"Tanh{words}", "t q") for words in ("MulMinMaxRounCast", "MulMinMaxRouCas", "MulCast")),
    (SILU, "Swsh", "s y"),  # no release is known to write this
]


@pytest.mark.parametrize(("nodes", "words", "sources"), SPELLINGS)
def test_every_spelling_of_an_operator_finds_it(nodes, words, sources):
    kernel = f"__myl_{words}_myl1_0"
    m = Mapped(model(CONVS.format(nodes)), layer_names("/a/Conv", kernel, "/b/Conv"))
    assert (m.groups["/a/Conv"], m.groups[kernel]) == ("a", sources)


def test_a_lowered_sigmoid_claims_no_addition_of_the_model():
    source = model(CONVS.format("s = Sigmoid(a); m = Mul(a, s); y = Add(m, x)"))
    layers = """
        A = Convolution(x, name="/a/Conv"); S = __myl_MoveNegExpAddDivMul(A)
        Y = __myl_Add(S, x); B = Convolution(Y, name="/b/Conv")
    """
    assert Mapped(source, engine(layers)).groups == {"A": "a", "S": "s m", "Y": "y", "B": "b"}


@pytest.mark.parametrize("first", ["l", "r"])
def test_a_reformat_tells_which_fusion_the_kernel_beside_it_has_replaced(first):
    source = model("""
        l = Conv(x, w); r = Conv(x, v); ls = Sigmoid(l); lm = Mul(l, ls); rs = Sigmoid(r); rm = Mul(r, rs)
        y = Concat(lm, rm, axis=1)
    """)
    second = "r" if first == "l" else "l"
    reformat = f"Reformatting CopyNode for Input Tensor 0 to PWN(PWN({first}s), PWN({first}m))"
    one, two = (f"__myl_MoveNegExpAddDivMul_myl{n}_0" for n in (2, 3))
    m = Mapped(source, layer_names("l || r", reformat, one, two))
    assert (m.groups[one], m.groups[two]) == (f"{first}s {first}m", f"{second}s {second}m")


def test_a_link_is_less_sure_the_less_of_its_kernel_is_explained():
    def chance(words):
        kernel = f"__myl_{words}_myl1_0"
        m = Mapped(model(CONVS.format(SILU)), layer_names("/a/Conv", kernel, "/b/Conv"))
        assert m.link("a", "/a/Conv").probability > 0.99
        return m.link("s", kernel).probability

    assert chance("Silu") > 0.98
    assert chance("Silu") > chance("SiluErf") > chance("ErfExp")
    assert chance("ErfExp") < 0.9
