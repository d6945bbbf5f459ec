"""Nodes off the data's path, and others that need no counterpart."""

from sketches import Mapped, engine, model


def test_shape_arithmetic_pairs_from_the_link_that_it_feeds():
    text = """
        {0} = Shape(x, end=1); {1} = Concat({0}, [2, 4], axis=0)
        {2} = MatMul(x, w); {3} = Reshape({2}, {1}); {4} = Tanh({3})
    """
    m = Mapped(*(model(text.format(*names), x=("batch", 8)) for names in ("abcde", "ABCDE")))
    assert m.groups == dict(zip("ABCDE", "abcde", strict=True))
    assert m.rule("a", "A") == m.rule("b", "B") == "constant_operands"


def test_needs_no_counterpart_gives_each_kind_of_node_its_reason():
    source = """
        size = Shape(x); turned = Transpose(w)
        fc = MatMul(x, turned); dropped = Dropout(fc); same = Reshape(dropped, size); y = Tanh(same)
    """
    target = "FC = MatMul(x, v); Y = Tanh(FC)"
    m = Mapped(model(source, x=("batch", 8), w=(8, 8)), model(target, x=("batch", 8)))
    assert m.groups == {"FC": "fc", "Y": "y"}
    assert m.reasons == {
        "size": "shape arithmetic",
        "turned": "constant",
        "dropped": "no-op",
        "same": "no-op",
    }


def test_a_reformat_needs_no_counterpart_but_a_computation_stays_unknown():
    layers = (
        "R = Reformat(x, name='Reformatting CopyNode for Input Tensor 0 to c'); C = Convolution(R, cites='c')"
    )
    m = Mapped(model("c = Conv(x, w); y = Conv(c, v)"), engine(layers))
    assert m.reasons == {"R": "reformat"}
    assert m.unknown == {"y"}
