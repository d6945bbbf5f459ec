"""Synthetic TensorRT builds, as a user would ask about them: times, parts, order and parents."""

import json
from itertools import permutations

import pytest
import small_models
from engine_texts import profile_rows
from sketches import Mapped, engine, layer_names, model, program

import stagemap
from stagemap import StagemapWarning, Workspace

pytestmark = pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")

MLP = """
    stem = Conv(x, w, name="/stem/Conv")
    up = MatMul(stem, w1, name="/mlp/up/MatMul"); act = Erf(up, name="/mlp/Erf")
    down = MatMul(act, w2, name="/mlp/down/MatMul")
    head = Conv(down, v, name="/head/Conv")
"""
STEM, HEAD = (f"name='/{name}/Conv', cites='/{name}/Conv'" for name in ("stem", "head"))
REGION = f"""
    A = Convolution(x, {STEM})
    B = Myelin(A, name="{{ForeignNode[w1.../mlp/down/MatMul]}}")
    C = Convolution(B, {HEAD})
"""
KERNELS = f"""
    A = Convolution(x, {STEM})
    B1 = gemm(A, cites="/mlp/up/MatMul"); B2 = __myl_Erf(B1, cites="/mlp/Erf")
    B3 = gemm(B2, cites="/mlp/down/MatMul")
    C = Convolution(B3, {HEAD})
"""


def mlp():
    return model(MLP, w1=(6, 6), w2=(6, 6))


def timed(layers, *times):
    return layers, profile_rows(dict(zip((each["Name"] for each in layers["Layers"]), times, strict=True)))


def by_module(ws, depth=1):
    return ws.timings(depth=depth).set_index("module").time_ms.to_dict()


def blocks(count):
    """A model whose blocks only the order of its kernels tells apart, and their times."""
    lines, times = [], {}
    for n in range(count):
        lines += [
            f"p{n} = MatMul({f't{n - 1}' if n else 'x'}, w{n}, name='/block{n}/MatMul')",
            f"t{n} = Tanh(p{n}, name='/block{n}/Tanh')",
        ]
        times |= {f"/block{n}/MatMul_myl0_{2 * n}": 1.0 + n, f"__myl_Tanh_myl0_{2 * n + 1}": 0.5 - 0.1 * n}
    return model("\n".join(lines)), times


BY_BLOCK = {f"block{n}": 1.5 + 0.9 * n for n in range(5)}


@pytest.mark.parametrize("with_names", [False, True])
def test_a_profile_with_or_without_layer_names_places_generated_kernels(with_names):
    source, times = blocks(5)
    ws = Workspace([source, *[layer_names(*times)] * with_names, profile_rows(times)])
    assert by_module(ws) == pytest.approx(BY_BLOCK)
    assert ws.timings().uncertain_ms.sum() == 0


def test_rows_sorted_by_time_are_not_read_as_the_order_of_execution():
    """A kernel's time goes to its own block, or is left unattributed."""
    source, times = blocks(5)
    with pytest.warns(StagemapWarning, match="sorted by time"):
        ws = Workspace([source, profile_rows(dict(sorted(times.items(), key=lambda row: -row[1])))])
    links = ws.mapping().dropna(subset=["source", "target"])
    truth = {name: f"block{position // 2}" for position, name in enumerate(times)}
    assert links.source_module.tolist() == [truth[name] for name in links.target]
    assert len(links[links.source_op == "MatMul"]) == 5
    assert ws.timings().time_ms.sum() == pytest.approx(sum(times.values()))


@pytest.mark.parametrize("with_model", [False, True])
def test_a_region_is_compared_with_all_of_a_newer_builds_kernels(with_model):
    builds = {"old": timed(engine(REGION), 1, 2, 1), "new": timed(engine(KERNELS), 1, 1, 3, 1, 1)}
    table = Workspace({"onnx": mlp(), **builds} if with_model else builds).compare("old", "new")
    assert sorted(zip(table.time_ms_a, table.time_ms_b, strict=True)) == [(1, 1), (1, 1), (2, 5)]


def test_the_engines_of_one_program_add_up_and_the_rest_is_a_fallback():
    source = """
        conv2d = conv2d(x, module="a"); relu = relu(conv2d, module="a")
        sort = sort(relu, module="between")
        conv2d_1 = conv2d(sort, module="b"); relu_1 = relu(conv2d_1, module="b")
    """
    stages = {"program": program(source)}
    for module, suffix, ms in (("a", "", 1.0), ("b", "_1", 3.0)):
        name = f"[CONVOLUTION]-[aten_ops.convolution.default]-[/{module}/convolution{suffix}]"
        name += f" + [RELU]-[aten_ops.relu.default]-[/{module}/relu{suffix}]"
        stages[module] = timed(engine(f"Y = CaskConvolution(x, name='{name}')", x=(2, 4)), ms)
    ws = Workspace(stages)
    assert by_module(ws) == pytest.approx({"a": 1, "b": 3})
    rest = ws.mapping("program", "a").query("target.isna()").set_index("source").evidence
    assert rest.to_dict() == {"sort": "fallback", "conv2d_1": "other engine", "relu_1": "other engine"}


def with_function():
    body = [small_models.node("Tanh", "a", "t", "act"), small_models.node("MatMul", "t t", "b", "mm")]
    calls = [
        small_models.node("Block", *ends, domain="local")
        for ends in (("x", "h", "first"), ("h", "y", "second"))
    ]
    return small_models.model(calls, {"x": [8, 8]}, "y", functions=[small_models.function("Block", body)])


@pytest.mark.parametrize(
    ("call", "confidence"),
    [
        ("{} (Block)", "recorded"),
        ("Local Function: Block", "matched"),
    ],
)
def test_citations_of_nodes_inside_a_function(call, confidence):
    layers = engine("A = __myl_Tanh(x); B = gemm(A, A); C = __myl_Tanh(B); D = gemm(C, C)", x=(8, 8))
    cited = [(node, caller) for caller in ("first", "second") for node in ("act", "mm")]
    for layer, (node, caller) in zip(layers["Layers"], cited, strict=True):
        layer["Metadata"] = f"[ONNX Layer: {node} | {call.format(caller)}]"
    m = Mapped(with_function(), layers)
    links = m.ws.mapping().dropna(subset=["target"])
    assert links.source.tolist() == [f"{caller}/{node}" for node, caller in cited]
    assert links.target.tolist() == [layer["Name"] for layer in layers["Layers"]]
    assert set(links.confidence) == {confidence}
    assert not m.warnings


def test_the_module_of_joined_names_is_the_convolutions():
    name = "net/relu/Relu;net/norm/FusedBatchNormV3;net/conv_3/BiasAdd;net/conv_3/Conv2D"
    assert stagemap.load(model(f"y = Conv(x, w, name='{name}')")).nodes.module.tolist() == ["net.conv_3"]


def test_the_mapping_runs_forwards_though_the_engine_is_listed_first():
    table = Workspace([engine(REGION), mlp()]).mapping()
    assert table.equals(Workspace([mlp(), engine(REGION)]).mapping())
    assert set(table.kind[table.source_module.str.startswith("mlp")]) == {"fused"}


@pytest.mark.parametrize(
    ("raw", "tidied"), [("legacy.onnx", "slim.onnx"), ("dynamo_raw.onnx", "dynamo.onnx")]
)
def test_parents_do_not_depend_on_the_order_of_files(cases, raw, tidied):
    stages = {name: stagemap.load(cases / "export/bert" / name) for name in ("model.pt2", raw, tidied)}
    for order in (["model.pt2", raw, tidied], [tidied, raw, "model.pt2"]):
        ws = Workspace({name: stages[name] for name in order})
        assert ws.parents == {"model.pt2": None, raw: "model.pt2", tidied: raw}


def test_builds_without_their_model_hang_off_the_most_precise_one():
    builds = {}
    for name, spelling in (("fp32", "Float"), ("fp16", "Half"), ("int8", "Int8")):
        layers = engine(f"A = Convolution(x, {STEM}); B = Convolution(A, {HEAD})")
        builds[name] = stagemap.load(json.loads(json.dumps(layers).replace("Half", spelling)))
    for order in permutations(builds):
        parents = Workspace({name: builds[name] for name in order}).parents
        assert parents == {"fp32": None, "fp16": "fp32", "int8": "fp32"}


@pytest.mark.parametrize("detail", ["cites", "name"])
@pytest.mark.parametrize("quantizer", ["x_QuantizeLinear", "n7"])
def test_a_calibrated_engine_is_under_the_float_model_and_an_explicit_one_under_the_quantised(
    detail, quantizer
):
    convs = "c1 = Conv({}, w); c2 = Conv(c1, v); c3 = Conv(c2, u); c4 = Conv(c3, t)"
    layers = f"""
        Q = Reformat(x, {{}})
        C1 = Convolution(Q, {detail}="c1"); C2 = Convolution(C1, {detail}="c2")
        C3 = Convolution(C2, {detail}="c3"); C4 = Convolution(C3, {detail}="c4")
    """
    reformat = 'name="Reformatting CopyNode for Input Tensor 0 to c1"'
    sources = {
        "float": model(convs.format("x")),
        "qdq": model(
            f'q = QuantizeLinear(x, name="{quantizer}"); d = DequantizeLinear(q); {convs.format("d")}'
        ),
        "calibrated": engine(layers.format(reformat), int8="Q C1 C2 C3"),
        "explicit": engine(layers.format(f'{detail}="{quantizer}"'), int8="Q"),
    }
    stages = {name: stagemap.load(source) for name, source in sources.items()}
    for order in permutations(stages):
        parents = Workspace({name: stages[name] for name in order}).parents
        assert (parents["calibrated"], parents["explicit"]) == ("float", "qdq")
