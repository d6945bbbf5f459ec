"""Objects and files fresh from torch."""

import pickle

import pandas as pd
import pytest

import stagemap

torch = pytest.importorskip("torch")


@torch.library.custom_op("stagemap_tests::twice", mutates_args=())
def twice(x: torch.Tensor, factor: float) -> torch.Tensor:
    return x * factor


twice.register_fake(lambda x, factor: torch.empty_like(x))


class Net(torch.nn.Module):
    def __init__(self, custom=False):
        super().__init__()
        self.fc, self.custom = torch.nn.Linear(8, 8), custom
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        x = self.fc(x).relu_()
        if self.custom:
            self.calls.add_(1)
            x = torch.cond(x.sum() > 0, lambda t: t.sin(), lambda t: t.cos(), (twice(x, 2.0),))
        return x.reshape(-1, 4)


def export(net):
    shapes = ({0: torch.export.Dim("batch")},)
    return torch.export.export(net.eval(), (torch.randn(3, 8),), dynamic_shapes=shapes)


@pytest.fixture(scope="module")
def program():
    return export(Net(custom=True))


def test_a_live_program_equals_its_saved_file(program, tmp_path):
    torch.export.save(program, tmp_path / "model.pt2")
    workspace = stagemap.Workspace([program, tmp_path / "model.pt2"])
    for table in ("nodes", "tensors", "edges"):
        pd.testing.assert_frame_equal(getattr(workspace[0], table), getattr(workspace[1], table))
    assert workspace.diff(0, 1).changes.isna().all()
    custom = workspace[1].nodes.set_index("op").loc["twice"]
    assert custom.attributes == {"factor": 2.0}
    assert "test_live.py:" in custom.location


def test_a_buffer_that_is_written_back_is_no_output(program):
    tensors = stagemap.load(program.run_decompositions()).tensors
    assert [shape[1:] for shape in tensors[tensors.role == "output"]["shape"]] == [(4,)]


def test_an_onnx_program_equals_its_saved_file_and_maps(tmp_path):
    pytest.importorskip("onnxscript")
    program = export(Net())
    exported = torch.onnx.export(program, dynamo=True, verbose=False)
    exported.save(tmp_path / "model.onnx")
    workspace = stagemap.Workspace([program, exported])
    pd.testing.assert_frame_equal(stagemap.load(exported).nodes, stagemap.load(tmp_path / "model.onnx").nodes)
    links = workspace.mapping()
    assert links[links.source == "linear"].target_op.tolist() == ["Gemm"]


def test_a_model_on_the_meta_device_loads_without_weights():
    with torch.device("meta"):
        program = export(Net())
    diff = stagemap.Workspace([program, program]).diff(0, 1)
    assert set(diff[diff.element == "weight"].changes) == {"values not compared"}


@pytest.mark.parametrize("as_zip", [True, False])
def test_a_checkpoint_is_refused_with_the_remedy(tmp_path, as_zip):
    torch.save(Net().state_dict(), tmp_path / "model.pt2", _use_new_zipfile_serialization=as_zip)
    with pytest.raises(stagemap.StagemapError, match=r"torch\.save checkpoint.*torch\.export\.export"):
        stagemap.load(tmp_path / "model.pt2")


def test_a_stage_of_a_live_program_can_be_pickled(program):
    stage = stagemap.load(program)
    assert pickle.loads(pickle.dumps(stage)).nodes.equals(stage.nodes)


def test_a_layer_in_a_branch_is_in_the_module_of_its_weights():
    class Branching(Net):
        def forward(self, x):
            return torch.cond(x.sum() > 0, lambda t: self.fc(t), lambda t: t.sin(), (x,))

    nodes = stagemap.load(torch.export.export(Branching(), (torch.ones(3, 8),))).nodes
    assert list(nodes.module[nodes.op == "linear"]) == ["fc"]
