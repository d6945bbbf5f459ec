"""What Python works out for the front end."""

import json
import math

import max_texts
import pytest
from small_models import model, node
from synthetic_layers import engine, fused_blocks, layer, two_blocks
from typescript import Types

import stagemap
from stagemap.view.page import to_json
from stagemap.view.payload import build_payload
from stagemap.view.state import checked_state
from stagemap.view.titles import title_of

pytestmark = pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")


def payload_of(workspace):
    return json.loads(to_json(build_payload(workspace._document)))


def titles(stage):
    return [stage["operations"][i][3] for i in stage["nodes"]["operation"]]


def test_payloads_have_the_front_ends_types(tmp_path):
    precisions = stagemap.example("precisions")
    precisions.annotate("onnx", dict.fromkeys(precisions["onnx"].nodes.node[:2], math.nan), name="error")
    (tmp_path / "model.maxviz").write_text(json.dumps(max_texts.maxviz()))
    others = (
        [tmp_path / "model.maxviz"],
        [two_blocks(), engine(tmp_path, fused_blocks())],
        [{"a": 1.0, "b": 2.0}],
    )
    types = Types()
    for workspace in (precisions, stagemap.example(), *map(stagemap.Workspace, others)):
        assert types.fault(payload_of(workspace), "Payload") is None
    state = {"hidden": ["qdq"], "open": [], "tab": "Charts", "level": False, "peaks": {"int8": [2.5, 0]}}
    checked = checked_state(state | {"selection": [["onnx", 0]]}, precisions._document)
    assert state.items() <= checked.items() and types.fault(checked, "ViewState") is None


@pytest.mark.parametrize(
    ("damage", "place"),
    [
        (lambda payload: payload.pop("listing"), "differs in ['listing']"),
        (lambda payload: payload["stages"][0].update(extra=1), "stages.0 differs in ['extra']"),
        (lambda payload: payload["stages"][0]["nodes"]["module"].append("1"), "nodes.module"),
        (lambda payload: payload["stages"][0]["operations"][0].pop(), "operations.0"),
        (lambda payload: payload["stages"][0]["tensors"]["role"].append("other"), "tensors.role"),
    ],
)
def test_the_check_of_the_types_notices_a_difference(damage, place):
    payload = payload_of(stagemap.Workspace([two_blocks()]))
    damage(payload)
    assert place in Types().fault(payload, "Payload")


@pytest.mark.parametrize(
    ("operators", "title"),
    [
        ("Conv Add Relu", "Conv + Add + Relu"),
        ("Gather Gather Mul MatMul", "MatMul + 2\N{MULTIPLICATION SIGN}Gather + Mul"),
        ("Mean Gather Softmax MatMul", "MatMul + Mean + 2 more"),
        ("Add Sqrt Div Mul Mul Mul Add Slice Transpose Reshape Add", "Normalize + Add + 3 more"),
        ("Add Cast Mean Sub Mul Mean Add Sqrt Div Mul Cast Mul Add Reshape", "Add + LayerNorm + Reshape"),
    ],
)
def test_a_title_leads_with_the_work_that_matters(operators, title):
    assert title_of(tuple(operators.split())) == title


def test_an_engine_alone_is_titled_by_the_nodes_that_it_cites(tmp_path):
    def kernel(name, source, target, *cited):
        metadata = "".join(f"[ONNX Layer: /block/{own}]" for own in cited)
        return layer(name, "kgen", [source], [target]) | {"Metadata": metadata}

    gelu = (f"act/{op}" for op in ("Mul_1", "Mul", "Add", "Div", "Erf"))
    rope = (f"rope_1/{op}" for op in ("Gather", "Slice", "Neg", "Concat", "Mul", "Mul_1", "Add"))
    layers = [
        kernel("__myl_Fc_myl0_1", "x", "a", "fc1/MatMul", *gelu, "fc1/Add"),
        kernel("__myl_GathReshAddSqrtDivMulSlicNegEtc_myl0_2", "a", "y", "norm/LayerNormalization", *rope),
    ]
    (stage,) = payload_of(stagemap.Workspace([engine(tmp_path, layers)]))["stages"]
    assert titles(stage) == ["MatMul + Gelu", "LayerNorm + rope"]
    assert stage["nodes"]["cites"]["0"][1] == ["/block/act/Mul_1", "block.act"]


def test_constants_and_shape_arithmetic_are_told_apart_unless_they_take_time():
    nodes = [
        node("Constant", "", "two", "constant", value_float=2.0),
        node("Mul", "x two", "doubled", "mul"),
        node("Shape", "x", "size", "shape"),
        node("Reshape", "doubled size", "y", "reshape"),
    ]
    source = model(nodes, {"x": ["n", 4]}, "y")
    slow_shape = stagemap.load(source, profile={"constant": 0.001, "mul": 1, "shape": 1, "reshape": 1})
    found = [payload_of(stagemap.Workspace([own]))["stages"][0] for own in (source, slow_shape)]
    assert [stage["nodes"]["dependence"] for stage in found] == [[0, 2, 1, 2], [0, 2, 2, 2]]


def test_the_payload_grows_with_the_stages_and_not_with_their_pairs():
    stage = stagemap.load(two_blocks(), profile={own.name: 0.1 for own in two_blocks().graph.node})
    few, many = (len(to_json(payload_of(stagemap.Workspace([stage] * count)))) for count in (3, 30))
    assert many < 13 * few


def test_the_lines_of_the_listing_have_the_times_of_the_tables():
    workspace = stagemap.example("precisions")
    payload = payload_of(workspace)
    table = workspace.compare_all(by="location").set_index("location").drop("(unattributed)", errors="ignore")
    lines = {
        f"{file['file']}:{line['number']}": line for file in payload["listing"] for line in file["lines"]
    }
    assert len(table) > 2
    for location, times in table.iterrows():
        assert lines[location]["ownMs"] == pytest.approx(times.tolist())
