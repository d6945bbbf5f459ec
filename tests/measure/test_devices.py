"""What torch's and ONNX Runtime's runners do for a GPU, with synthetic ones."""

import io
import json
import zipfile
from types import SimpleNamespace

import pytest
from onnx import TensorProto as T
from onnx.helper import make_node

import stagemap
from stagemap import StagemapError, StagemapWarning
from stagemap.tools.common.job import Job, Measured

torch = pytest.importorskip("torch")
from stagemap.measure import live, room  # noqa: E402
from stagemap.tools.torch import programs, torch_profiler  # noqa: E402


def test_onnxruntime_keeps_its_tensors_on_the_gpu_and_names_it(gpu, onnx_file, batch, monkeypatch):
    monkeypatch.setenv("GPU_ONNXRUNTIME", "1")
    ws = stagemap.profile(onnx_file, batch, runtimes=["onnxruntime"], device="cuda:1", runs=5)
    row = ws.summary().iloc[-1]
    assert row.device == "Second synthetic GPU"
    assert row.output_error < 1e-6
    # Once for each of its two sessions.
    assert [event["device"] for event in gpu("upload") + gpu("output")] == ["cuda:1"] * 4
    assert not gpu("run with copies")


def test_onnxruntime_feeds_an_fp16_model_fp16(write_model):
    full, half = (
        write_model(
            [make_node("Relu", ["x"], ["y"], "n")], {"x": (t, [4, 8])}, {"y": (t, [4, 8])}, name=f"{t}.onnx"
        )
        for t in (T.FLOAT, T.FLOAT16)
    )
    ws = stagemap.profile(full, runtimes={"onnxruntime": {"model": half}}, runs=3)
    assert 0 < ws.summary().output_error.iloc[-1] < 1e-3


@pytest.mark.parametrize(("device", "arguments"), [("cuda:1", (torch.device("cuda:1"),)), ("mps", ())])
def test_each_run_waits_for_the_job_s_device(monkeypatch, tmp_path, device, arguments):
    waits = []
    monkeypatch.setattr(torch.get_device_module(device), "synchronize", lambda *given: waits.append(given))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda gpu: f"GPU {gpu.index}")
    job = Job(tmp_path, tmp_path, tmp_path, device=device, runs=2)
    torch_profiler.waiting(list, (), job)()
    assert waits == [arguments]

    monkeypatch.setattr(live.Subject, "_on", lambda self, _: (self.function, self.call))
    ws = stagemap.profile(
        lambda: torch.ones(2) + 1, runtimes=["eager"], device=device, runs=2, progress=False
    )
    assert len(waits) > 3
    assert set(waits) == {arguments}
    assert ws.summary().device[0] == {"cuda:1": "GPU 1", "mps": "mps"}[device]


def test_launches_are_not_passed_off_as_a_program_s_layers(tmp_path):
    job = Job(tmp_path, tmp_path, tmp_path, device="mps")
    with pytest.raises(StagemapError, match="takes 2 ms on mps, but torch's profiler cannot time"):
        torch_profiler.record(list, job, Measured([], [1, 2, 4]))


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = torch.nn.Linear(4, 4)

    def forward(self, x):
        return self.fc(x) + torch.ones(4, device=x.device)


def test_a_program_from_a_gpu_is_loaded_for_its_export_without_one(tmp_path, monkeypatch):
    """This torch has no CUDA, so it would fail on the first byte that went there."""
    model, x, saved = Net(), torch.ones(2, 4), io.BytesIO()
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        torch.export.save(torch.export.export(model, (x,)), saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(tmp_path / "m.pt2", "w") as target:
        for name in source.namelist():
            on_cpu, on_gpu = (
                json.dumps({"type": t, "index": i}).encode() for t, i in (("cpu", None), ("cuda", 0))
            )
            target.writestr(name, source.read(name).replace(on_cpu, on_gpu))
    assert (tmp_path / "m.pt2").read_bytes().count(b"cuda") > 5
    with torch.no_grad():  # which `of_job` would leave switched off
        program, args = programs.of_job(Job(tmp_path / "m.pt2", tmp_path, tmp_path))
        assert program.module()(*args).equal(model(x))


@pytest.fixture
def crowded(monkeypatch):
    """The host's tensors count as the GPU's, on which `free` bytes are left."""
    state = SimpleNamespace(free=0)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: None)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: (state.free, 1 << 30))
    monkeypatch.setattr(room, "_is_on", lambda value, gpu: True)
    return state


@pytest.mark.filterwarnings("ignore:The GPU has no room")
@pytest.mark.parametrize(("free", "held"), [(160, 64), (159, 0)])
def test_weights_wait_on_the_host_only_if_the_gpu_has_no_room(crowded, free, held):
    model = Net()
    row, before = model.fc.weight[1], model.fc.weight.clone()
    program, crowded.free = SimpleNamespace(state_dict=dict(model.named_parameters()), constants={}), free
    with pytest.raises(KeyboardInterrupt), room.made_for(program, "cpu"):
        assert model.fc.weight.untyped_storage().nbytes() == held
        raise KeyboardInterrupt
    assert model.fc.weight.equal(before)
    assert row.data_ptr() == model.fc.weight[1].data_ptr()


@pytest.mark.filterwarnings("ignore:The GPU has no room")
def test_weights_are_not_lost_if_their_room_is_taken_meanwhile(crowded, monkeypatch):
    def full(storage, size):
        raise torch.cuda.OutOfMemoryError

    model = Net()
    before = model.fc.weight.clone()
    program = SimpleNamespace(state_dict=dict(model.named_parameters()), constants={})
    with pytest.warns(StagemapWarning, match="stay on the host"), room.made_for(program, "cuda"):
        monkeypatch.setattr(torch.UntypedStorage, "resize_", full)
    assert model.fc.weight.equal(before)
