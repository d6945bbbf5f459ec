"""After `profile`, the model and its inputs are as they were, whatever its forward writes to."""

import collections
import dataclasses
import threading
import types
import weakref

import numpy as np
import pytest

import stagemap

torch = pytest.importorskip("torch")
nn = torch.nn

QUICK = {"runtimes": ["eager"], "runs": 1, "warmup": 1, "threads": 1, "progress": False}
SEEN, TABLES, READY = {}, {}, False


@dataclasses.dataclass(slots=True)
class Cache:
    last: object = None


class Config(dict):
    __slots__ = ()
    __getattr__ = dict.__getitem__


class Stateful(nn.Module):
    shared = []  # noqa: RUF012

    def __init__(self, fails):
        super().__init__()
        self.embed = nn.Embedding(10, 8, max_norm=1.0)
        self.scale = nn.Parameter(torch.ones(8))
        self.register_buffer("steps", torch.zeros(()))
        self.register_buffer("odd", torch.tensor([float("nan")]).expand(3))
        self.history = collections.deque(maxlen=4)
        self.state = types.SimpleNamespace(last=None, inner=(Cache(),), counts=np.zeros(2))
        self.tables = {"layer": collections.OrderedDict(a=1, b=2)}
        self.others = [threading.Lock(), weakref.proxy(nn.ReLU()), torch.eye(2).to_sparse()]
        self.unused = [Config(), nn.LazyLinear(2), torch.nested.nested_tensor([torch.ones(1), torch.ones(2)])]
        self.fails = fails

    def forward(self, ids, log):
        y = self.embed(ids)
        if not torch.compiler.is_exporting():
            self.steps.data.add_(1)
            self.scale.data = self.scale.data * 2
        self.state.counts += 1
        self.state.last = self.state.inner[0].last = self.tables["layer"]["last"] = self.new = y
        self.tables["layer"].move_to_end("a")
        for each in (self.history, self.shared, log):
            each.append(y)
        if self.fails:
            raise ValueError("no")
        return y * self.scale


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("fails", [False, True])
def test_all_that_a_forward_can_reach_is_put_back(fails):
    model, log, outputs = Stateful(fails), collections.deque(), []
    model.embed.register_forward_hook(lambda _, __, y: outputs.append(y) or SEEN.update(y=y))
    weight, address = model.embed.weight.detach().clone(), model.scale.data_ptr()
    try:
        stagemap.profile(model, (torch.arange(10), log), **QUICK)
    except stagemap.StagemapError:
        assert fails
    assert torch.equal(model.embed.weight, weight) and model.steps == 0 and model.training
    assert model.scale.tolist() == [1] * 8 and model.scale.data_ptr() == address
    assert model.state.last is None and model.state.inner == (Cache(),) and not hasattr(model, "new")
    assert list(model.tables["layer"].items()) == [("a", 1), ("b", 2)]
    assert model.state.counts.tolist() == [0, 0]
    assert [len(each) for each in (model.history, model.shared, log, outputs)] == [0] * 4
    assert type(SEEN["y"]) is torch.Tensor  # of the one real run, and not of the tracing


def test_a_program_keeps_the_weights_that_it_shares_with_its_model():
    model = nn.Embedding(10, 8, max_norm=1.0)
    program = torch.export.export(model, (torch.arange(10),))
    weight = model.weight.detach().clone()
    ws = stagemap.profile(program, **QUICK)
    assert torch.equal(model.weight, weight) and torch.equal(program.state_dict["weight"], weight)
    assert ws.summary().output_error.iloc[-1] == 0


class FillsOnce(nn.Module):
    tables, ready = {}, False

    def forward(self, x):
        global READY
        if not READY:
            TABLES["scale"], READY = torch.ones(2), True
        if not self.ready:
            self.tables["shift"], FillsOnce.ready = torch.ones(2), True
        return x * TABLES["scale"] + self.tables["shift"]


def test_a_table_that_is_filled_once_stays_in_step_with_its_flag():
    stagemap.profile(model := FillsOnce(), (torch.ones(2),), **QUICK)
    assert (FillsOnce.tables, FillsOnce.ready) == ({}, False)
    assert model(torch.ones(2)).tolist() == [2, 2]
