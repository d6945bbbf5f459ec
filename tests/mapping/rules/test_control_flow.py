"""Branches and loops."""

import random

import pytest
import small_models
from onnx import TensorProto
from sketches import Mapped, engine, model, runtime_profile

from stagemap import Workspace


def choice(text, then, otherwise, **options):
    """The model in `text`, whose `If` has these two branches. It may decide by the input `flag`."""
    bodies = {"then_branch": then, "else_branch": otherwise}
    whole = model(text, inputs="x flag", flag=(), **options)
    whole.graph.input[1].type.tensor_type.elem_type = TensorProto.BOOL
    owner = next(node for node in whole.graph.node if node.op_type == "If")
    outer = " ".join(["x", *(name for node in whole.graph.node for name in node.output)])
    for key, body in bodies.items():
        graph = model(body, inputs=outer, **options).graph
        del graph.input[:]
        owner.attribute.extend(small_models.node("If", "", "", **{key: graph}).attribute)
    return whole


def test_a_branch_that_an_exporter_made_has_the_source_of_its_body():
    source = model("a = Relu(x); squeezed = Squeeze(a, [0], line=2); y = Tanh(squeezed)", x=("batch", 4))
    target = "A = Relu(x); SIZE = Shape(A, end=1); ONE = Equal(SIZE, [1]); IF = If(ONE); Y = Tanh(IF)"
    m = Mapped(source, choice(target, "THEN = Squeeze(A, [0])", "ELSE = Identity(A)", x=("batch", 4)))
    assert m.groups["IF"] == m.groups["THEN"] == "squeezed"
    assert m.link("squeezed", "IF").source_location == "net.py:2"
    assert m.rule("squeezed", "IF") == "lowered_to_a_branch"


def test_the_time_of_a_choice_does_not_go_to_the_branch_that_never_ran():
    bodies = "t = Erf(x, name='/taken/Erf')", "e = Sin(x, name='/never/Sin')"
    source = choice("y = If(flag, name='If_0'); z = Dropout(y)", *bodies)
    optimised = choice("y = If(flag, name='If_0')", *bodies)
    profile = runtime_profile(("/taken/Erf", "Erf", 400), ("If_0", "If", 100))
    times = Workspace([source, (optimised, profile)]).timings().set_index("module").time_ms
    assert times.to_dict() == pytest.approx({"taken": 0.4, "(root)": 0.1})


def decoder(prefix):
    return f"""
        {prefix}q = MatMul(x, wq, name="{prefix}/layer/q/MatMul")
        {prefix}t = Tanh({prefix}q, name="{prefix}/layer/Tanh")
        {prefix}o = MatMul({prefix}t, wo, name="{prefix}/layer/o/MatMul")
    """


def test_both_branches_of_a_merged_decoder_go_to_the_one_program():
    merged = choice("y = If(flag)", decoder("prefill_"), decoder("decode_"))
    m = Mapped(model(decoder("")), merged)
    assert {t: s for t, s in m.groups.items() if t != "y"} == {
        f"{branch}_{step}": step for branch in ("prefill", "decode") for step in "qto"
    }


def test_an_engine_of_one_branch_gets_no_product_of_the_other():
    merged = choice("y = If(flag)", decoder("prefill_"), decoder("decode_"))
    layers = """
        Q = gemm(x, cites="decode_/layer/q/MatMul")
        T = __myl_Tanh(Q, cites="decode_/layer/Tanh")
        O = gemm(T, cites="decode_/layer/o/MatMul")
    """
    m = Mapped(merged, engine(layers))
    assert m.groups == {"Q": "decode_q", "T": "decode_t", "O": "decode_o"}
    assert not m.warnings


def unrolled(steps):
    lines, state = [], "row0"
    for t in range(steps):
        lines += [
            f"row{t} = Gather(x, [{t}])",
            f"h{t} = MatMul({state}, hh)",
            f"i{t} = MatMul(row{t}, ih)",
            f"s{t} = Add(h{t}, i{t})",
            f"b{t} = Add(s{t}, bias)",
            f"a{t} = Tanh(b{t})",
        ]
        state = f"a{t}"
    return model("\n".join(lines), x=(steps, 8))


def anonymous(proto):
    """The nodes shuffled, without names, and with a number before each result's name."""
    nodes = random.Random(0).sample(list(proto.graph.node), len(proto.graph.node))
    renamed = {node.output[0]: f"n{position}_{node.output[0]}" for position, node in enumerate(nodes)}
    for node in nodes:
        node.name, node.output[0] = "", renamed[node.output[0]]
        node.input[:] = [renamed.get(name, name) for name in node.input]
    proto.graph.output[0].name = renamed[proto.graph.output[0].name]
    del proto.graph.node[:]
    proto.graph.node.extend(nodes)
    return proto


def test_an_unrolled_loop_does_not_slip_by_a_step():
    """All steps share their weights and read the one input, which is a hub at this many."""
    m = Mapped(unrolled(30), anonymous(unrolled(30)))
    assert m.unknown == set()
    assert m.groups == {name: name.partition("_")[2] for name in m.table.target}
