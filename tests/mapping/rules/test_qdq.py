"""Quantisers that were fused away, moved, or added around an integer operator."""

import numpy as np
from sketches import Mapped, engine, model

INT8 = np.arange(64, dtype="int8").reshape(8, 8)


def test_a_quantize_ends_the_layer_before_it_and_a_dequantize_begins_its_reader():
    source = model("c1 = Conv(x, w); q = QuantizeLinear(c1); dq = DequantizeLinear(q); c2 = Conv(dq, v)")
    m = Mapped(source, engine("A = Convolution(x); B = Convolution(A)", int8="A"))
    assert m.groups == {"A": "c1 q", "B": "dq c2"}
    assert m.rule("q", "A") == m.rule("dq", "B") == "activation_quantizers"


def test_the_quantisers_of_a_weight_go_with_its_user():
    source = model("q = QuantizeLinear(w); dq = DequantizeLinear(q); c = Conv(x, dq)", w=(8, 8, 1, 1))
    m = Mapped(source, engine("A = Convolution(x)"))
    assert m.groups == {"A": "q dq c"}
    assert m.rule("q", "A") == m.rule("dq", "A") == "weight_quantizers"


def test_a_quantize_moves_up_past_a_pooling():
    source = """
        c1 = Conv(x, w); pool = MaxPool(c1, kernel_shape=[1, 1])
        q = QuantizeLinear(pool); dq = DequantizeLinear(q); c2 = Conv(dq, v)
    """
    layers = "A = Convolution(x); P = CaskPooling(A, PoolingType='MAX'); B = Convolution(P)"
    m = Mapped(model(source), engine(layers, int8="A P"))
    assert m.groups == {"A": "c1 q", "P": "pool", "B": "dq c2"}
    assert m.rule("q", "A") == "hoisted_quantizers"


def test_what_scales_an_integer_product_back_is_the_products():
    target = """
        Q, STEP, ZERO = DynamicQuantizeLinear(x)
        FC = MatMulInteger(Q, w8, ZERO)
        FLOAT = Cast(FC, to=1)
        STEPS = Mul(STEP, 0.02)
        SCALED = Mul(FLOAT, STEPS)
        Y = Tanh(SCALED)
    """
    m = Mapped(model("fc = MatMul(x, w); y = Tanh(fc)"), model(target, w8=INT8))
    assert m.groups == {"FC": "fc", "FLOAT": "fc", "STEPS": "fc", "SCALED": "fc", "Y": "y"}
    assert m.reasons == {"Q": "quantization"}
    assert m.rule("fc", "SCALED") == "integer_results"
