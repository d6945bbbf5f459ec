"""Q/DQ nodes in engines that are given by their layers' names. All the names here are synthetic."""

from sketches import Mapped, layer_names, model

QUANTIZE = "MulMinMaxRounCast"
JOINED = """
    a = Conv(x, w1); at = Tanh(a); b = Conv(x, w2); be = Erf(b); both = Concat(at, be, axis=1)
    q = QuantizeLinear(both); dq = DequantizeLinear(q); y = Conv(dq, w3)
"""


def test_a_quantiser_behind_a_concatenation_runs_on_each_operand():
    steps = {
        "a_myl0_0": "a",
        "__myl_Tanh_myl0_1": "at",
        "b_myl0_2": "b",
        f"__myl_{QUANTIZE}_myl0_3": "q",
        f"__myl_Erf{QUANTIZE}_myl0_4": "be q",
        "y_myl0_5": "dq y",
    }
    assert Mapped(model(JOINED), layer_names(*steps)).groups == steps


def test_a_copy_that_is_named_after_a_merged_quantiser_serves_the_concatenation():
    source = model("""
        a = Conv(x, w1); aq = QuantizeLinear(a); ad = DequantizeLinear(aq); b = Conv(ad, w2)
        both = Concat(a, b, axis=1); q = QuantizeLinear(both); dq = DequantizeLinear(q); y = Conv(dq, w3)
    """)
    m = Mapped(source, layer_names("a", "b", "aq copy", "y"))
    assert m.groups == {"a": "a aq", "b": "ad b q", "aq copy": "both", "y": "dq y"}


def test_a_dequantise_that_is_a_layer_is_not_in_its_light_readers_too():
    source = model("""
        a = Conv(x, w1); q = QuantizeLinear(a); dq = DequantizeLinear(q, name="a_DequantizeLinear")
        b = Conv(dq, w2); y = Add(b, dq)
    """)
    m = Mapped(source, layer_names("a", "b", "a_DequantizeLinear", "PWN(y)"))
    assert m.groups == {"a": "a q", "b": "dq b", "a_DequantizeLinear": "dq", "PWN(y)": "y"}


def test_the_operands_of_an_integer_attention_are_quantised_by_the_product_before_it():
    source = model(
        """
        qkv = MatMul(x, w, name="/qkv/MatMul"); q, k, v = Split(qkv, axis=1)
        scaled = Mul(q, 0.5); qq = QuantizeLinear(scaled); qd = DequantizeLinear(qq)
        turned = Transpose(k); kq = QuantizeLinear(turned); kd = DequantizeLinear(kq)
        vq = QuantizeLinear(v); vd = DequantizeLinear(vq)
        scores = MatMul(qd, kd); shares = Softmax(scores); y = MatMul(shares, vd)
        """,
        w=(8, 24),
    )
    m = Mapped(source, layer_names("/qkv/MatMul_myl0_0", "_gemm_mha_v2_myl0_1"))
    assert set(m.groups["/qkv/MatMul_myl0_0"].split()) >= {"qkv", "scaled", "qq", "kq", "vq"}
    assert set(m.groups["_gemm_mha_v2_myl0_1"].split()) >= {"qd", "kd", "vd", "scores", "shares", "y"}


def test_a_quantiser_moves_up_through_a_pyramid_of_poolings():
    source = model("""
        a = Conv(x, w1); p1 = MaxPool(a, kernel_shape=[1, 1]); p2 = MaxPool(p1, kernel_shape=[1, 1])
        all = Concat(a, p1, p2, axis=1); q = QuantizeLinear(all); dq = DequantizeLinear(q); y = Conv(dq, w2)
    """)
    m = Mapped(source, layer_names("a", "p1", "p2", "a copy", "y"))
    assert m.groups == {"a": "a q", "p1": "p1", "p2": "p2", "a copy": "all", "y": "dq y"}
    assert m.link("q", "a").probability == 0.7
