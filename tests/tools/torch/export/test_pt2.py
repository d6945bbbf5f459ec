"""torch.export archives, read without torch."""

import json
import pickle
import subprocess
import sys
import zipfile

import pytest
from small_models import call, members_of, program, pt2, zipped

import stagemap
from stagemap import StagemapError, examples

EXAMPLE = examples.folder("resnet") / "model.pt2"
VERSIONS = ["2.1", "2.3", "2.5", "2.8"]


@pytest.fixture
def samples(cases):
    return cases / "export" / "pt2_samples"


def count_nodes(path):
    """Whatever has a target and inputs, at any depth of the JSON."""
    found = []
    for name, content in members_of(path).items():
        if name.endswith(("models/model.json", "serialized_exported_program.json")):
            json.loads(content, object_hook=lambda d: found.append("target" in d and "inputs" in d) or d)
    return sum(found)


@pytest.mark.parametrize("folder", ["export", "tensorrt-rtx", "large", "tensorrt"])
def test_every_real_file_loads_with_no_node_lost(real, folder):
    paths = sorted(real(folder).rglob("*.pt2"))
    assert paths
    for path in paths:
        stage = stagemap.load(path)
        assert stage.nodes.node.nunique() == len(stage.nodes) == count_nodes(path), path
        assert stage.tensors[["dtype", "shape"]].notna().all().all(), path


def test_nodes_have_modules_source_lines_and_attributes():
    stage = stagemap.load(EXAMPLE)
    first = stage.nodes.iloc[0]
    assert len(stage.nodes) == count_nodes(EXAMPLE)
    assert (first.node, first.op, first.category, first.module) == ("conv2d", "conv2d", "conv", "conv1")
    assert first.precision == "float32"
    assert "padding" in first.attributes
    assert stage.nodes.location.str.fullmatch(r".+\.py:\d+").all()
    assert not stage.nodes.location.str.contains("torch/nn/modules").any()
    assert stage.tensors.role.value_counts()[["input", "output"]].tolist() == [1, 1]


def test_reading_imports_no_torch_and_unpickles_nothing():
    code = f"""
import sys, stagemap, pandas
def watch(event, arguments):
    assert event != "pickle.find_class", arguments
sys.addaudithook(watch)
assert len(stagemap.load({str(EXAMPLE)!r}).nodes)
assert not {{"torch", "sympy"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("version", VERSIONS)
def test_older_releases_read_alike(samples, version):
    stage = stagemap.load(samples / f"torch-{version}.pt2")
    nodes, tensors = stage.nodes, stage.tensors
    layers = nodes[nodes.category.isin(["conv", "norm", "activation", "pool", "matmul"])]
    assert layers.module.tolist() == ["block.0", "block.1", "block.2", "block.3", "fc"]
    assert tensors.role.value_counts()[["input", "weight", "output"]].tolist() == [1, 9, 1]
    (batch, *rest) = tensors[tensors.role == "input"]["shape"].item()
    assert rest == [1, 8, 8]
    assert batch == 2 if version == "2.1" else batch.startswith("s")
    assert nodes.op.tolist()[-3:] == ["split", "mul", "max"]


@pytest.mark.parametrize("version", VERSIONS)
def test_data_flows_through_the_branches_of_a_cond(samples, version):
    stage = stagemap.load(samples / f"torch-{version}-cond.pt2")
    op = stage.nodes.set_index("node").op
    edges = set(zip(stage.edges.source.map(op), stage.edges.target.map(op), strict=True))
    assert edges >= {("sin", "add"), ("cos", "add"), ("add", "cond"), ("gt", "cond"), ("cond", "relu")}


def test_subgraphs_several_outputs_and_size_arithmetic(samples):
    stage = stagemap.load(samples / "features.pt2")
    nodes, shapes = stage.nodes.set_index("node"), stage.tensors.set_index("tensor")["shape"]
    assert {"add", "true_graph_0/add", "false_graph_0/add", "while_loop_body_graph_0/add"} <= set(nodes.index)
    assert nodes.module[["linear", "linear_1"]].tolist() == ["fc", "fc"]
    assert len(nodes.outputs["split"]) == 4
    assert nodes.attributes["clamp"] == {"max": "inf"}
    assert (shapes["x"], shapes["reshape"]) == (("s77", 8), ("2*s77", 4))
    assert "mul_1" in nodes.inputs["reshape"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("s0", "s0"),
        ("Mul(Integer(2), Symbol('s77', positive=True, integer=True))", "2*s77"),
        ("FloorDiv(Add(Symbol('s1'), Integer(-1)), Integer(2))", "(s1 - 1)//2"),
        ("Max(Integer(1), Symbol('u0'))", "Max(1, u0)"),
        ("Integer(7)", 7),
        ("Mul(((", None),
    ],
)
def test_symbolic_sizes_are_spelt_plainly(expression, expected):
    stage = stagemap.load(pt2(program(size={"as_expr": {"expr_str": expression}})))
    assert stage.tensors["shape"][0] == (expected, 4)


def test_a_size_expression_is_not_evaluated(tmp_path):
    witness = tmp_path / "witness"
    stage = stagemap.load(pt2(program(size={"as_expr": {"expr_str": f"open({str(witness)!r}, 'w')"}})))
    assert len(stage.nodes) == 2
    assert not witness.exists()


def test_an_unregistered_operator_with_an_unknown_kind_of_argument():
    custom = call("mylib.warp.default", "x", "warp", nn_module_stack="k,,Net;k,head.warp,Warp")
    custom["inputs"].append({"name": "mode", "arg": {"as_something_new": "fast"}})
    row = stagemap.load(pt2(program([custom]))).nodes.iloc[0]
    assert (row.op, row.category, row.module) == ("warp", "other", "head.warp")
    assert row.attributes == {"mode": "fast"}


def test_an_archive_that_was_zipped_anew_keeps_its_weights():
    again = zipped(members_of(EXAMPLE), zipfile.ZIP_DEFLATED)
    diff = stagemap.Workspace([EXAMPLE, again]).diff(0, 1)
    assert set(diff.kind) == {"same"}
    assert diff.changes.isna().all()


def test_several_programs_are_several_stages():
    other = program([call("aten.sin.default", "x", "sin")])
    both = zipped({"m/models/other.json": json.dumps(other), "m/models/model.json": json.dumps(program())})
    ops = {stage.name: stage.nodes.op.tolist() for stage in stagemap.Workspace([both])}
    assert ops == {"other": ["sin"], "model": ["relu", "neg"]}
    with pytest.raises(StagemapError, match=r"holds 2 graphs.*Workspace"):
        stagemap.load(both)


def test_each_program_has_its_own_weights_and_runs_as_itself(tmp_path):
    torch = pytest.importorskip("torch")
    from torch.export.pt2_archive._package import package_pt2

    torch.manual_seed(0)
    names, path = ("model", "tuned"), tmp_path / "both.pt2"
    programs = {name: torch.export.export(torch.nn.Linear(8, 8), (torch.ones(2, 8),)) for name in names}
    package_pt2(str(path), exported_programs=programs)
    ws = stagemap.Workspace([path])
    assert [stage.name for stage in ws] == list(names)
    for saved in names:
        for live, each in programs.items():
            pair = stagemap.Workspace([pickle.loads(pickle.dumps(ws[saved])), each])
            assert pair.diff(0, 1).changes.isna().all() == (saved == live)
            assert (pair.accuracy(0, 1, trust=True).max_abs == 0).all() == (saved == live)
    with pytest.raises(StagemapError, match=r"holds the programs 'model', 'tuned'. Pass one"):
        stagemap.profile(path, trust=True)


@pytest.mark.parametrize(
    ("members", "found"),
    [
        (["m/archive_format", "m/data/aotinductor/model/x.wrapper.so"], "AOTInductor"),
        (["m/data.pkl", "m/data/0", "m/version"], "torch.save checkpoint"),
        (["m/data.pkl", "m/constants.pkl", "m/code/__torch__.py"], "TorchScript"),
        (["layers.json"], "zip archive without an exported program"),
    ],
)
def test_look_alikes_are_named_with_the_remedy(tmp_path, members, found):
    (tmp_path / "given.pt2").write_bytes(zipped(dict.fromkeys(members, "")))
    with pytest.raises(StagemapError, match=rf"given\.pt2 is .*{found}.*torch\.export\.save"):
        stagemap.load(tmp_path / "given.pt2")
