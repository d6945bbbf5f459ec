"""What ONNX Runtime makes of a model: folded, quantised and fused nodes, and a profile alone."""

import numpy as np
import onnx
import pytest
from sketches import Mapped, model

from stagemap import Workspace

pytestmark = pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")

CONVS = """
    a = Conv(x, w1, b1, name="/a/conv/Conv"); a2 = Relu(a, name="/a/act/Relu")
    b = Conv(a2, w2, b2, name="/b/conv/Conv"); r = Relu(b, name="/b/act/Relu")
    y = Conv(r, w3, b3, name="/c/conv/Conv")
"""
LINEARS = """
    up = MatMul(x, w1, name="/up/MatMul"); shifted = Add(up, b1, name="/up/Add")
    act = Tanh(shifted, name="/act/Tanh"); down = MatMul(act, w2, name="/down/MatMul")
"""


def run(proto, folder, feeds):
    """The profile and the optimised model."""
    runtime = pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = runtime.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])
    for _ in range(3):
        session.run(None, feeds)
    return session.end_profiling(), options.optimized_model_filepath


def quantised(*arguments):
    pytest.importorskip("onnxruntime")
    from quantising import quantise

    return quantise(*arguments)


@pytest.mark.parametrize("form", ["float", "qdq"])
def test_a_profile_maps_without_the_optimised_model(tmp_path, form):
    source, feeds = model(CONVS), {"x": np.ones((1, 8, 6, 6), "float32")}
    source = source if form == "float" else quantised(source, "qdq", [feeds])
    ws = Workspace([source, run(source, tmp_path, feeds)[0]])
    table = ws.mapping()
    convs = table[table.source_op == "Conv"].set_index("target")
    in_order = [name for name, op in ws[1].nodes[["node", "op"]].to_numpy() if op.endswith("Conv")]
    assert convs.source_module[in_order].tolist() == ["a.conv", "b.conv", "c.conv"]
    assert "unknown" not in set(table.kind)
    assert ws.timings().time_ms.sum() == pytest.approx(ws[1].profile.time_ms.sum())


def time_by_module(folder, *files):
    return Workspace([folder / name for name in files]).timings(depth=12).set_index("module").time_ms


@pytest.mark.parametrize(("files", "least"), [(["dynamo.onnx", "ort.onnx"], 0.97), (["dynamo.onnx"], 0.9)])
def test_time_stays_on_a_folded_convolutions_module_without_the_program(cases, files, least):
    folder = cases / "export/resnet18"
    best = time_by_module(folder, "model.pt2", "dynamo.onnx", "ort.onnx", "ort_profile.json")
    found = time_by_module(folder, *files, "ort_profile.json")
    assert np.minimum(best, found.reindex(best.index, fill_value=0)).sum() >= least * best.sum()
    assert found[found.index.str.endswith("convolution")].sum() > 0.9 * found.sum()


def test_a_folded_convolution_never_has_its_batch_norms_line(cases):
    folder = cases / "export/resnet18"
    alone = Workspace([folder / "dynamo.onnx"])[0].nodes.set_index("node")
    table = Workspace([folder / "model.pt2", folder / "dynamo.onnx"]).mapping()
    convs = table[table.source_op == "conv2d"].set_index("target")
    assert len(convs) == 20
    assert alone.module[convs.index].to_dict() == convs.source_module.to_dict()
    norms = set(table.source_location[table.source_op == "batch_norm"]) - set(convs.source_location)
    assert norms
    assert norms.isdisjoint(alone.location[convs.index].dropna())


@pytest.mark.parametrize("optimised", [False, True])
@pytest.mark.parametrize("form", ["dynamic", "weights"])
def test_dynamic_and_weight_only_quantisation(tmp_path, form, optimised):
    source = model(LINEARS, x=(4, 32), w1=(32, 64), b1=(64,), w2=(64, 32))
    stages = [source, quantised(source, form)]
    if optimised:
        stages.append(run(stages[1], tmp_path, {"x": np.ones((4, 32), "float32")})[1])
    table = Workspace(stages).mapping()
    products = table[table.target_op.str.contains("MatMul", na=False)]
    assert products.drop_duplicates("target").source_module.tolist() == ["up", "down"]
    assert "MatMul" not in set(products.target_op)
    assert set(table.target_op[table.source_module == "act"]) == {"Tanh"}
    assert "unknown" not in set(table.kind)


def test_dynamic_quantisation_of_a_transformer_leaves_nothing_unknown(cases):
    source = onnx.load(cases / "export/bert/legacy.onnx")
    table = Workspace([source, quantised(source, "dynamic")]).mapping()
    products = table[table.target_op == "MatMulInteger"]
    assert len(products) >= 12
    assert all(t.startswith(s) for s, t in zip(products.source, products.target, strict=True))
    assert "unknown" not in set(table.kind)


def attention(block, before):
    """Attention as an exporter spells it, with two heads."""
    lines = []
    for part, order in (("query", [0, 2, 1, 3]), ("key", [0, 2, 3, 1]), ("value", [0, 2, 1, 3])):
        name, scope = f"{part}{block}", f"/block{block}/attention/{part}"
        lines += [
            f"{name} = MatMul({before}, w_{name}, name='{scope}/MatMul')",
            f"{name}_biased = Add({name}, b_{name}, name='{scope}/Add')",
            f"{name}_heads = Reshape({name}_biased, [1, 5, 2, 4])",
            f"{name}_turned = Transpose({name}_heads, perm={order})",
        ]
    scope = f"/block{block}/attention"
    return [
        *lines,
        f"scores{block} = MatMul(query{block}_turned, key{block}_turned, name='{scope}/MatMul')",
        f"scaled{block} = Div(scores{block}, 2.0, name='{scope}/Div')",
        f"shares{block} = Softmax(scaled{block}, name='{scope}/Softmax')",
        f"mixed{block} = MatMul(shares{block}, value{block}_turned, name='{scope}/MatMul_1')",
        f"back{block} = Transpose(mixed{block}, perm=[0, 2, 1, 3])",
        f"joined{block} = Reshape(back{block}, [1, 5, 8])",
    ]


def test_a_fused_attention_belongs_to_query_key_value_and_the_attention_itself():
    source, target, packed = [], [], {}
    for block, before in enumerate(["x", "out0"]):
        out = f"out{block} = MatMul(joined{block}, w_out{block}, name='/block{block}/out/MatMul')"
        source += [*attention(block, before), out]
        fused = f"Attention({before}, qkv{block}, bias{block}, domain='com.microsoft', num_heads=2"
        target += [f"joined{block} = {fused}, name='Attention_{block}')", out]
    source = model("\n".join(source), x=(1, 5, 8))
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in source.graph.initializer}
    for block in range(2):
        for name, kind in (("qkv", "w"), ("bias", "b")):
            parts = [weights[f"{kind}_{part}{block}"] for part in ("query", "key", "value")]
            packed[f"{name}{block}"] = np.concatenate(parts, axis=-1)
    m = Mapped(source, model("\n".join(target), x=(1, 5, 8), **packed))
    for block in range(2):
        assert m.groups[f"joined{block}"].split() == [line.split()[0] for line in attention(block, "x")]
        shares = m.table[m.table.target == f"joined{block}"].groupby("source_module").share.sum()
        query, key, value = (shares[f"block{block}.attention.{part}"] for part in ("query", "key", "value"))
        assert query == pytest.approx(key) == pytest.approx(value)
        assert min(query, shares[f"block{block}.attention"]) > 0.1


def test_the_parent_of_a_file_from_the_transformer_optimiser_is_the_export(cases):
    pytest.importorskip("torch")  # which the optimiser imports
    optimizer = pytest.importorskip("onnxruntime.transformers.optimizer")
    folder = cases / "export/bert"
    fused = optimizer.optimize_model(str(folder / "legacy.onnx"), "bert", opt_level=0).model
    ws = Workspace({"program": folder / "model.pt2", "fused": fused, "export": folder / "legacy.onnx"})
    assert ws.parents == {"program": None, "export": "program", "fused": "export"}
    assert "SkipLayerNormalization" in set(ws["fused"].nodes.op)


@pytest.mark.parametrize("optimised", [["ort.onnx"], []])
def test_a_batch_norm_that_runs_as_a_convolution_keeps_its_module(cases, optimised):
    folder = cases / "wide" / "densenet"
    ws = Workspace([folder / name for name in ("dynamo.onnx", *optimised, "ort_profile.json")])
    links = ws.mapping()
    held = links[links.target.str.contains("_bn_nchwc", na=False)]
    assert set(held.source_op) == {"BatchNormalization", "Relu"}
    assert "(unattributed)" not in set(ws.timings().module)


def test_a_profile_of_convolutions_named_after_tensors_is_not_doubted(cases, recwarn):
    folder = cases / "export" / "resnet18"
    Workspace([folder / "dynamo.onnx", folder / "ort_profile.json"])
    assert [str(each.message) for each in recwarn if "another file" in str(each.message)] == []


@pytest.mark.parametrize("architecture", ["opt", "albert"])
def test_scopes_that_skip_a_module_or_number_its_calls_are_set_right_by_weights(cases, architecture):
    folder = cases / "wide" / architecture
    alone = Workspace([folder / "legacy.onnx"])["onnx"].nodes.query("op == 'MatMul'")
    true = Workspace([folder / "model.pt2"])["pytorch"].nodes
    assert set(alone.module) <= set(true.module)
