"""Seeds from the source names that a layer cites or spells."""

import pytest
from sketches import Mapped, engine, model

TWINS = "left = Conv(x, w1); right = Conv(x, w2); both = Add(left, right)"
WIDENING = model(
    "c1 = Conv(x, w1); c2 = Conv(c1, w2); c3 = Conv(c2, w3)",
    w1=(16, 8, 1, 1),
    w2=(32, 16, 1, 1),
    w3=(64, 32, 1, 1),
)


@pytest.mark.parametrize(("key", "confidence"), [("cites", "recorded"), ("name", "matched")])
def test_names_tell_twins_apart(key, confidence):
    layers = f"A = Convolution(x, {key}='right'); B = Convolution(x, {key}='left'); C = __myl_Add(A, B)"
    m = Mapped(model(TWINS), engine(layers))
    assert m.groups == {"A": "right", "B": "left", "C": "both"}
    assert m.link("right", "A").confidence == confidence
    assert m.rule("right", "A") == "cited_names"


@pytest.mark.parametrize("key", ["cites", "name"])
def test_names_that_belong_to_layers_of_other_sizes_are_not_believed(key):
    layers = f"""
        A = Convolution(x, weights=128, {key}="c2")
        B = Convolution(A, weights=512, {key}="c3")
        C = Convolution(B, weights=2048, {key}="c1")
    """
    m = Mapped(WIDENING, engine(layers, A=(1, 16, 6, 6), B=(1, 32, 6, 6), C=(1, 64, 6, 6)))
    assert m.groups == {"A": "c1", "B": "c2", "C": "c3"}
    assert "cited_names refused: the names are those of another model" in m.why("c2", "A")


def test_citations_of_another_export_are_not_a_record():
    layers = """
        A = Convolution(x, cites="right")
        B = Convolution(x, cites="left")
        C = __myl_Add(A, B, cites="sum")
    """
    m = Mapped(model(TWINS), engine(layers))
    assert m.groups == {"A": "right", "B": "left", "C": "both"}
    assert set(m.table.confidence) == {"matched"}
    assert "Only 2 of 3 node names" in m.warnings


def test_two_builds_meet_in_the_names_of_their_absent_source():
    first = "a = Convolution(x, cites='left'); b = Convolution(x, cites='right'); c = __myl_Add(a, b)"
    second = "A = Convolution(x, cites='right'); B = Convolution(x, cites='left'); C = __myl_Add(A, B)"
    m = Mapped(engine(first), engine(second))
    assert m.groups == {"A": "b", "B": "a", "C": "c"}
    assert m.rule("b", "A") == "names_cited_by_both"


def test_two_builds_that_fuse_a_residual_into_different_branches():
    """Only the names show the addition, so the search has no primitive to go by."""
    first = """
        a = Convolution(x, name="conv1")
        skip = Convolution(x, name="shortcut")
        b = Convolution(a, skip, name="conv2 + add", HasResidual=0)
    """
    second = """
        A = Convolution(x, name="conv1")
        B = Convolution(A, name="conv2")
        SKIP = Convolution(x, B, name="shortcut + add", HasResidual=0)
    """
    m = Mapped(engine(first), engine(second))
    assert m.groups == {"A": "a", "B": "b", "SKIP": "skip b"}
    assert m.rule("b", "SKIP") == "shared_residuals"


def test_the_record_of_a_quantised_engine_holds_for_the_float_model():
    """Most of the names are those of Q/DQ nodes, which this file lacks."""
    layers = """
        Q = Reformat(x, cites="x_QuantizeLinear")
        A = Convolution(Q, cites="x_DequantizeLinear v_QuantizeLinear v_DequantizeLinear right")
        B = Convolution(Q, cites="x_DequantizeLinear w_QuantizeLinear w_DequantizeLinear left")
        C = __myl_Add(A, B, cites="both both_QuantizeLinear")
    """
    m = Mapped(model(TWINS), engine(layers, int8="Q"))
    assert m.groups == {"A": "right", "B": "left", "C": "both"}
    assert m.link("right", "A").evidence == "metadata"


def test_a_layers_own_name_counts_where_its_record_is_of_another_file():
    layers = """
        A = Convolution(x, name="right", cites="n1")
        B = Convolution(x, name="left", cites="n2")
        C = __myl_Add(A, B, cites="n3")
    """
    m = Mapped(model(TWINS), engine(layers))
    assert m.groups == {"A": "right", "B": "left", "C": "both"}
    assert m.link("right", "A").evidence == "name"


def test_a_record_of_another_file_does_not_keep_the_rules_from_a_kernel():
    source = model("a = Tanh(x); b = Erf(x); y = MatMul(a, b)", x=(6, 6))
    layers = """
        A = __myl_Tanh(x, cites="n1"); B = __myl_Erf(x, cites="n2")
        PAD = __myl_MoveReplConc(B, cites="n3"); FC = gemm(A, PAD, cites="n3")
    """
    m = Mapped(source, engine(layers, x=(6, 6), PAD=(6, 8)))
    assert m.groups == {"A": "a", "B": "b", "PAD": "y", "FC": "y"}
