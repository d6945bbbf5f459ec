"""`Workspace.accuracy` on stages that it runs."""

import copy
import dataclasses
import sys

import numpy as np
import onnx
import pytest
from small_models import change_weight, convnet, members_of, model, named, node, with_external_data, zipped

import stagemap
from stagemap import StagemapError, examples

pytest.importorskip("onnxruntime")

RESNET = examples.folder("resnet")
CASES = ["convnet", "resnet18", "bert", "gpt2", "llama"]


def accuracy(a, b, **options):
    return stagemap.Workspace([a, b]).accuracy(0, 1, **options)


def altered():
    return change_weight(convnet(), "conv2.weight", lambda weight: weight * 1.1)


def data_nodes(proto):
    """The nodes whose results depend on the inputs' values."""
    data, names = {value.name for value in proto.graph.input}, set()
    for each in proto.graph.node:
        if each.op_type != "Shape" and data & set(each.input):
            data.update(each.output)
            names.add(each.name)
    return names


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module", params=CASES)
def case(request, cases, torch):
    """A live program and its export."""
    folder = cases / "export" / request.param
    return stagemap.load(torch.export.load(folder / "model.pt2")), onnx.load(folder / "dynamo.onnx")


def test_a_program_and_its_export_agree_throughout(case):
    program, exported = case
    table, computing = accuracy(program, exported), data_nodes(exported)
    assert table.ok.all()
    assert len(computing & set(table.target)) >= 0.9 * len(computing)


def test_the_first_bad_row_is_the_layer_whose_weight_was_altered(case):
    program, exported = case
    learnt = [w.name for w in exported.graph.initializer if w.data_type == 1 and np.prod(w.dims) > 1]
    for name in (learnt[len(learnt) // 2], learnt[-1]):
        table = accuracy(program, change_weight(copy.deepcopy(exported), name, lambda weight: weight * 1.5))
        reader = next(each.name for each in exported.graph.node if name in each.input)
        assert table[~table.ok].target.iloc[0] == reader, name


def test_an_error_in_a_rotary_table_shows_where_it_is_read(cases):
    exported = onnx.load(cases / "export" / "llama" / "dynamo.onnx")
    wrong = change_weight(copy.deepcopy(exported), "model.model.rotary_emb.inv_freq", lambda w: w[::-1])
    table = accuracy(exported, wrong)
    assert table[~table.ok].module.iloc[0] == "model.model.rotary_emb"


@pytest.mark.parametrize("name", ["resnet18", "llama"])
def test_quantisation_error_grows_through_the_model(cases, name):
    table = accuracy(cases / "export" / name / "dynamo.onnx", cases / "export" / name / "qdq.onnx")
    third = len(table) // 3
    assert table.max_rel[:third].mean() < table.max_rel[-third:].mean()
    assert table.max_rel.iloc[-1] > 0.001
    assert table.ok.iloc[-1]  # such noise is what quantisation should give
    assert table.cosine.min() > 0.8  # every pair is one quantity


def test_rows_come_in_execution_order_and_are_repeatable():
    table = accuracy(convnet(), altered())
    assert table.target.tolist() == table.source.tolist() == [each.name for each in convnet().graph.node]
    assert table.ok.tolist() == [True] * 2 + [False] * 6
    assert table.loc[2, ["tensor", "module"]].tolist() == ["c2", "conv2"]
    assert table.equals(accuracy(convnet(), altered()))


@pytest.mark.parametrize("form", ["array", "tuple", "dict", "npy", "npz"])
def test_the_errors_of_given_inputs(tmp_path, form):
    def adding(weight):
        return model([node("Add", "x w", "y", "add")], {"x": ["n"]}, "y", {"w": np.float32(weight)})

    x = np.array([3.0, 4.0])
    np.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "x.npz", x=x)
    inputs = {"array": x, "tuple": (x,), "dict": {"x": x}}.get(form, tmp_path / f"x.{form}")
    row = accuracy(adding([0, 0]), adding([1, -1]), inputs=inputs).iloc[0]
    assert (row.max_abs, row.max_rel, row.cosine, row.ok) == (1, 0.25, pytest.approx(24 / 25), False)


def test_random_integers_stay_inside_the_table_that_they_index():
    table = np.arange(12, dtype=np.float32).reshape(3, 4)
    proto = model(
        [node("Gather", "table ids", "y")], {"ids": (7, ["batch", "length"])}, "y", {"table": table}
    )
    assert accuracy(proto, proto).ok.tolist() == [True]
    wrong = change_weight(copy.deepcopy(proto), "table", lambda weight: weight * (weight < 8))
    assert accuracy(proto, wrong).ok.tolist() == [False]


def test_external_weights_beside_the_model_are_used(tmp_path):
    content = with_external_data(convnet(), tmp_path / "m.onnx", "weights.bin")
    for partial in (b"", content[:-4]):
        (tmp_path / "weights.bin").write_bytes(partial)
        with pytest.raises(StagemapError, match=r"m\.onnx.*weights are missing"):
            accuracy(convnet(), tmp_path / "m.onnx")
    (tmp_path / "weights.bin").write_bytes(content)
    assert accuracy(convnet(), tmp_path / "m.onnx").max_abs.tolist() == [0] * 8


def test_in_place_operations_neither_spoil_results_nor_touch_the_user_s_objects(torch):
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(4))

        def forward(self, x):
            self.total.add_(x)
            return x.mul_(2).neg().relu_().add_(self.total)

    program = torch.export.export(Net(), (torch.zeros(4),))
    x = torch.tensor([1.0, -2.0, 3.0, -4.0])
    table = accuracy(program, program.run_decompositions(), inputs=(x,))
    assert table.ok.all()
    assert {"neg", "relu_"} <= set(table.source)
    assert x.tolist() == [1, -2, 3, -4]
    assert not program.state_dict["total"].any()


def test_a_pt2_file_is_run_only_when_trusted(torch, monkeypatch):
    workspace = stagemap.Workspace([RESNET / "model.pt2", RESNET / "model.onnx"])
    with monkeypatch.context() as patch:
        patch.setattr(torch.export, "load", lambda *_: pytest.fail("unpickled"))
        with pytest.raises(StagemapError, match=r"model\.pt2.*unpickling.*trust=True"):
            workspace.accuracy("pytorch", "onnx")
    table = workspace.accuracy("pytorch", "onnx", trust=True)
    assert table.ok.all()
    assert table.target.tolist() == workspace["onnx"].nodes.node.tolist()


def test_a_program_that_names_a_gpu_runs_on_the_cpu(torch):
    """Synthetic: a file from the CPU, with its devices renamed."""
    members = members_of(RESNET / "model.pt2")
    on_gpu = {
        name: content.replace(b'"type": "cpu", "index": null', b'"type": "cuda", "index": 0')
        for name, content in members.items()
    }
    assert on_gpu != members
    assert accuracy(zipped(on_gpu), RESNET / "model.onnx", trust=True).ok.tolist() == [True] * 17


@pytest.mark.parametrize(("runtime", "file"), [("onnxruntime", "model.onnx"), ("torch", "model.pt2")])
def test_a_missing_extra_is_named(monkeypatch, runtime, file):
    monkeypatch.setitem(sys.modules, runtime, None)
    with pytest.raises(StagemapError, match=f"pip install {runtime}"):
        accuracy(RESNET / file, RESNET / "model.onnx", trust=True)


def test_stages_that_cannot_run(tmp_path):
    with pytest.raises(StagemapError, match=r"cannot be run.*outputs=.*polygraphy run"):
        accuracy(RESNET / "model.onnx", RESNET / "build.log")
    stagemap.Workspace([convnet(), convnet()]).save(tmp_path / "b")
    with pytest.raises(StagemapError, match="comes from a bundle"):
        stagemap.open(tmp_path / "b").accuracy(0, 1)
    custom = convnet()
    named(custom, "/Relu").op_type = "MyRelu"
    with pytest.raises(StagemapError, match=r"onnxruntime cannot run.*MyRelu"):
        accuracy(convnet(), custom)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"X": np.zeros((1, 3, 8, 8))}, "no input of either stage.*'x'"),
        (np.zeros((1, 3, 9, 9)), r"takes 'x' as float32\[1, 3, 8, 8\]"),
        ((np.zeros(1), np.zeros(1)), "2 arrays, but the model takes 1"),
        ({}, "no value for it"),
        ("nowhere.json", "cannot be read"),
    ],
)
def test_inputs_that_do_not_fit(inputs, message):
    with pytest.raises(StagemapError, match=message):
        accuracy(convnet(), convnet(), inputs=inputs)


def test_inputs_may_be_nested_as_the_forward_takes_them(torch):
    class Keyed(torch.nn.Module):
        def forward(self, batch, scale):
            return (batch["a"] - batch["b"]).log() * scale

    batch, scale = {"a": torch.full((2,), 3.0), "b": torch.ones(2)}, torch.ones(1)
    program = torch.export.export(Keyed(), (batch, scale))
    other = copy.deepcopy(program)
    for inputs in ((dict(reversed(batch.items())), scale), {"batch": batch, "scale": scale}):
        table = accuracy(program, other, inputs=inputs)
        assert list(table.max_abs) == [0, 0, 0]


def test_a_pt2_file_runs_without_the_class_of_its_outputs(torch, tmp_path):
    """As for a Hugging Face model, in a process that has not imported its `ModelOutput`."""

    @dataclasses.dataclass
    class Output:
        logits: object
        hidden: object

    class Net(torch.nn.Module):
        def forward(self, x):
            return Output(x.relu(), x.neg())

    torch.export.register_dataclass(Output, serialized_type_name="tests.Output")
    torch.export.save(torch.export.export(Net(), (torch.ones(2),)), tmp_path / "m.pt2")
    members = members_of(tmp_path / "m.pt2")
    unknown = {name: data.replace(b"tests.Output", b"absent.Output") for name, data in members.items()}
    assert unknown != members
    assert accuracy(zipped(unknown), zipped(unknown), trust=True).source.tolist() == ["relu", "neg"]


def test_the_integer_sums_of_dynamic_quantisation_are_not_compared_with_floats(cases, tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    source = cases / "export" / "bert" / "legacy.onnx"
    quantize_dynamic(onnx.load(source), tmp_path / "dynamic.onnx")
    table = accuracy(source, tmp_path / "dynamic.onnx")
    assert len(table) > 50
    assert table.max_rel.max() < 0.2
    assert table.ok.all()
