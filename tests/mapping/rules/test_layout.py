"""Views that have a counterpart, views that went into a neighbour, and reformats that were added."""

from sketches import Mapped, engine, model


def test_views_between_two_links_pair_one_to_one():
    text = """
        {0} = MatMul(x, w); {1} = Reshape({0}, [4, 2, 4])
        {2} = Transpose({1}, perm=[1, 0, 2]); {3} = Tanh({2})
    """
    m = Mapped(model(text.format(*"abcd")), model(text.format(*"ABCD")))
    assert m.groups == {"A": "a", "B": "b", "C": "c", "D": "d"}
    assert set(m.table.kind) == {"same"}
    assert m.rule("b", "B") == m.rule("c", "C") == "match_views"


def test_a_view_goes_to_the_kernel_that_lists_it():
    source = model("fc = MatMul(x, w); turned = Transpose(fc); y = Tanh(turned)")
    m = Mapped(source, engine("A = gemm(x); B = __myl_TranTanh(A)", B=(8, 4)))
    assert m.groups == {"A": "fc", "B": "turned y"}
    assert m.rule("turned", "B") == "absorbed_views"


def test_views_that_undo_each_other_need_no_link():
    source = model(
        "fc = MatMul(x, w); there = Reshape(fc, [32]); back = Reshape(there, [4, 8]); y = Tanh(back)"
    )
    m = Mapped(source, model("A = MatMul(x, w); B = Tanh(A)"))
    assert m.groups == {"A": "fc", "B": "y"}
    assert m.reasons == {"there": "no-op", "back": "no-op"}


def test_reshapes_that_fit_a_product_to_a_convolution_kernel_are_the_products():
    layers = """
        IN = Shuffle(x, name="reshape_before_/fc/MatMul")
        FC = CaskGemmConvolution(IN, name="/fc/MatMul")
        OUT = Shuffle(FC, name="reshape_after_/fc/MatMul")
    """
    m = Mapped(
        model("fc = MatMul(x, w, name='/fc/MatMul')"), engine(layers, IN=(4, 8, 1, 1), FC=(4, 8, 1, 1))
    )
    assert m.groups == {"IN": "fc", "FC": "fc", "OUT": "fc"}
    assert m.rule("fc", "IN") == "rank_adapters"


def test_reformats_of_two_builds_pair_on_the_same_side_of_a_layer():
    before, after = (f"Reformatting CopyNode for {side} Tensor 0 to conv" for side in ("Input", "Output"))
    first = (
        f"r = Reformat(x, name='{before}'); c = Convolution(r, name='conv'); s = Reformat(c, name='{after}')"
    )
    m = Mapped(engine(first), engine(f"C = Convolution(x, name='conv'); S = Reformat(C, name='{after}')"))
    assert m.groups == {"C": "c", "S": "s"}
    assert m.reasons == {"r": "reformat"}
    assert m.rule("s", "S") == "same_reformat"
