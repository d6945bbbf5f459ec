"""MAX graphs, as MLIR text and as .maxviz."""

import json
import re

import numpy as np
import pytest
from max_texts import MLIR, maxviz
from small_models import model, node

import stagemap
from stagemap import StagemapError


def weight_of(stage):
    """Each convolution and matrix product, with the weight that reaches it through views, or None."""
    nodes, graph = stage.nodes.set_index("node"), stage.to_networkx()

    def weights(name):
        for before in graph.predecessors(name):
            if before.endswith(".weight"):
                yield before.removesuffix(".weight")
            elif nodes.category[before] == "view":
                yield from weights(before)

    heavy = nodes.index[nodes.category.isin(["conv", "matmul", "attention"])]
    return {name: next(weights(name), None) for name in heavy}


def test_operations_types_scopes_and_source_lines():
    stage = stagemap.load(MLIR)
    nodes, tensors = stage.nodes.set_index("node"), stage.tensors.set_index("tensor")
    assert stage.format == "max"
    assert nodes.index.tolist() == ["fc.weight", "matmul%1", "relu%2"]
    product = nodes.loc["matmul%1"]
    assert (product.module, product.location, product.precision) == ("fc", "net.py:7", "bfloat16")
    assert (product.inputs, product.attributes) == (["x", "fc.weight"], {"note": "a: (b, %9"})
    assert tensors.role.tolist() == ["input", "weight", "activation", "output"]
    assert tensors["shape"]["%2"] == ("batch", 4)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_dump_saved_on_windows_with_the_kernel_library_around_the_graph(encoding):
    library = "  kgen.generator @k(%arg0: i32) {\n    %0 = pop.add %arg0, %arg0 : i32\n  }\n"
    dump = MLIR.replace("module {\n", "module {\n" + library * 100).replace("\n", "\r\n")
    assert stagemap.load(dump.encode(encoding)).nodes.equals(stagemap.load(MLIR).nodes)


def test_the_operations_in_regions_and_in_called_graphs_are_nodes():
    text = """module {
      mo.graph @layer(%arg0: T) -> T {
        %0 = mo.constant.external [name = "weight"] : T
        %1 = rmo.mul(%arg0, %0) : (T, T) -> T
        mo.output %1 : T
      }
      mo.graph @main(%arg0: T, %arg1: !mo.tensor<[], bool>) -> T {
        %0 = mo.call @layer(%arg0) [prefix = "a."] : (T) -> T
        %1 = mo.if %arg1 : !mo.tensor<[], bool> -> T {
          %2 = mo.call @layer(%0) [prefix = "b."] : (T) -> T
          mo.yield %2 : T
        } else {
          %2 = rmo.mo.relu(%0) : (T) -> T
          mo.yield %2 : T
        }
        mo.output %1 : T
      }
    }""".replace("T", "!mo.tensor<[4], f32>")
    stage = stagemap.load(text)
    nodes = stage.nodes
    assert nodes.op.tolist() == [*["constant.external", "mul", "call"] * 2, "relu", "if"]
    assert nodes.module[nodes.op == "mul"].tolist() == ["a", "b"]
    assert set(stage.to_networkx().predecessors("if%1")) == {"if%1/call%2", "if%1/relu%2"}


def test_each_graph_that_no_other_calls_is_a_stage():
    text = """module {
      mo.graph @layer(%arg0: T) -> T {
        %0 = rmo.mul(%arg0, %arg0) : (T, T) -> T
        mo.output %0 : T
      }
      mo.graph @prefill(%arg0: T) -> T {
        %0 = mo.call @layer(%arg0) : (T) -> T
        mo.output %0 : T
      }
      mo.graph @"one step"(%arg0: T) -> T {
        %0 = mo.call @layer(%arg0) : (T) -> T
        %1 = rmo.mo.relu(%0) : (T) -> T
        mo.output %1 : T
      }
    }""".replace("T", "!mo.tensor<[4], f32>")
    ops = {stage.name: stage.nodes.op.tolist() for stage in stagemap.Workspace([text])}
    assert ops == {"prefill": ["mul", "call"], "one step": ["mul", "call", "relu"]}
    with pytest.raises(StagemapError, match=r"holds 2 graphs.*Workspace"):
        stagemap.load(text)


def test_each_graph_of_a_maxviz_file_is_a_stage():
    document = maxviz()
    nodes = document["graphs"][0]["nodes"]
    document["graphs"] += [{"name": "head", "nodes": nodes[:3]}, {"name": "head", "nodes": nodes[:1]}]
    sizes = {stage.name: len(stage.nodes) for stage in stagemap.Workspace([json.dumps(document)])}
    assert sizes == {"max": 5, "head": 3, "head_2": 1}


def test_every_real_file_loads_with_no_operation_lost(cases):
    paths = [path for path in sorted(cases.glob("max/*/*.mlir")) if "mogg" not in path.name]
    assert len(paths) == 11
    for path in paths:
        nodes = stagemap.load(path).nodes
        assert len(nodes) == len(re.findall(r"^ *%\w+ = ", path.read_text(), re.MULTILINE)), path
        assert "other" not in set(nodes.category), path
        if "locations" in path.name:
            assert nodes[nodes.category == "matmul"].location.str.startswith("graphs.py:").all()


@pytest.mark.parametrize("case", ["convnet", "attention"])
def test_a_late_stage_says_which_dump_to_use(cases, case):
    with pytest.raises(StagemapError, match=r"late stage.*mo-pre-map\.mlir"):
        stagemap.load(cases / "max" / case / "mogg-pre-mgp.excerpt.mlir")


@pytest.mark.parametrize("case", ["convnet", "attention"])
def test_a_graph_maps_to_its_optimised_stage(cases, case):
    folder = cases / "max" / case
    workspace = stagemap.Workspace([folder / "graph.mlir", folder / "mo-pre-map.excerpt.mlir"])
    links, built, optimised = workspace.mapping(), *map(weight_of, workspace.stages)
    assert "unknown" not in set(links.kind)
    for name, weight in built.items():
        assert [optimised[t] for t in links.target[links.source == name] if t in optimised] == [weight]


def twin(case):
    """The model of `graphs.py` in PyTorch, whose convolutions have their channels first."""
    torch = pytest.importorskip("torch")
    nn = torch.nn

    def convnet(m, x):
        x = m.conv1(x).relu()
        return m.fc(nn.functional.max_pool2d((m.conv2(x) + x).relu(), 2).mean((2, 3)))

    def mlp(m, x):
        return m.fc2(m.fc1(x).relu()).softmax(-1)

    def attention(m, x):
        h = m.norm(x)
        q, k, v = (layer(h).reshape(1, 8, 2, 16).transpose(1, 2) for layer in (m.q, m.k, m.v))
        a = (q @ k.transpose(2, 3) * 0.25).softmax(-1) @ v
        x = x + m.proj(a.transpose(1, 2).reshape(1, 8, 32))
        return x + m.fc2(nn.functional.gelu(m.fc1(x)))

    forward, shape, linears = {
        "convnet": (convnet, (1, 3, 16, 16), {"fc": (8, 10)}),
        "mlp": (mlp, (2, 16), {"fc1": (16, 32), "fc2": (32, 4)}),
        "attention": (
            attention,
            (1, 8, 32),
            {**dict.fromkeys(["q", "k", "v", "proj"], (32, 32)), "fc1": (32, 64), "fc2": (64, 32)},
        ),
    }[case]
    net = type("Twin", (nn.Module,), {"forward": forward})()
    for name, sizes in linears.items():
        net.add_module(name, nn.Linear(*sizes))
    if case == "convnet":
        net.conv1, net.conv2 = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1)
    if case == "attention":
        net.norm = nn.LayerNorm(32)
    return stagemap.load(torch.export.export(net, (torch.zeros(shape),)))


@pytest.mark.parametrize("case", ["convnet", "mlp", "attention"])
def test_a_pytorch_twin_maps_each_convolution_and_product_to_the_right_one(cases, case):
    source = twin(case)
    heavy = source.nodes[source.nodes.category.isin(["conv", "matmul"])]
    for path in sorted(cases.glob(f"max/{case}/*.mlir")):
        if "mogg" in path.name:
            continue
        workspace = stagemap.Workspace([source, path])
        links, weights = workspace.mapping(), weight_of(workspace[1])
        found = [[t for t in links.target[links.source == name] if t in weights] for name in heavy.node]
        assert [[weights[t] or "(root)" for t in each] for each in found] == [[m] for m in heavy.module], path
        assert list(dict.fromkeys(each[0] for each in found)) == list(weights), path


@pytest.mark.parametrize("flag", [True, "true", "True"])
def test_maxviz_fallbacks_are_a_column_and_a_finding(flag):
    workspace = stagemap.Workspace([json.dumps(maxviz(flag))])
    nodes, findings = workspace["max"].nodes, workspace.findings()
    assert nodes.op[nodes.is_fallback].tolist() == ["sigmoid"]
    assert len(workspace["max"].edges) == 4
    assert ["sigmoid%2" in names for names in findings.nodes[findings.rule.str.contains("fallback")]] == [
        True
    ]


def test_maxviz_conversions_are_inserted_for_the_fallback_s_module():
    nodes = [
        node("Conv", "x w", "c", "/conv/Conv"),
        node("Sigmoid", "c", "s", "/gate/Sigmoid"),
        node("Relu", "s", "y", "/act/Relu"),
    ]
    source = model(nodes, {"x": [1, 1, 4, 4]}, "y", {"w": np.ones((1, 1, 1, 1), np.float32)})
    links = stagemap.Workspace([source, json.dumps(maxviz())]).mapping().set_index("target")
    conversions = links[links.index.str.contains("ivalue")]
    assert conversions[["kind", "source_module"]].to_numpy().tolist() == [["inserted", "gate"]] * 2
    assert links.source[["conv%0", "sigmoid%2", "relu%4"]].tolist() == [each.name for each in nodes]


@pytest.mark.parametrize("indent", [None, 2])
def test_maxviz_with_its_keys_sorted_or_already_parsed(indent):
    expected = stagemap.load(json.dumps(maxviz())).nodes
    assert stagemap.load(json.dumps(maxviz(), sort_keys=True, indent=indent)).nodes.equals(expected)
    assert stagemap.load(maxviz()).nodes.equals(expected)


def test_maxviz_in_the_layout_with_a_list_of_values():
    kind = {"dataType": "f16", "shape": {"dimensions": [1, 4]}}
    values = [{"name": "x", "type": kind}, {"name": "w", "initializer": {}}, {"name": "y", "type": kind}]
    add = {
        "type": {"name": "mo.add"},
        "name": "sum",
        "inputs": [{"value": [0, 1]}],
        "outputs": [{"value": [2]}],
    }
    document = {"signature": "netron:modular", "modules": [{"values": values, "nodes": [add]}]}
    stage = stagemap.load(json.dumps(document))
    assert stage.nodes[["node", "op", "precision"]].iloc[0].tolist() == ["sum", "add", "float16"]
    assert stage.tensors.role.tolist() == ["input", "weight", "output"]
