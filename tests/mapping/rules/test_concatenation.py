"""Without Metadata, a layer called `<tensor> copy` is a concatenation's or a slice's."""

from sketches import Mapped, engine, layer_names, model

JOINED = model(
    "a = Conv(x, w1); b = Conv(a, w2); cat = Concat(a, b, axis=1, name='join'); y = Conv(cat, w3)",
    w3=(8, 16, 1, 1),
)


def test_a_copy_into_a_concatenation_is_not_the_next_convolutions():
    layers = """
        a = Convolution(x, name="a")
        cat = Convolution(a, name="b")
        cat = Reformat(a, name="a copy", Origin="CONCAT")
        y = Convolution(cat, name="y")
    """
    m = Mapped(JOINED, engine(layers))
    assert m.groups == {"a": "a", "b": "b", "a copy": "cat", "y": "y"}
    assert m.rule("cat", "a copy") == "concatenation_copies"


def test_the_name_alone_is_enough():
    m = Mapped(JOINED, layer_names("a", "b", "a copy", "y"))
    assert m.groups == {"a": "a", "b": "b", "a copy": "cat", "y": "y"}


def test_a_copy_out_of_a_tensor_is_the_slices():
    source = model(
        "a = Conv(x, w1); half = Slice(a, [0], [4], [1], name='cut'); y = Conv(half, w2)", w2=(8, 4, 1, 1)
    )
    layers = """
        a = Convolution(x, name="a")
        half = Reformat(a, name="half copy", Origin="SLICE")
        y = Convolution(half, name="y")
    """
    m = Mapped(source, engine(layers, half=(1, 4, 6, 6)))
    assert m.groups == {"a": "a", "half": "half", "y": "y"}
    assert m.rule("half", "half") == "concatenation_copies"


def test_each_copy_of_one_tensor_goes_to_the_concatenation_that_is_read_next():
    source = """
        a = Conv(x, w1); b = Conv(a, w2)
        first = Concat(a, b, axis=1); c = Conv(first, w3)
        second = Concat(a, c, axis=1); y = Conv(second, w4)
    """
    names = layer_names("a", "b", "a copy", "c", "a copy (1)", "y")
    m = Mapped(model(source, w3=(8, 16, 1, 1), w4=(8, 16, 1, 1)), names)
    assert (m.groups["a copy"], m.groups["a copy (1)"]) == ("first", "second")
