"""ONNX models, well made or not."""

import tracemalloc

import numpy as np
import onnx
import pytest
from small_models import branching, change_weight, convnet, function, graph, model, node, with_external_data

import stagemap
from stagemap import StagemapWarning


def all_nodes(body):
    for each in body.node:
        yield each
        for attribute in each.attribute:
            for inner in (attribute.g, *attribute.graphs):
                yield from all_nodes(inner)


def edges(stage):
    return set(zip(stage.edges.source, stage.edges.target, strict=True))


def weight_notes(a, b):
    diff = stagemap.Workspace([a, b]).diff(0, 1)
    return set(diff[diff.element == "weight"].changes.fillna(""))


@pytest.mark.parametrize("folder", ["export", "tensorrt-rtx", "large", "tensorrt", "public"])
def test_every_real_file_loads_with_no_node_lost(real, folder):
    paths = sorted(real(folder).rglob("*.onnx"))
    assert paths
    for path in paths:
        expected = list(all_nodes(onnx.load(path, load_external_data=False).graph))
        nodes = stagemap.load(path).nodes
        assert sorted(nodes.op) == sorted(each.op_type for each in expected), path
        assert nodes.node.is_unique, path
        assert {each.name for each in expected} - {""} <= set(nodes.node), path


def test_tables_of_a_plain_model():
    stage = stagemap.load(convnet("batch"))
    nodes, tensors = stage.nodes.set_index("node"), stage.tensors.set_index("tensor")
    assert nodes.module.tolist() == ["conv1", "(root)", "conv2", "(root)", "(root)", "pool", "(root)", "fc"]
    assert nodes.attributes["/LeakyRelu"] == {"alpha": 0.1}
    assert tensors.role[["x", "fc.bias", "c1", "y"]].tolist() == ["input", "weight", "activation", "output"]
    assert tensors.loc["y", ["dtype", "shape"]].tolist() == ["float32", ("batch", 10)]


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("/layer1/layer1.0/conv1/Conv", "layer1.0.conv1"),
        ("/stages.0/layers.0/layer/layer.0/convolution/Conv", "stages.0.layers.0.layer.0.convolution"),
        ("/h.0/attn/MatMul/MatMulAddFusion", "h.0.attn"),
        ("StatefulPartitionedCall/model/dense/MatMul", "model.dense"),
        ("/Relu_1", "(root)"),
    ],
)
def test_a_name_tells_the_module(name, module):
    assert stagemap.load(model([node("Relu", "x", "y", name)], {"x": [1]}, "y")).nodes.module[0] == module


def test_numbered_names_get_their_module_from_the_weights():
    proto = convnet()
    for position, each in enumerate(proto.graph.node):
        each.name = f"{each.op_type}_{position}"
    modules = stagemap.load(proto).nodes.set_index("node").module
    assert modules[["Conv_0", "Conv_2", "Gemm_7"]].tolist() == ["conv1", "conv2", "fc"]


def test_the_dynamo_exporter_s_metadata_gives_modules_and_source_lines():
    folder = stagemap.examples.folder("resnet")
    exported, source = (stagemap.load(folder / name).nodes for name in ("model.onnx", "model.pt2"))
    assert exported.location.notna().all()
    assert set(exported.module) <= set(source.module)
    assert set(exported.location) <= set(source.location)


def test_missing_and_repeated_names_become_unique():
    names = [None, "a", "a", "a#2", None]
    nodes = [node("Relu", f"t{i}", f"t{i + 1}", name) for i, name in enumerate(names)]
    stage = stagemap.load(model(nodes, {"t0": [1]}, "t5"))
    assert stage.nodes.node.tolist() == ["node_of_t1", "a", "a#3", "a#2", "node_of_t5"]


def test_branches_are_nodes_and_see_the_tensors_around_them():
    stage = stagemap.load(branching())
    inner = ["inner", "if/then_branch/inner"]
    assert stage.nodes.node.tolist() == ["relu", *inner, "if"]
    assert edges(stage) == {*(("relu", name) for name in inner), *((name, "if") for name in inner)}
    assert stage.tensors.set_index("tensor")["shape"]["y"] == (2, 3)


def test_a_loop_s_body_reads_what_the_loop_carries():
    body = graph([node("Add", "v v", "w", "double")], {"i": (7, []), "go": (9, []), "v": [2]}, "go w")
    nodes = [node("Relu", "x", "r", "relu"), node("Loop", "n  r", "y", "loop", body=body)]
    stage = stagemap.load(model(nodes, {"x": [2]}, "y", {"n": np.int64(3)}))
    assert edges(stage) == {("relu", "double"), ("double", "loop"), ("relu", "loop")}


def test_each_call_of_a_function_shows_its_body_with_the_call_s_attributes():
    leaky = node("LeakyRelu", "a", "b", "act")
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    calls = [
        node("Block", "x", "t", "first", domain="local", slope=0.5),
        node("Block", "t", "y", "second", domain="local", slope=0.25),
    ]
    stage = stagemap.load(model(calls, {"x": [2, 3]}, "y", functions=[function("Block", [leaky])]))
    assert stage.nodes.node.tolist() == ["first/act", "first", "second/act", "second"]
    assert stage.nodes.attributes[[0, 2]].tolist() == [{"alpha": 0.5}, {"alpha": 0.25}]
    assert ("first", "second/act") in edges(stage)
    assert stage.tensors.set_index("tensor")["shape"]["y"] == (2, 3)


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([("Neg", "t", "y"), ("Relu", "x", "t")], {("Relu", "Neg")}),
        ([("Add", "x nowhere", "t"), ("NoSuchOp", "t", "y")], {("Add", "NoSuchOp")}),
        ([("Add", "x y", "t"), ("Neg", "t", "y")], {("Add", "Neg"), ("Neg", "Add")}),
        ([("Sin", "x", "t"), ("Cos", "x", "t"), ("Neg", "t", "y")], {("Sin", "Neg"), ("Cos", "Neg")}),
        ([("Conv", "x", "t"), ("Reshape", "t", "y")], {("Conv", "Reshape")}),
    ],
    ids=["unsorted", "dangling", "cycle", "written twice", "operands missing"],
)
def test_a_model_that_fails_the_checker_loads_and_maps(nodes, expected):
    proto = model([node(*spec, spec[0]) for spec in nodes], {"x": [2]}, "y")
    workspace = stagemap.Workspace([proto, proto])
    assert edges(workspace[0]) == expected
    assert set(workspace.mapping().kind) == {"same"}


def test_initializers_listed_as_inputs_are_weights():
    proto = model([node("Add", "x w", "y")], {"x": [2], "w": [2]}, "y", {"w": np.ones(2, np.float32)})
    assert stagemap.load(proto).tensors.role.tolist() == ["input", "weight", "output"]


def test_a_live_model_is_read_as_it_is_now_and_left_unchanged():
    proto = convnet()
    stage = stagemap.load(proto)
    assert proto == convnet()
    change_weight(proto, "conv2.weight", np.negative)
    assert weight_notes(stage, convnet()) == {""}


def test_weights_are_not_copied_while_reading(tmp_path):
    size = 40 << 20
    weights = {"w": np.ones((size // 4096, 1024), np.float32)}
    onnx.save(model([node("MatMul", "x w", "y")], {"x": [1, size // 4096]}, "y", weights), tmp_path / "m")
    stagemap.load(convnet())  # so that imports are not counted
    tracemalloc.start()
    stage = stagemap.load(tmp_path / "m")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < size / 10
    assert weight_notes(stage, stage) == {""}


def test_external_weights_are_read_when_they_are_there_and_not_needed(tmp_path):
    content = with_external_data(convnet(), tmp_path / "m.onnx", "data/weights.bin")
    assert stagemap.load(tmp_path / "m.onnx").tensors.equals(stagemap.load(convnet()).tensors)
    assert weight_notes(tmp_path / "m.onnx", convnet()) == {"values not compared"}
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "weights.bin").write_bytes(content)
    assert weight_notes(tmp_path / "m.onnx", convnet()) == {""}


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_no_path_is_followed_out_of_the_model_s_folder(tmp_path, way):
    folder, outside = tmp_path / "model", tmp_path / "outside.bin"
    folder.mkdir()
    (folder / "link.bin").symlink_to(outside)
    location = {"parent": "../outside.bin", "absolute": str(outside), "link": "link.bin"}[way]
    outside.write_bytes(with_external_data(convnet(), folder / "m.onnx", location))
    with pytest.warns(StagemapWarning, match="outside its folder"):
        stage = stagemap.load(folder / "m.onnx")
    assert weight_notes(stage, convnet()) == {"values not compared"}
    with pytest.raises(stagemap.StagemapError, match="weights are missing"):
        stagemap.Workspace([stage, convnet()]).accuracy(0, 1)
