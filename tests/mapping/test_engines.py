"""Mapping to TensorRT engines: with Metadata, with names alone, and with no ONNX file."""

import json
import re
import warnings

import pytest
from links import assert_invariants, linked_share, links, sources_of
from synthetic_layers import engine, fused_blocks, layer, model, node, tensor, two_blocks

import stagemap
from stagemap import StagemapWarning, Workspace

FIRST, SECOND = ([f"/net/{block}/conv/Conv", f"/net/{block}/act/Relu"] for block in "ab")


@pytest.mark.parametrize(("metadata", "confidence"), [(True, "recorded"), (False, "matched")])
def test_fused_layers_and_a_reformat(tmp_path, metadata, confidence):
    layers = [each | ({} if metadata else {"Metadata": ""}) for each in fused_blocks()]
    table = Workspace([two_blocks(), engine(tmp_path, layers)]).mapping()
    assert links(table) == {(name, " + ".join(names)) for names in (FIRST, SECOND) for name in names}
    assert set(table.confidence.dropna()) == {confidence}
    inserted = table[table.kind == "inserted"]
    assert inserted[["evidence", "source_module"]].to_numpy().tolist() == [["reformat", "net.b.conv"]]


@pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")
def test_a_foreign_node_is_the_region_between_its_ends():
    region = f"{{ForeignNode[{FIRST[1]}...{SECOND[1]}]}}"
    table = Workspace([two_blocks(), json.dumps({"Layers": [FIRST[0], region]})]).mapping()
    assert sources_of(table, region) == {FIRST[1], *SECOND}
    assert sources_of(table, FIRST[0]) == {FIRST[0]}


def test_each_optimisation_profile_maps_whole():
    layers = []
    for tag in ("", " [profile 1]"):
        layers += [
            layer(FIRST[0] + tag, "CaskConvolution", ["x" + tag], ["t" + tag]),
            layer(f"{{ForeignNode[{FIRST[1]}...{SECOND[1]}]}}{tag}", "Myelin", ["t" + tag], ["y" + tag]),
        ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the regions are opaque
        table = Workspace([two_blocks(), {"Layers": layers}]).mapping()
    assert [sources_of(table, each["Name"]) for each in layers] == [{FIRST[0]}, {FIRST[1], *SECOND}] * 2


def test_kernels_map_by_what_their_names_spell(tmp_path):
    """No name here is the source's. The padding kernel is there for the product."""
    nodes = [
        node("Tanh", "tanh", ["x"], "t1"),
        node("Transpose", "turn", ["t1"], "t2", perm=[1, 0]),
        node("MatMul", "product", ["t1", "t2"], "t3"),
        node("Softmax", "softmax", ["t3"], "y"),
    ]

    def kernel(name, kind, reads, writes):
        inputs, outputs = (
            [tensor(n, "Half", shape) for n, shape in side.items()] for side in (reads, writes)
        )
        return layer(name, kind, inputs, outputs)

    layers = [
        kernel("__myl_Tanh_myl0_0", "kgen", {"x": (6, 7)}, {"__mye1_myl0": (6, 7)}),
        kernel("__myl_MoveConc_myl0_1", "kgen", {"__mye1_myl0": (6, 7)}, {"__mye2_myl0": (6, 8)}),
        kernel("__mye9_myl0_2", "gemm", {"__mye2_myl0": (6, 8)}, {"__mye3_myl0": (6, 6)}),
        kernel("__myl_MaxrSubExpSumDivMul_myl0_3", "kgen", {"__mye3_myl0": (6, 6)}, {"y": (6, 6)}),
    ]
    table = Workspace([model(nodes, shape=(6, 7)), engine(tmp_path, layers)]).mapping()
    computing = [sources_of(table, each["Name"]) - {"turn"} for each in layers]
    assert computing == [{"tanh"}, {"product"}, {"product"}, {"softmax"}]


def test_engine_layers_get_modules_and_source_lines():
    nodes = stagemap.example()["tensorrt"].nodes
    working = nodes[nodes.category.isin(["conv", "matmul"])]
    assert working.module.notna().all()
    assert working.location.str.fullmatch(r".*\.py:\d+").all()


def test_a_program_maps_to_an_engine_without_the_onnx_file():
    ws = stagemap.example()
    direct = Workspace([ws["pytorch"], ws["tensorrt"]]).mapping()
    heavy = direct[direct.source_op.isin(["conv2d", "linear"])]
    assert heavy.target.notna().all()
    assert links(heavy) <= links(ws.mapping())


@pytest.mark.parametrize("case", ["resnet18-trt10", "trex-resnet18"])
def test_the_direct_mapping_is_the_one_through_onnx(corpus, case):
    program, exported, layers = (
        corpus / "tensorrt" / case / n for n in ("model.pt2", "model.onnx", "fp16.layers.json")
    )
    direct, through = (
        Workspace(files).mapping() for files in ([program, layers], [program, exported, layers])
    )
    assert links(direct[direct.source != "flatten"]) == links(through[through.source != "flatten"])


def test_torch_tensorrt_names(corpus):
    folder = corpus / "tensorrt"
    ws = Workspace([folder / "resnet18-trt10/model.pt2", folder / "torch-tensorrt/resnet18.layers.json"])
    convolutions = ws.mapping().query("source_op == 'conv2d'")
    assert len(convolutions) == 20
    for module, target in zip(convolutions.source_module, convolutions.target, strict=True):
        assert module.replace(".", "/") in target.replace(".", "/")


def test_two_engines_map_through_the_names_that_both_cite(corpus):
    folder = corpus / "tensorrt" / "depth-anything-v2-int8"
    ws = Workspace([folder / "int8-fp16.layers.json", folder / "int8-fp32.layers.json"])
    table = ws.mapping()
    assert_invariants(ws)
    for row in table[table.source.str.match(r"/blocks_\d+/mlp/fc2/MatMul", na=False)].itertuples():
        assert row.target.partition("_myl")[0] == row.source.partition("_myl")[0]
    assert linked_share(table, "source") > 0.8


def test_two_engines_that_share_no_name_and_fuse_residuals_differently(corpus):
    folder = corpus / "tensorrt" / "trex-tf-resnet50"
    nameless = json.loads((folder / "int8.layers.json").read_text())
    names = [each["Name"] for each in nameless["Layers"]]
    for i, each in enumerate(nameless["Layers"]):
        each["Name"] = str(i)
    found = links(Workspace([folder / "fp16.layers.json", nameless]).mapping())
    for stage, block in [(2, 1), (3, 1), (4, 6), (5, 3)]:
        for module in (f"conv{stage}_block{block}_{n}_conv/Conv2D" for n in (1, 2, 3)):
            assert any(module in source and module in names[int(target)] for source, target in found)


def test_query_key_and_value_keep_apart_before_a_fused_attention(cases, tmp_path):
    folder, blind = cases / "tensorrt-rtx" / "bert-fp16", tmp_path / "build.log"
    blind.write_text(re.sub(r"Metadata: [^\n]*", "Metadata: ", (folder / "build.log").read_text()))
    recorded, found = (
        Workspace([folder / "model.onnx", log]).mapping() for log in (folder / "build.log", blind)
    )
    biases = [
        table[table.target.str.contains("AddReshTran", na=False) & (table.source_op == "Add")]
        for table in (recorded, found)
    ]
    assert len(biases[0]) == 6
    assert "recorded" not in set(found.confidence.dropna())
    assert links(biases[1]) == links(biases[0])


def test_the_wrong_file_warns(corpus):
    folder = corpus / "tensorrt" / "depth-anything-v2-dynamo"
    with pytest.warns(StagemapWarning, match="Only 218 of 266"):
        table = Workspace([folder / "before-onnxsim.model.onnx", folder / "report.json"]).mapping()
    assert "recorded" not in set(table.confidence.dropna())


def test_the_main_job(corpus):
    folder = corpus / "tensorrt" / "resnet18-trt10"
    ws = Workspace([folder / n for n in ("model.pt2", "model.onnx", "fp16.layers.json", "fp16.profile.json")])
    assert ws.trace("tensorrt", "/conv1/Conv + /relu/Relu").groupby("stage").node.agg(list).to_dict() == {
        "pytorch": ["conv2d", "batch_norm", "relu_"],
        "onnx": ["/conv1/Conv", "/relu/Relu"],
        "tensorrt": ["/conv1/Conv + /relu/Relu"],
    }
    timed = ws.mapping("pytorch", "tensorrt").merge(ws["tensorrt"].profile, left_on="target", right_on="node")
    by_module = (timed.time_ms * timed.share).groupby(timed.source_module).sum()
    assert by_module.sum() == pytest.approx(0.3635, abs=5e-5)
    assert ws.timings(by="module").time_ms.sum() == pytest.approx(by_module.sum())
