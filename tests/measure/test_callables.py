"""`stagemap.profile` times the callable itself, under the caller's settings."""

import _thread
import itertools
import logging
import threading

import numpy as np
import pytest

import stagemap
from stagemap import StagemapError, StagemapWarning

torch = pytest.importorskip("torch")
from measure.programs import Net, attend, line, lines, nap  # noqa: E402

nn = torch.nn
EAGER = {"runtimes": ["eager"], "runs": 5, "progress": False}
pytestmark = pytest.mark.filterwarnings("error::stagemap.StagemapWarning")


def test_a_function_with_python_between_its_operators():
    def pipeline(x):
        scores = attend(x)
        nap(0.05)
        return np.sort(scores.numpy())

    ws = stagemap.profile(pipeline, torch.ones(8, 8), **EAGER)
    summary, table = ws.summary().iloc[0], lines(ws)
    assert [stage.name for stage in ws] == ["eager"]
    assert summary.latency_ms >= 50
    assert table.python_ms[line("nap")] == table.time_ms[line("nap")] > 25  # it is fitted to the latency
    assert (table.calls[line("nap")], table.calls[line("product")]) == (1, 1)
    assert ws.memory().set_index("location").allocated_bytes[line("product")] == 16 * 16 * 4
    assert ws.findings().set_index("rule").location["python_time"] == line("nap")
    assert ws["eager"]._graph.profile.runs == 5


def test_every_run_has_the_callers_settings_and_the_first_inputs():
    seen, held, image = [], torch.full((2,), 8.0), np.full(2, 8.0)

    def step(x, *, cache):
        x /= 2
        held.div_(2)
        np.divide(image, 2, out=image)
        cache.append(x)
        settings = torch.is_grad_enabled(), torch.get_num_threads(), torch.mm(x[None], x[:, None]).dtype
        seen.append((x[0].item(), held[0].item(), image[0], len(cache), *settings))

    x, cache, threads = torch.full((2,), 8.0), [], torch.get_num_threads()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        stagemap.profile(step, (x,), kwargs={"cache": cache}, threads=3, **EAGER)
    assert len(seen) > 10
    assert set(seen) == {(4, 4, 4, 1, True, 3, torch.bfloat16)}
    assert (x[0], held[0], image[0], cache, torch.get_num_threads()) == (8, 8, 8, [], threads)


SET_UP = []


class Stateful(nn.Module):
    table, past = None, ()

    def forward(self, x):
        if self.table is None:
            self.table = torch.ones(3)
            SET_UP.append("table")
        self.past = (*self.past, x)
        SET_UP.append(len(self.past))
        return x * self.table


def test_what_a_model_sets_up_is_not_paid_again_and_what_grows_does_not():
    model = Stateful()
    stagemap.profile(model, torch.ones(3), **EAGER)
    assert (SET_UP[:2], set(SET_UP[2:])) == (["table", 1], {2})
    assert (model.table, model.past) == (None, ())


def test_a_model_that_a_function_calls_is_as_it_was():
    norm, x = nn.BatchNorm1d(3), torch.randn(4, 3)
    stagemap.profile(lambda: norm(x), **EAGER)
    assert (norm.num_batches_tracked, norm.training) == (0, True)


def test_runs_whose_operators_differ_are_timed_with_the_clock():
    sizes = itertools.cycle(range(1, 8))
    ws = stagemap.profile(lambda: [torch.ones(2) for _ in range(next(sizes))], **EAGER)
    assert "the operators differ from run to run" in ws.summary().remarks[0]
    assert "ones" in set(ws.timings(by="op").op)


def test_runs_stop_at_a_budget_unless_they_are_asked_for(monkeypatch):
    monkeypatch.setattr("stagemap.measure.profiling._BUDGET_S", 1e-9)
    for asked, made in ((None, 5), (7, 7)):
        ws = stagemap.profile(lambda: nap(0), runtimes=["eager"], runs=asked, progress=False)
        assert ws["eager"]._graph.run.latency.runs == made


def test_a_function_that_never_ends_is_stopped():
    def forever():
        while True:
            nap(0.01)

    with pytest.raises(StagemapError, match=r"stopped after 0\.2 s"):
        stagemap.profile(forever, timeout=0.2, **EAGER)


def test_a_function_has_no_export():
    with pytest.raises(
        StagemapError, match=r"onnxruntime runs a model's export, which only an nn\.Module has"
    ):
        stagemap.profile(attend, torch.ones(2, 2), runtimes=["onnxruntime"])


def test_a_helpers_line_is_one_row_on_every_runtime_also_under_autocast(capsys):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        ws = stagemap.profile(Net(), torch.randn(8, 32), runtimes=["onnxruntime", "eager"], runs=5, threads=1)
    table = ws.compare_all(by="location").set_index("location")
    assert list(table) == ["onnxruntime (float32)", "eager"]
    assert (table.loc[line("product")] > 0).all()
    assert (ws.compare_all(by="function").set_index("function").loc["programs.py:attend"] > 0).all()
    said = capsys.readouterr().err
    assert said.index("The slowest lines of 'eager'") < said.index("pytorch: export")


log = logging.getLogger(__name__)


class Breaking(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(32, 32)

    def forward(self, x):
        y = self.fc(x).sin()  # before
        log.debug("half way")  # break
        y = torch.from_numpy(np.ascontiguousarray(memoryview(y.numpy())))
        return y.exp() * 2  # after


def test_a_model_that_does_not_export_gets_the_real_compile_and_its_breaks_are_priced(tmp_path):
    from torch._dynamo import convert_frame

    with pytest.warns(
        StagemapWarning,
        match=r"does not export, so there are no times for onnxruntime.*test_callables.py:\d+",
    ):
        ws = stagemap.profile(
            Breaking(),
            torch.randn(8, 32),
            runtimes=["inductor", "eager", "onnxruntime"],
            runs=5,
            progress=False,
            folder=tmp_path,
        )
    assert [stage.name for stage in ws] == ["pytorch", "inductor", "eager"]
    nodes = ws["inductor"].nodes
    assert nodes[nodes.op == "cpp"].location.tolist() == [line("before"), line("after")]
    assert ws.summary().set_index("stage").output_error["inductor"] < 1e-5
    breaks = ws.findings("inductor").query("rule == 'graph_break'").set_index("location")
    assert breaks.time_ms[line("break")] > 0
    assert breaks.time_ms.sum() <= ws.timings("inductor").time_ms.sum()
    assert Breaking.forward.__code__ not in convert_frame.input_codes
    assert stagemap.Workspace(tmp_path).compare_all(by="location").equals(ws.compare_all(by="location"))


def test_a_function_is_compiled_anew_for_each_capture():
    def scaled(x):
        return x.sin() * 2  # scaled

    own = torch.compile(scaled, backend="eager")
    own(torch.ones(4))
    for _ in range(2):
        ws = stagemap.profile(scaled, torch.ones(4), runtimes=["inductor"], runs=5, progress=False)
        assert ws["inductor"].nodes.query("op == 'cpp'").location.tolist() == [line("scaled")]


def test_ctrl_c_keeps_what_has_finished_and_an_earlier_capture(tmp_path):
    def interrupted(x):
        if torch.get_num_threads() == 7:
            threading.Thread(target=_thread.interrupt_main).start()
            nap(5)
        return x + 1

    builds = {"eager": {}, "many": {"runtime": "eager", "threads": 7}}
    with pytest.warns(StagemapWarning, match="many failed, so it has no times. It was interrupted"):
        ws = stagemap.profile(
            interrupted, torch.ones(2), runtimes=builds, runs=5, progress=False, folder=tmp_path
        )
    assert [stage.name for stage in stagemap.Workspace(tmp_path)] == [stage.name for stage in ws] == ["eager"]
    first = (tmp_path / "capture.json").read_bytes()
    with pytest.warns(StagemapWarning) as said:
        ws = stagemap.profile(
            interrupted, torch.ones(2), runtimes=builds, runs=5, progress=False, folder=tmp_path
        )
    assert "the earlier one stays" in str(said[0].message)
    assert (tmp_path / "capture.json").read_bytes() == first
    assert "add" in set(ws.timings(by="op").op)


class Decoder:
    def __init__(self):
        self.past = torch.ones(0, 2)

    def __call__(self, x):
        SIZES.add(len(self.past))
        self.past = torch.cat([self.past, x])


SIZES = set()


def test_an_object_with_a_cache_does_not_grow_and_is_as_it_was():
    decoder, x = Decoder(), torch.ones(1, 2)
    for function in (decoder, decoder.__call__, lambda y: [decoder(y) for _ in range(1)]):
        stagemap.profile(function, x, **EAGER)
    assert (SIZES, len(decoder.past)) == ({0, 1}, 0)


def test_a_training_step_leaves_weights_gradients_and_optimiser_as_they_were():
    net, x = nn.Linear(2, 2), torch.ones(2)
    optimiser, weight = torch.optim.Adam(net.parameters()), net.weight.detach().clone()

    def step():
        net(x).sum().backward()
        optimiser.step()

    ws = stagemap.profile(step, **EAGER)
    assert "Optimizer.step#Adam.step" in set(ws.timings(by="range").range)
    assert (net.weight.equal(weight), net.weight.grad, dict(optimiser.state)) == (True, None, {})


def test_an_iterator_is_no_input():
    with pytest.raises(StagemapError, match="list_iterator, which the first run would use up"):
        stagemap.profile(sum, (iter([1]),), **EAGER)
