"""The search along the data flow, and what `why` says of it."""

from sketches import Mapped, engine, model


def test_links_spread_from_the_ports_to_kernels_that_name_nothing():
    source = model("fc = MatMul(x, w); skip = Add(fc, x); act = Tanh(skip); out = MatMul(act, v)")
    m = Mapped(source, engine("A = gemm(x); B = __myl_AddTanh(A, x); C = gemm(B)"))
    assert m.groups == {"A": "fc", "B": "skip act", "C": "out"}
    assert set(m.table.confidence) == {"matched"}
    assert m.rule("act", "B") == "search"


def test_a_tie_is_a_guess_and_less_probable_than_a_clear_link():
    source = model("a = MatMul(x, w1); b = MatMul(x, w2); s = Max(a, b); y = MatMul(s, w3)")
    m = Mapped(source, engine("A = gemm(x); B = gemm(x); S = __myl_Max(A, B, x); Y = gemm(S)"))
    twins = m.table[m.table.target.isin(["A", "B"])]
    assert sorted(twins.source) == ["a", "b"]
    assert "inferred" in set(twins.confidence)
    assert m.link("y", "Y").confidence == "matched"
    assert twins.probability.min() < m.link("y", "Y").probability


def test_why_tells_where_both_nodes_went_and_which_rules_could_not_run():
    m = Mapped(model("fc = MatMul(x, w); act = Tanh(fc)"), engine("A = gemm(x); B = __myl_Tanh(A)"))
    text = m.why("fc", "B")
    assert text.startswith("Not linked.")
    assert "no unclaimed primitive in common" in text
    assert "fc went to __mye0_myl0_0 by search" in text
    assert "__myl_Tanh_myl0_1 went to act by search" in text
    assert "replay did not run: it needs a target without edges" in text
