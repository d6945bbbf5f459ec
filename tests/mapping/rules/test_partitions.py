"""A whole region has become one opaque node, or other nodes."""

from sketches import Mapped, engine, model

NET = model("stem = Conv(x, w); a = Erf(stem); b = Sin(a); c = Cos(b); head = Conv(c, v)")
WITH_REGION = """
    stem = Convolution(x, name="stem")
    region = Myelin(stem, name="{ForeignNode[a...c]}")
    head = Convolution(region, name="head")
"""


def test_a_region_holds_what_lies_between_its_named_ends():
    m = Mapped(NET, engine(WITH_REGION))
    assert m.groups == {"stem": "stem", "region": "a b c", "head": "head"}
    assert (m.link("b", "region").evidence, m.link("b", "region").confidence) == ("region", "matched")
    assert m.rule("b", "region") == "opaque_region"


def test_a_region_holds_the_kernels_that_another_build_has_in_its_place():
    newer = """
        STEM = Convolution(x, name="stem")
        K1 = gemm(STEM); K2 = __myl_Erf(K1); K3 = gemm(STEM)
        HEAD = Convolution(K2, K3, name="head")
    """
    m = Mapped(engine(WITH_REGION), engine(newer))
    assert m.groups == {"STEM": "stem", "K1": "region", "K2": "region", "K3": "region", "HEAD": "head"}
    assert m.rule("region", "K1") == "region_between_links"


def test_a_plugin_does_the_work_that_is_missing_in_its_place():
    layers = "A = Convolution(x, name='stem'); P = PluginV2(A); B = Convolution(P, name='head')"
    m = Mapped(NET, engine(layers))
    assert m.groups == {"A": "stem", "P": "a b c", "B": "head"}
    assert m.link("b", "P").confidence == "inferred"
    assert m.rule("b", "P") == "gap_between_links"
