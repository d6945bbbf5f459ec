"""One operator has become several simpler ones."""

import numpy as np
from sketches import Mapped, engine, model, program


def test_a_batch_norm_is_a_multiplication_and_an_addition_in_a_kernel():
    source = model("c = Conv(x, w); bn = BatchNormalization(c, g, b, mean, var); y = Conv(bn, v)")
    m = Mapped(source, engine("A = Convolution(x); B = __myl_MulAdd(A); C = Convolution(B)"))
    assert m.groups == {"A": "c", "B": "bn", "C": "y"}
    assert m.link("bn", "B").confidence == "matched"
    assert m.rule("bn", "B") == "lowered_operators"


def test_a_small_product_is_a_multiplication_and_a_sum_in_a_kernel():
    source = model("fc = MatMul(x, w); act = Tanh(fc); head = MatMul(act, v)", v=(8, 1))
    m = Mapped(source, engine("A = gemm(x, name='fc_myl0_0'); B = __myl_TanhMulSum(A)", B=(4, 1)))
    assert m.groups == {"A": "fc", "B": "act head"}
    assert m.rule("head", "B") == "lowered_operators"


def test_the_nodes_of_one_traced_call_stay_together():
    source = program("a = relu(x); act = silu(a); y = tanh(act)")
    target = """
        A = Relu(x, call="relu")
        WIDE = Cast(A, to=11, call="silu")
        S = Sigmoid(WIDE, call="silu")
        M = Mul(WIDE, S, call="silu")
        NARROW = Cast(M, to=1, call="silu")
        Y = Tanh(NARROW, call="tanh")
    """
    m = Mapped(source, model(target, x=(2, 4)))
    assert m.groups == {"A": "a", "WIDE": "act", "S": "act", "M": "act", "NARROW": "act", "Y": "y"}
    assert m.rule("act", "WIDE") == "same_call"


def test_constants_pair_by_their_source_line():
    """Neither feeds a linked node directly, so only the line can tell."""
    source = """
        steps = Range(0.0, 8.0, 1.0, module="pos", call="arange", line=12)
        wave = Sin(steps, module="pos", call="sin", line=13)
        y = Add(x, wave, module="pos", call="add", line=14)
    """
    target = """
        STEPS = Range(0.0, 8.0, 1.0, module="pos", call="arange", line=12)
        WAVE = Own(STEPS, domain="own")
        Y = Add(x, WAVE, module="pos", call="add", line=14)
    """
    m = Mapped(model(source), model(target))
    assert m.groups == {"STEPS": "steps", "Y": "y"}
    assert m.rule("steps", "STEPS") == "moving_on_same_line"


def test_all_that_an_assignment_to_a_slice_becomes_is_its_own():
    source = """
        a = relu(x, line=1)
        b = sigmoid(x, line=2)
        assign = copy_(a, b, line=3)
        y = tanh(a, line=4)
    """
    target = """
        A = Relu(x, line=1)
        B = Sigmoid(x, line=2)
        ASSIGN = Where(mask, B, A, line=3)
        Y = Tanh(ASSIGN, line=4)
    """
    m = Mapped(program(source), model(target, x=(2, 4), mask=np.array([True, True, False, False])))
    assert m.groups == {"A": "a", "B": "b", "ASSIGN": "assign", "Y": "y"}
    assert m.rule("assign", "ASSIGN") == "slice_assignment"
