"""What `Workspace.diff` says of a model and an edited, optimised or exported copy."""

import copy
import os

import numpy as np
import onnx
import pandas as pd
import pytest
from small_models import branching, change_weight, convnet, model, named, node

import stagemap
from stagemap import examples

RESNET = examples.folder("resnet")


def diff(a, b):
    return stagemap.Workspace([a, b]).diff(0, 1)


def differences(a, b):
    table = diff(a, b)
    rows = table[table.kind != "same"][["element", "a", "b", "kind", "changes"]]
    return [tuple(None if pd.isna(cell) else cell for cell in row) for row in rows.to_numpy()]


def with_attribute(proto, name, key, value):
    target = named(proto, name)
    kept = [attribute for attribute in target.attribute if attribute.name != key]
    target.ClearField("attribute")
    target.attribute.extend([*kept, onnx.helper.make_attribute(key, value)])
    return proto


def fused_convnet(**attributes):
    proto = convnet()
    settings = {"pads": [1] * 4, "strides": [1, 1], "activation": "Relu", **attributes}
    fused = node("FusedConv", "x conv1.weight conv1.bias", "r1", "fused", domain="com.microsoft", **settings)
    del proto.graph.node[0]
    proto.graph.node[0].CopyFrom(fused)
    return proto


def test_a_model_against_itself_lists_everything_in_order_as_the_same():
    proto = convnet()
    table = diff(proto, proto)
    names = [each.name for each in (*proto.graph.initializer, *proto.graph.node)]
    assert table.a.tolist() == table.b.tolist() == ["x", *names, "y"]
    assert table.element.tolist() == ["input", *["weight"] * 6, *["node"] * 8, "output"]
    assert set(table.kind) == {"same"}
    assert table.changes.isna().all()


@pytest.mark.parametrize("name", ["model.pt2", "model.onnx", "qat.onnx", "build.log"])
def test_a_real_file_against_itself_has_no_difference(name):
    assert differences(stagemap.load(RESNET / name), stagemap.load(RESNET / name)) == []


def test_two_equal_builds_of_one_model_have_no_difference():
    sources = [RESNET / "qat.onnx", RESNET / "int8.log", RESNET / "int8.log"]
    assert set(stagemap.Workspace(sources, parents={1: 0, 2: 0}).diff(1, 2).kind) == {"same"}


@pytest.mark.parametrize(
    ("name", "key", "value", "changes"),
    [
        ("/LeakyRelu", "alpha", 0.2, "alpha: 0.1 -> 0.2"),
        ("/fc/Gemm", "alpha", 2.0, "alpha: not set -> 2"),
        (
            "/conv1/Conv",
            "strides",
            [2, 2],
            "shape: [1, 16, 8, 8] -> [1, 16, 4, 4]; strides: [1, 1] -> [2, 2]",
        ),
    ],
)
def test_one_edited_attribute_is_one_difference(name, key, value, changes):
    edited = with_attribute(convnet(), name, key, value)
    assert differences(convnet(), edited) == [("node", name, name, "changed", changes)]


def test_an_edited_cast_is_one_difference_however_far_its_type_travels():
    def casting(to):
        nodes = [node("Cast", "x", "a", "cast", to=to), node("Neg", "a", "b"), node("Cast", "b", "y", to=1)]
        return model(nodes, {"x": [2]}, "y")

    assert [row[1] for row in differences(casting(11), casting(10))] == ["cast"]


def test_an_edit_inside_a_branch():
    edited = branching()
    edited.graph.node[1].attribute[0].g.node[0].op_type = "Tanh"
    assert differences(branching(), edited) == [("node", "inner", "inner", "changed", "op: Cos -> Tanh")]


@pytest.mark.parametrize("file", ["dynamo.onnx", "legacy.onnx"])
def test_any_edited_attribute_of_a_real_export_is_one_difference(cases, file):
    proto = onnx.load(cases / "export" / "gpt2" / file)
    original = stagemap.load(proto)
    edits = {
        (each.op_type, attribute.name): (each.name, attribute.name, 1 - attribute.i)
        for each in proto.graph.node
        for attribute in each.attribute
        if attribute.type == attribute.INT and attribute.name != "to"
    }
    assert len(edits) > 5
    for edit in edits.values():
        found = differences(original, with_attribute(copy.deepcopy(proto), *edit))
        assert [row[1] for row in found] == [edit[0]], edit


def test_a_swapped_operator_and_swapped_operands():
    swapped, rewired = convnet(), convnet()
    named(swapped, "/Relu").op_type = "Sigmoid"
    named(rewired, "/Sub").input.reverse()
    assert differences(convnet(), swapped) == [("node", "/Relu", "/Relu", "changed", "op: Relu -> Sigmoid")]
    changes = "input 0: c2 -> r1; input 1: r1 -> c2"
    assert differences(convnet(), rewired) == [("node", "/Sub", "/Sub", "changed", changes)]


def test_an_added_node_is_one_difference():
    longer = convnet()
    named(longer, "/conv2/Conv").output[0] = "before"
    longer.graph.node.insert(3, node("Tanh", "before", "c2", "extra"))
    assert [row[1:3] for row in differences(convnet(), longer)] == [(None, "extra")]
    assert [row[1:3] for row in differences(longer, convnet())] == [("extra", None)]


def test_other_names_are_no_difference():
    renamed = convnet()
    for position, each in enumerate(renamed.graph.node):
        each.name = f"n{position}"
    assert differences(convnet(), renamed) == []


def test_conv_and_relu_against_fused_conv_is_one_fusion():
    summary = "Conv + Relu -> FusedConv"
    assert differences(convnet(), fused_convnet()) == [
        ("node", "/conv1/Conv", "fused", "fused", summary),
        ("node", "/Relu", "fused", "fused", summary),
    ]
    table = diff(convnet(), fused_convnet())
    assert table[table.kind == "fused"].group.nunique() == 1


def test_a_fusion_does_not_hide_an_edit_of_the_convolution():
    found = differences(convnet(), fused_convnet(pads=[2, 2, 0, 0]))
    assert found[0][-1] == "Conv + Relu -> FusedConv; pads: [1, 1, 1, 1] -> [2, 2, 0, 0]"


def test_a_batch_size_that_became_dynamic_shows_at_the_ends():
    assert differences(convnet(), convnet("n")) == [
        ("input", "x", "x", "changed", "shape: [1, 3, 8, 8] -> ['n', 3, 8, 8]"),
        ("output", "y", "y", "changed", "shape: [1, 10] -> ['n', 10]"),
    ]
    assert differences(convnet("batch"), convnet("n")) == []


def test_one_changed_element_anywhere_in_a_weight_is_found():
    def nudge(weight):
        weight.flat[-1] += 0.5
        return weight

    changes = "values: 1 of 2,304 differ, by at most 0.5"
    found = differences(convnet(), change_weight(convnet(), "conv2.weight", nudge))
    assert found == [("weight", "conv2.weight", "conv2.weight", "changed", changes)]


@pytest.mark.parametrize(
    ("change", "changes"),
    [
        (lambda w: w.astype(np.float16), "dtype: float32 -> float16"),
        (lambda w: (w * 100).astype(np.int8), "dtype: float32 -> int8; values not compared"),
        (lambda w: (w * 1e4).astype(np.int32), "dtype: float32 -> int32; values not compared"),
        (lambda w: w[:1], "shape: [10] -> [1]"),
        (lambda w: w * np.nan, "values: 10 of 10 differ, by at most inf"),
    ],
)
def test_weights_of_another_type_or_shape(change, changes):
    found = differences(convnet(), change_weight(convnet(), "fc.bias", change))
    assert found == [("weight", "fc.bias", "fc.bias", "changed", changes)]


def test_numbers_stored_as_lists_equal_the_same_as_raw_bytes():
    listed = convnet()
    for weight in listed.graph.initializer:
        weight.float_data.extend(onnx.numpy_helper.to_array(weight).ravel())
        weight.ClearField("raw_data")
    assert diff(convnet(), listed).changes.isna().all()


def test_weights_are_compared_across_formats():
    exported = onnx.load(RESNET / "model.onnx")
    for proto, kind in (
        (exported, "same"),
        (change_weight(copy.deepcopy(exported), "fc.weight", abs), "changed"),
    ):
        table = diff(RESNET / "model.pt2", proto).set_index("b")
        assert table.loc["fc.weight", ["a", "kind"]].tolist() == ["p_fc_weight", kind]
        assert pd.isna(table.changes["fc.bias"])


def test_weights_of_a_file_that_has_changed_since_are_not_compared(tmp_path):
    onnx.save(convnet(), tmp_path / "m.onnx")
    workspace = stagemap.Workspace([tmp_path / "m.onnx", convnet()])
    onnx.save(change_weight(convnet(), "conv2.weight", np.negative), tmp_path / "m.onnx")
    os.utime(tmp_path / "m.onnx", ns=(0, 0))
    row = workspace.diff(0, 1).set_index("a").loc["conv2.weight"]
    assert (row.kind, row.changes) == ("same", "values not compared")


def test_a_bundle_still_tells_weights_apart_by_their_samples(tmp_path):
    stagemap.Workspace([convnet(), change_weight(convnet(), "conv2.weight", np.negative)]).save(
        tmp_path / "b"
    )
    changes = stagemap.open(tmp_path / "b").diff(0, 1).set_index("a").changes
    assert changes[["conv1.weight", "conv2.weight"]].tolist() == ["values not compared", "values differ"]


def test_pickled_weights_are_not_compared(cases):
    path = cases / "export" / "pt2_samples" / "torch-2.8.pt2"
    table = diff(path, path)
    assert set(table[table.element == "weight"].changes) == {"values not compared"}


def test_what_onnx_runtime_made_of_a_real_model_is_fusions_only(cases):
    folder = cases / "export" / "convnet"
    table = diff(folder / "dynamo.onnx", folder / "ort_extended.onnx")
    assert set(table.kind) == {"same", "fused"}
    assert table[table.kind == "fused"].group.nunique() == 4
