"""Profiling live PyTorch models on the real runtimes."""

import copy
import gzip
import inspect
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import pytest

import stagemap
from stagemap import StagemapError
from stagemap.cli import main

torch = pytest.importorskip("torch")
pytest.importorskip("onnxscript")
nn = torch.nn

RUNTIMES = ["eager", "inductor", "onnxruntime", "openvino"]
ONNX = {"runtimes": ["onnxruntime"]}
QUICK = {"runs": 5, "threads": 1, "progress": False}


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(8, 8, 3, padding=1)
        self.norm = nn.BatchNorm2d(8)

    def forward(self, x):
        y = self.norm(self.conv(x)).relu()
        return x + y


class Planted(nn.Module):
    """One line does nearly all of the work. It has no module of its own, and twins that are cheap."""

    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(Block(), nn.Dropout(), Block())
        self.head = nn.Linear(8, 4)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, image, *, scale):
        self.calls += 1
        x = self.blocks(image).flatten(2)
        channels = (x @ x.transpose(1, 2) * scale).softmax(-1)
        pixels = (x.transpose(1, 2) @ x * scale).softmax(-1).amax(1, keepdim=True)  # the slow line
        x = (channels @ x) * pixels
        return {"logits": self.head(x.mean(-1)), "features": (x,)}


def slow_line():
    lines, first = inspect.getsourcelines(Planted.forward)
    return f"{Path(__file__).name}:{first + next(i for i, line in enumerate(lines) if '# the slow' in line)}"


def torch_settings():
    return (
        torch.get_num_threads(),
        torch.is_grad_enabled(),
        torch.get_rng_state().tolist(),
        torch.backends.mkldnn.enabled,
        torch.backends.mha.get_fastpath_enabled(),
    )


@pytest.mark.filterwarnings("error:.*(does not agree|failed):stagemap.StagemapWarning")
def test_every_runtime_puts_the_planted_line_first(tmp_path):
    torch.manual_seed(0)
    model, image = Planted().train(), torch.randn(1, 8, 40, 40, requires_grad=True)
    model.blocks[2].eval()
    state, original, settings = copy.deepcopy(model.state_dict()), image.clone(), torch_settings()

    ws = stagemap.profile(model, (image,), kwargs={"scale": 0.01}, folder=tmp_path / "run", **QUICK)

    assert [stage.name for stage in ws] == ["pytorch", "onnx", *RUNTIMES]
    table = ws.compare_all(by="location", stat="median").set_index("location")
    for runtime in RUNTIMES:
        assert table[runtime].idxmax().endswith(slow_line()), runtime
        assert table[runtime].get("(unattributed)", 0) <= 0.03 * table[runtime].sum(), runtime
    assert (ws.summary().set_index("stage").loc[RUNTIMES, "latency_ms"] > 0).all()
    assert {"blocks.0.conv", "head"} <= set(ws["pytorch"].nodes["module"])
    assert any("# the slow line" in source.text for source in ws["pytorch"]._graph.about.sources)

    assert [model.training, *(block.training for block in model.blocks)] == [True, True, True, False]
    assert all(torch.equal(value, state[name]) for name, value in model.state_dict().items())
    assert torch.equal(image, original)
    assert image.grad is None
    assert torch_settings() == settings

    for packed in (tmp_path / "run").glob("*/*.gz"):  # the files are for sharing
        # The clone, whose source files they name, may itself be in the temporary folder.
        content = gzip.decompress(packed.read_bytes()).replace(bytes(Path(__file__).parents[2]), b"")
        assert b"host_name" not in content
        assert tempfile.gettempdir().encode() not in content, packed

    # On a laptop that has none of the runtimes.
    code = (
        "import sys; sys.modules.update(torch=None, onnxruntime=None, openvino=None); import stagemap;"
        "print(stagemap.Workspace(sys.argv[1]).compare_all(by='location', stat='median').to_csv(index=False))"
    )
    opened = subprocess.run([sys.executable, "-c", code, tmp_path / "run"], capture_output=True, text=True)
    assert opened.stdout.strip() == table.to_csv().strip(), opened.stderr


@pytest.mark.filterwarnings("error::stagemap.StagemapWarning")
def test_a_decode_step_of_a_bfloat16_language_model_needs_no_glue():
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=99, num_hidden_layers=1, **sizes)
    )
    cache = model.to(torch.bfloat16)(torch.randint(99, (1, 7))).past_key_values
    inputs = {"input_ids": torch.tensor([[5]]), "past_key_values": cache}

    shapes = {"past_key_values": {2: "past"}}
    ws = stagemap.profile(model, inputs, runtimes=["onnxruntime"], dynamic_shapes=shapes, **QUICK)

    assert ws.compare_all().columns[-1] == "onnxruntime (float32)"
    assert "the ONNX file is in float32" in ws.summary().remarks[1]
    assert cache.get_seq_length() == 7
    keys = ws["onnx"].tensors.set_index("tensor").loc["past_key_values_layers_0_keys", "shape"]
    assert [isinstance(size, int) for size in keys] == [True, True, False, True]
    assert {"lm_head", "model.layers.0.mlp.up_proj"} <= set(ws.timings()["module"])


class Branching(nn.Module):
    def forward(self, x, others):
        self.last = x
        x = x.index_select(0, others["position"].add_(20))  # as a static cache does, it soon runs off the end
        if x.sum() > 0:
            x = x.add_(1).exp()
        return x * others["gain"] + torch.rand(())


def test_a_branch_on_the_data_is_followed_and_told(tmp_path):
    model, x = Branching(), torch.ones(64, 64)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ws = stagemap.profile(
            model,
            (x, {"gain": x, "position": torch.zeros(1).long()}),
            runtimes=["eager"],
            folder=tmp_path,
            **QUICK,
        )
    said = "\n".join(str(warning.message) for warning in caught)
    assert said.count("branches on the values of a tensor at") == 1
    assert "random" not in said
    assert "draws random numbers" in ws.summary().remarks[0]
    assert "exp" in set(ws.timings(by="op")["op"])
    with warnings.catch_warnings():
        warnings.simplefilter("error", stagemap.StagemapWarning)
        stagemap.Workspace(tmp_path)
    assert (x == 1).all()
    assert not hasattr(model, "last")


def test_a_program_runs_from_its_file_once_it_is_trusted(cases, capsys):
    line = [
        "profile",
        str(cases / "export/convnet/model.pt2"),
        "--trust",
        "--runtime",
        "eager",
        "--runs",
        "3",
    ]
    assert main([*line, "--by", "module", "--threads", "1"]) == 0
    assert "conv1" in capsys.readouterr().out


CUSTOM_OPERATOR = """
import torch

@torch.library.custom_op("ours::product", mutates_args=())
def product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a @ b

product.register_fake(lambda a, b: a @ b)
"""


def test_a_live_program_with_keyword_inputs_and_a_custom_operator(tmp_path, monkeypatch):
    (tmp_path / "our_operators.py").write_text(CUSTOM_OPERATOR)
    monkeypatch.syspath_prepend(tmp_path)
    import our_operators

    class Product(nn.Module):
        def forward(self, a, b):
            return {"product": our_operators.product(a, b)}

    a, b = torch.ones(8, 16), torch.ones(16, 4)
    program = torch.export.export(Product(), (), {"b": b, "a": a})
    ws = stagemap.profile(program, {"a": a, "b": b}, runtimes=["eager"], **QUICK)
    assert set(ws.timings(by="op")["op"]) - {"(not timed)"} == {"product"}  # the call takes longer than it
    assert list(program.module()(b=b, a=a)) == ["product"]
    with pytest.raises(StagemapError, match="do not fit the program"):
        stagemap.profile(program, {"a": a}, runtimes=["eager"])


class ThroughNumpy(nn.Module):
    def forward(self, x):
        return torch.from_numpy(x.numpy() + 1)


@pytest.mark.parametrize(
    ("model", "inputs", "options", "message"),
    [
        (nn.Linear(3, 3), (torch.ones(4),), {}, "The model itself fails on these inputs"),
        (nn.Linear(3, 3), None, {}, "missing 1 required positional argument"),
        (nn.LazyLinear(3), torch.ones(3), {}, "weights without values"),
        (nn.Linear(3, 3), torch.ones(3), {"dynamic_shapes": {"inptu": {0: "n"}}}, "Did you mean 'input'"),
        (ThroughNumpy(), torch.ones(3), ONNX, r"cannot trace ThroughNumpy at .*test_live_models.py:\d+"),
        (torch.ones(3), torch.ones(3), {}, "cannot be profiled"),
    ],
)
def test_a_model_that_cannot_be_profiled_says_why(model, inputs, options, message):
    with pytest.raises(StagemapError, match=message):
        stagemap.profile(model, inputs, **{"runtimes": ["eager"]} | options)
    assert getattr(model, "training", True)
