"""PyTorch to ONNX and to PyTorch, also where the two files come from slightly different models."""

import warnings

import onnx
import pytest
from links import assert_invariants, linked_share, links, sources_of
from synthetic_layers import model, node, onnx_conv

import stagemap
from stagemap import StagemapWarning, Workspace

pytestmark = pytest.mark.filterwarnings("error::stagemap.StagemapWarning")


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def network(torch, seed=0, blocks=2, classes=10):
    nn = torch.nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.up, self.down = nn.LayerNorm(16), nn.Linear(16, 32), nn.Linear(32, 16)

        def forward(self, x):
            return x + self.down(nn.functional.gelu(self.up(self.norm(x))))

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Linear(8, 16)
            self.blocks = nn.Sequential(*(Block() for _ in range(blocks)))
            self.head = nn.Linear(16, classes)

        def forward(self, x):
            return self.head(self.blocks(self.stem(x)).mean(1))

    torch.manual_seed(seed)
    return Network().eval()


def program(torch, module, batch=2):
    return torch.export.export(module, (torch.zeros(batch, 5, 8),))


def exported(torch, module, path, batch=2):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module, (torch.zeros(batch, 5, 8),), path, dynamo=False)
    return path


def modules_of_products(ws):
    table = ws.mapping().dropna(subset=["source"])
    products = table[table.target_op.isin(["MatMul", "Gemm", "addmm"])]
    assert set(products.source_op) == {"linear"}
    return dict(zip(products.target, products.source_module, strict=True))


def test_another_batch_size_under_a_wrapper(torch, tmp_path):
    plain = network(torch)
    wrapped = torch.nn.Sequential()
    wrapped.add_module("inner", plain)
    ws = Workspace([program(torch, plain), exported(torch, wrapped, tmp_path / "m.onnx", batch=7)])
    found = modules_of_products(ws)
    assert len(found) == 6
    assert found["/inner/blocks/blocks.1/up/MatMul"] == "blocks.1.up"
    assert "unknown" not in set(ws.mapping().kind)


@pytest.mark.parametrize("change", [{"blocks": 3}, {"blocks": 1}, {"classes": 3}, {}])
def test_a_retrained_model_with_a_block_or_head_changed_maps_elsewhere(torch, tmp_path, change):
    other = exported(torch, network(torch, seed=1, **change), tmp_path / "m.onnx")
    found = modules_of_products(Workspace([program(torch, network(torch)), other]))
    assert found["/stem/MatMul"] == "stem"
    assert found["/blocks/blocks.0/down/MatMul"] == "blocks.0.down"
    assert found["/head/Gemm"] == "head"
    assert not any("blocks.2" in name for name in found)


def test_a_program_maps_to_its_decomposition(torch):
    before = program(torch, network(torch))
    ws = Workspace([before, before.run_decompositions()])
    found = modules_of_products(ws)
    assert list(found.values()) == [
        "stem",
        *(f"blocks.{i}.{n}" for i in (0, 1) for n in ("up", "down")),
        "head",
    ]
    assert "unknown" not in set(ws.mapping().kind)


def test_an_assignment_to_a_slice_keeps_its_own_nodes(torch):
    pytest.importorskip("onnxscript")

    class Assigns(torch.nn.Module):
        def forward(self, x):
            y = x.relu()
            y[:, :2] = x[:, 2:4].sigmoid()
            return y.tanh()

    before = program(torch, Assigns().eval())
    table = Workspace([before, torch.onnx.export(before, verbose=False)]).mapping()
    assert set(table.source_op[table.target_op == "ScatterND"]) == {"copy_"}
    assert set(table.target_op[table.source_op == "tanh"]) == {"Tanh"}


@pytest.mark.parametrize("other", ["features-decomposed.pt2", "features.onnx"])
def test_subgraphs_map(cases, other):
    folder = cases / "export" / "pt2_samples"
    ws = Workspace([folder / "features.pt2", folder / other])
    table = ws.mapping()
    assert_invariants(ws)
    assert set(table.target_op[table.source_op == "cos"].str.lower()) == {"cos"}
    assert set(table.target_op[table.source_op == "cond"]) & {"cond", "If"}


def test_other_paths_in_the_stack_traces_change_nothing(cases):
    folder = cases / "export" / "bert"
    moved = onnx.load(folder / "dynamo.onnx")
    for entry in (entry for each in moved.graph.node for entry in each.metadata_props):
        entry.value = entry.value.replace('File "', 'File "C:\\Users\\build\\')
    expected = Workspace([folder / "model.pt2", folder / "dynamo.onnx"]).mapping()
    assert Workspace([folder / "model.pt2", moved]).mapping().equals(expected)


def test_a_folded_batch_norm_is_fused_and_has_a_small_share():
    table = stagemap.example().mapping("pytorch", "onnx")
    target = table.target[table.source == "conv2d"].item()
    assert sources_of(table, target) == {"conv2d", "batch_norm"}
    assert set(table.kind[table.target == target]) == {"fused"}
    assert table.share[table.source == "conv2d"].item() > 0.5


def test_an_added_operation_is_not_taken_for_a_split():
    weights = {"w": (32, 32, 3, 3)}
    before = model([onnx_conv("a", "x", "t"), onnx_conv("b", "t", "y")], weights)
    after = model(
        [onnx_conv("a", "x", "u"), node("Tanh", "new", ["u"], "t"), onnx_conv("b", "t", "y")], weights
    )
    table = Workspace([before, after]).mapping()
    assert links(table) == {("a", "a"), ("b", "b")}
    assert table.kind[table.target == "new"].item() == "unknown"


def test_removal_has_a_reason():
    before = model([node("Relu", "relu", ["x"], "t"), node("Identity", "copy", ["t"], "y")])
    table = Workspace([before, model([node("Relu", "relu", ["x"], "y")])]).mapping().set_index("source")
    assert list(table.loc["copy", ["kind", "evidence"]]) == ["removed", "no-op"]


def test_unrelated_examples_warn_and_stay_unlinked():
    with pytest.warns(StagemapWarning, match="do not look like stages of one model"):
        table = Workspace([stagemap.example()["pytorch"], stagemap.example("precisions")["onnx"]]).mapping()
    assert set(table.kind) == {"unknown"}


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("export/gpt2/model.pt2", "export/bert/dynamo.onnx"),
        ("export/gpt2/dynamo.onnx", "export/bert/dynamo.onnx"),
        ("export/bert/legacy.onnx", "export/llama/legacy.onnx"),
        ("export/convnet/model.pt2", "export/resnet18/ort.onnx"),
        ("export/gpt2/dynamo.onnx", "tensorrt-rtx/export-bert/dynamo.build.log"),
        ("tensorrt/mobilenetv2-trt10/model.onnx", "tensorrt/resnet18-trt10/fp16.layers.json"),
        ("tensorrt/torch-tensorrt/mobilenetv2.layers.json", "tensorrt/torch-tensorrt/resnet18.layers.json"),
    ],
)
def test_unrelated_models_warn_and_stay_unlinked(real, a, b):
    files = [real(a), real(b)]
    with pytest.warns(StagemapWarning) as caught:
        table = Workspace(files).mapping()
    assert any("do not look like" in str(warning.message) for warning in caught)
    assert max(linked_share(table, "source"), linked_share(table, "target")) < 0.05
