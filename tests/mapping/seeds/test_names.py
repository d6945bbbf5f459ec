"""Seeds from the names of nodes and tensors that a tool left alone."""

from sketches import Mapped, model, runtime_profile


def test_a_kept_name_is_a_seed_where_no_search_would_reach():
    source = model("a = MatMul(x, w1); b = MatMul(a, w2); c = MatMul(b, w3)")
    m = Mapped(source, model("a = Own(x, domain='own'); b = MatMul(a, v); C = Own(b, domain='own')"))
    assert m.groups == {"a": "a", "b": "b", "C": "c"}
    assert m.rule("b", "b") == "kept_names"


def test_a_kept_name_tells_twins_apart():
    source = model("left = Conv(x, w1); right = Conv(x, w2); both = Add(left, right)")
    target = model("right = Conv(x, v1); left = Conv(x, v2); SUM = Add(right, left)")
    m = Mapped(source, target)
    assert m.groups == {"left": "left", "right": "right", "SUM": "both"}


def test_no_name_is_believed_once_others_have_passed_to_different_nodes():
    """The second export numbers the branches the other way round, as the products' weights show."""
    source = """
        a = MatMul(x, w1, name="n1"); b = MatMul(x, w2, name="n2")
        c = Relu(a, name="n3"); d = Relu(b, name="n4"); y = Add(c, d)
    """
    target = """
        a = MatMul(x, w2, name="n1"); b = MatMul(x, w1, name="n2")
        c = Relu(a, name="n3"); d = Relu(b, name="n4"); Y = Add(d, c)
    """
    m = Mapped(model(source), model(target))
    assert m.groups == {"a": "b", "b": "a", "c": "d", "d": "c", "Y": "y"}
    assert "kept_names refused: the name is equal, but sizes, modules or weights differ" in m.why("a", "a")
    assert "kept_names refused: 2 other names have passed to different nodes" in m.why("c", "c")


def test_a_name_is_not_believed_where_the_wiring_differs():
    source = "a = Relu(x, name='n1'); b = MatMul(a, w); c = Relu(b, name='n2')"
    target = "A = Relu(x, name='n2'); B = MatMul(A, w); C = Relu(B, name='n1')"
    assert Mapped(model(source), model(target)).groups == {"A": "a", "B": "b", "C": "c"}


def test_a_step_named_after_a_tensor_goes_to_the_node_that_writes_it():
    source = model("a = Conv(x, w1, name='n1'); b = Conv(x, w2, name='n2'); y = Add(a, b)")
    for first, second in ("ab", "ba"):
        rows = (f"{first}_nchwc", "Conv", 50), (f"{second}_nchwc", "Conv", 70), ("y", "Add", 5)
        m = Mapped(source, runtime_profile(*rows))
        assert m.groups == {"a_nchwc": "a", "b_nchwc": "b", "y": "y"}
        assert m.rule("a", "a_nchwc") == "named_results"
