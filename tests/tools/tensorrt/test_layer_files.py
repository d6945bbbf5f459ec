"""TensorRT's layer information as JSON."""

import gzip
import io
import json
import warnings

import pytest
from engine_texts import ENGINE, LAYERS, NAMES, TIMES, assert_same_tables, profile_rows, times, write
from synthetic_layers import conv, layer, tensor

import stagemap

pytestmark = pytest.mark.filterwarnings("error::stagemap.StagemapWarning")

TEXT = json.dumps(ENGINE, indent=2)


def load(*layers, bindings=("x", "y")):
    listed = [{key: value for key, value in each.items() if key != "ms"} for each in layers]
    return stagemap.load({"Layers": listed, "Bindings": list(bindings)})


def test_layers_tensors_and_edges():
    stage = stagemap.load(ENGINE)
    nodes = stage.nodes
    assert list(nodes.node) == NAMES
    assert list(nodes.op) == ["CaskConvolution", "Reformat", "CaskConvolution"]
    assert list(nodes.category) == ["conv", "reformat", "conv"]
    assert list(nodes.module) == ["net.a.conv", "net.b.conv", "net.b.conv"]
    assert nodes.attributes[0]["Kernel"] == [3, 3]
    assert stage.tensors.values.tolist()[:2] == [
        ["x", "input", "float16", (1, 32, 16, 16), "hwc8"],
        ["t2", "activation", "float16", (1, 32, 16, 16), "linear"],
    ]
    assert stage.edges.values.tolist() == [[NAMES[0], NAMES[1], "t2"], [NAMES[1], NAMES[2], "r"]]


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.encode("utf-16-le"),
        TEXT.encode("utf-16-be"),
        TEXT.encode("utf-32"),
        gzip.compress(TEXT.encode()),
        TEXT.replace("\\u001e", "\x1e"),
        TEXT.replace('"y"\n', '"y",\n'),
        TEXT.replace(" 16,", ' "16",').replace(" 32,", " 32.0,"),
        TEXT + "\0",
        f"```json\n{TEXT}\n```\n",
        json.dumps(TEXT),
        json.dumps(LAYERS),
        json.dumps([json.dumps(each) for each in LAYERS]),
        "\n".join(map(json.dumps, LAYERS)),
        json.dumps({"model": "m", "engine": {"info": ENGINE}}),
        "\n".join(map(json.dumps, [*LAYERS, {"Bindings": ["x", "y"]}])),
        json.dumps({"inspector": TEXT}),
        f"Loading the engine\n{TEXT}\nDone\n",
    ],
    ids=range(19),
)
def test_every_way_of_saving_the_layers_gives_the_same_stage(tmp_path, content):
    assert_same_tables(stagemap.load(write(tmp_path, content, "misnamed.onnx")), stagemap.load(ENGINE))


@pytest.mark.parametrize("source", [TEXT, TEXT.encode(), LAYERS, io.StringIO(TEXT)], ids=range(4))
def test_content_can_be_passed_directly(source):
    assert_same_tables(stagemap.load(source), stagemap.load(ENGINE))


def test_a_bare_list_of_layers_is_one_stage_of_a_workspace():
    (stage,) = stagemap.Workspace(LAYERS).stages
    assert list(stage.nodes.node) == NAMES


def test_a_stage_does_not_follow_later_changes_to_its_source():
    document = json.loads(TEXT)
    stage = stagemap.load(document)
    document["Layers"][0]["Kernel"].append(9)
    assert stage.nodes.attributes[0]["Kernel"] == [3, 3]


def test_a_wrapper_brings_its_timings():
    rows = [{"name": name, "ms": ms, "share": 0.1} for name, ms in sorted(TIMES.items())]
    assert times(stagemap.load({"iterations": 30, "layers": rows, "engine_layers": LAYERS})) == TIMES


def test_names_only_still_maps_and_times_and_names_the_missing_flag():
    ws = stagemap.Workspace([{"Layers": NAMES, "Bindings": ["x", "y"]}, profile_rows()])
    assert "--profilingVerbosity=detailed" in ws.findings().set_index("rule").message["missing_detail"]
    assert list(ws[0].nodes.category) == ["conv", "reformat", "conv"]
    assert ws[0].nodes.precision.isna().all()
    table = ws.timings().set_index("module")
    assert table.time_ms.to_dict() == pytest.approx({"net.a.conv": 0.2, "net.b.conv": 0.35})


@pytest.mark.parametrize(
    ("spelling", "dtype", "layout"),
    [
        ("BFloat16", "bfloat16", None),
        ("UInt8", "uint8", None),
        ("FP8", "float8_e4m3fn", None),
        ("FP4", "float4_e2m1fn", None),
        ("Row major linear BF16 format (kLINEAR)", "bfloat16", "linear"),
        ("Row major INT8 format", "int8", "linear"),
        ("Row major linear BOOL", "bool", "linear"),
        ("Channel major FP32 format", "float32", "hwc"),
        ("Channel major FP16 format where channel % 16 == 0", "float16", "hwc16"),
        ("Thirty-two wide channel vectorized row major Int8 format", "int8", "chw32"),
        ("Two wide channel vectorized row major FP16 format", "float16", "chw2"),
        ("Unknown format", None, None),
    ],
)
def test_type_and_layout_spellings(spelling, dtype, layout):
    table = load(layer("a", "kgen", [tensor("x", spelling)], ["y"])).tensors.fillna(
        {"dtype": "", "layout": ""}
    )
    assert (table.dtype[0], table.layout[0]) == (dtype or "", layout or "")


def test_a_dynamic_shape_hides_the_type_so_the_weights_give_the_precision():
    x, y = (tensor(name, "N/A due to dynamic shapes", (-1, 32, 16, 16)) for name in "xy")
    stage = load(conv("a", x, y))
    assert stage.nodes.precision[0] == "float16"
    assert stage.tensors["shape"][0] == (None, 32, 16, 16)


def test_version_11_has_constants_and_io_tensors():
    def entry(name, dtype):
        return {
            "Name": name,
            "Dimensions": [1, 8],
            "Datatype": dtype,
            "Format": "(NHWC) Channel major format",
        }

    kernel = {
        "Name": "/fc/MatMul_myl0_1",
        "LayerType": "gemm",
        "Inputs": [entry("x", "FP8")],
        "Constants": [entry("w_myl0", "FP8")],
        "Outputs": [entry("y", "BFloat16")],
    }
    ends = [
        {"Name": name, "IOMode": mode, "DataType": dtype, "Dimensions": [-1, 8]}
        for name, mode, dtype in (
            ("x", "Input", "FP8"),
            ("y", "Output", "BFloat16"),
            ("spare", "Input", "Int64"),
        )
    ]
    setup = {"Name": "__mye1_myl0_0", "LayerType": "custom_layer", "Outputs": []}
    stage = stagemap.load({"Layers": [setup, kernel], "I/O Tensors": ends})
    assert list(stage.nodes.category) == ["bookkeeping", "matmul"]
    assert stage.nodes.precision[1] == "float8_e4m3fn"
    assert list(stage.tensors.role) == ["input", "weight", "output", "input"]
    assert stage.tensors["shape"][0] == (None, 8)


def test_repeated_names_are_numbered_without_taking_a_real_one():
    stage = load(*(layer(name, "kgen", [], []) for name in ("a", "a", "a#2", "a")))
    assert list(stage.nodes.node) == ["a", "a#3", "a#2", "a#4"]


def test_the_writers_of_an_elided_concat_all_feed_its_reader():
    half = tensor("cat", shape=(1, 16, 16, 16))
    stage = load(conv("a", "x", half), conv("b", "x", half), conv("c", "cat", "y"))
    assert stage.edges.values.tolist() == [["a", "c", "cat"], ["b", "c", "cat"]]
    assert stage.tensors.set_index("tensor")["shape"]["cat"] == (1, 32, 16, 16)


def test_regions_that_reuse_a_generated_name_are_not_joined_by_it():
    stage = load(
        layer("a_myl0_0", "gemm", ["x"], ["__myln_k_arg__bb1_1"]),
        layer("b_myl0_1", "gemm", ["__myln_k_arg__bb1_1"], ["t"]),
        layer("c_myl1_0", "gemm", ["t"], ["__myln_k_arg__bb1_1"]),
        layer("d_myl1_1", "gemm", ["__myln_k_arg__bb1_1"], ["y"]),
    )
    assert [a[0] + b[0] for a, b, _ in stage.edges.values] == ["ab", "bc", "cd"]


def test_a_loop_a_branch_and_bookkeeping_layers_load_and_keep_their_time():
    layers = [
        layer("[trainStation1]", "TrainStation", [], []),
        layer("/loop/Add_myl1_0", "kgen", ["x", "state"], ["state"]),
        layer("/loop/Mul_myl1_1", "kgen", ["state"], ["t"]),
        layer("/loop/Sub_myl1_2", "kgen", ["t"], ["state"]),
        layer("__mye5_myl1_3", "cjmp", ["t"], []),
        layer("entry^bb^wait^1_myl1_4", "wait", [], []),
        layer("/then/Relu_myl1_5", "kgen", ["state"], ["y"]),
        layer("/else/Neg_myl1_6", "kgen", ["state"], ["y"]),
    ]
    ws = stagemap.Workspace([load(*layers), profile_rows({each["Name"]: 1.0 for each in layers})])
    assert (ws[0].nodes.category == "bookkeeping").sum() == 3
    assert ws.timings().set_index("module").time_ms.to_dict() == {"loop": 5.0, "then": 2.0, "else": 1.0}


def test_time_on_a_dla_transfer_goes_to_the_region():
    region = "{ForeignNode[/net/a/Conv.../net/b/Relu]}"
    timed = {"x to nvm": 1.0, region: 0.5, "y from nvm": 8.0, "x copy finish": 0.5}
    ws = stagemap.Workspace([list(timed), profile_rows(timed)])
    assert ws.summary().remarks[0].startswith("'y from nvm' waits for the DLA")
    table = ws.timings()
    assert table[["module", "time_ms", "overhead_ms"]].values.tolist() == [["net", 10.0, 1.5]]


def test_metadata_of_any_length_and_nan_are_kept():
    cites = [f"/block{i}/Add" for i in range(2000)]
    text = json.dumps([layer("__myl_AddAddEtc_myl0_0", "kgen", ["x"], ["y"], cites, Alpha=123)])
    attributes = stagemap.load(text.replace('"Alpha": 123', '"Alpha": -nan(ind)')).nodes.attributes[0]
    assert attributes["Metadata"].count("[ONNX Layer: ") == 2000
    assert attributes["Alpha"] == "-nan(ind)"


def test_several_engines_in_a_report_are_several_stages_with_their_own_times():
    report = {"encoder": ENGINE | {"times": profile_rows()}, "head": {"Layers": LAYERS[:1]}}
    summary = stagemap.Workspace({"x": json.dumps(report)}).summary()
    assert summary[["stage", "nodes"]].values.tolist() == [["x", 3], ["x_2", 1]]
    assert summary.time_ms.fillna(0).tolist() == pytest.approx([0.55, 0])
    with pytest.raises(stagemap.StagemapError, match="holds 2 graphs or profiles"):
        stagemap.load(report)


def test_every_real_layer_file_keeps_all_layers_and_all_time(corpus):
    warnings.filterwarnings("ignore", ".*names only")
    paths = [*corpus.glob("tensorrt/*/*layers.json"), *corpus.glob("tensorrt/*/report.json")]
    assert len(paths) >= 26
    for path in paths:
        document = json.loads(path.read_text())
        listed = document.get("Layers") or document["engine_layers"]
        profile = path.with_name(path.name.replace("layers", "profile"))
        if "layers" in document:
            stage, expected = stagemap.load(path), {row["name"]: row["ms"] for row in document["layers"]}
        elif profile.exists():
            rows = json.loads(profile.read_text())[1:]
            stage, expected = stagemap.load((path, profile)), {row["name"]: row["averageMs"] for row in rows}
        else:
            stage, expected = stagemap.load(path), {}
        assert list(stage.nodes.node) == [each if isinstance(each, str) else each["Name"] for each in listed]
        assert times(stage) == expected
        activations = stage.tensors.query("role == 'activation'").tensor
        assert set(activations) <= {name for outputs in stage.nodes.outputs for name in outputs}, path
