"""`stagemap.record` around real programs. Times are checked only against what a sleep must take."""

import asyncio
import contextlib
import dataclasses
import functools
import gc
import json
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import stagemap
from stagemap import StagemapError, StagemapWarning, examples
from stagemap.cli import main

torch = pytest.importorskip("torch")
from measure.programs import Net, attend, line, lines, nap  # noqa: E402

nn = torch.nn
pytestmark = pytest.mark.filterwarnings("error::stagemap.StagemapWarning")


def operators(ws):
    nodes = ws["eager"].nodes
    return nodes[~nodes.op.str.startswith("(")]


@pytest.fixture(scope="module")
def three_calls():
    net, x = Net().eval(), torch.randn(8, 32)
    with torch.no_grad(), stagemap.record() as ws:
        for _ in range(3):
            net(x)  # call
        nap(0.03)
    return ws


def test_each_operator_has_its_line_and_its_module(three_calls):
    found = operators(three_calls)[["op", "module", "location"]].to_numpy().tolist()
    assert found == [
        *[["linear", "layers.0", line("layers")], ["relu", "layers.1", line("layers")]] * 2,
        ["cat", "(root)", line("cat")],
        ["numpy_T", "(root)", line("product")],
        ["matmul", "(root)", line("product")],
        ["linear", "head", line("head")],
    ]
    assert operators(three_calls).precision.eq("float32").all()


def test_calls_count_lines_functions_modules_ranges_and_operators(three_calls):
    def calls(by):
        return three_calls.timings(by=by).set_index(by).calls.dropna().to_dict()

    by_line = calls("location")
    assert [by_line[line(name)] for name in ("call", "loop", "layers", "cat", "nap")] == [3, 9, 6, 3, 1]
    assert calls("function") == {
        "programs.py:Net.forward" if sys.version_info >= (3, 11) else "programs.py:forward": 3,
        "programs.py:attend": 3,
        "programs.py:nap": 1,
    }
    assert calls("module") == {"(root)": 3, "layers": 6, "layers.0": 6, "layers.1": 6, "head": 3}
    assert three_calls.timings(depth=1).set_index("module").calls["layers"] == 6
    assert calls("class")["Linear"] == 9
    assert calls("range") == {"mix": 3}
    assert calls("op") == {"linear": 9, "relu": 6, "cat": 3, "numpy_T": 3, "matmul": 3}


def test_times_are_conserved_and_python_is_told_apart(three_calls):
    summary, table = three_calls.summary().iloc[0], lines(three_calls)
    assert (summary.stage, pd.isna(summary.latency_ms)) == ("eager", True)
    for by in (
        "location",
        "function",
        "module",
        "range",
        "op",
        "category",
        "node",
        "class",
        "role",
        "precision",
    ):
        each = three_calls.timings(by=by)
        assert each.time_ms.sum() == pytest.approx(summary.time_ms), by
        assert each.python_ms.sum() == pytest.approx(table.python_ms.sum()), by
        assert (each.overhead_ms == 0).all()
    assert table.python_ms[line("nap")] == table.time_ms[line("nap")] >= 29.9
    assert table.uncertain_ms[line("nap")] < 0.1
    assert table.code[line("nap")] == "time.sleep(seconds)  # nap"
    inner = table.time_ms[[place for place in table.index if place in (line("cat"), line("product"))]].sum()
    assert table.total_ms[line("attend")] >= inner + table.time_ms[line("attend")]
    by_op = three_calls.timings(by="op").set_index("op")
    assert by_op.python_ms.drop("(python)").filter(regex=r"^\w").eq(0).all()
    assert {place.partition(":")[0] for place in table.index} == {"programs.py", "test_record.py"}


def test_folded_work_counts_every_call(three_calls):
    work = three_calls.work()
    assert work[work.op == "matmul"].flops.tolist() == [3 * 2 * 16 * 32 * 16]


def test_sizes_that_differ_between_calls_are_unknown():
    weight = torch.ones(4, 4)
    with stagemap.record() as ws:
        for rows in (1, 2):
            nn.functional.linear(torch.ones(rows, 4), weight)
    assert ws["eager"].tensors.set_index("tensor")["shape"]["aten::linear:in0"] == (None, 4)
    assert ws.work().set_index("op").flops.isna()["linear"]


def test_memory_is_that_of_the_peak():
    earlier = torch.ones(9_000_000)
    with stagemap.record() as ws:
        kept = torch.ones(1_000_000)  # kept
        for _ in range(5):
            torch.ones(2_000_000)  # passing
        del earlier
        peak = torch.ones(3_000_000).neg()  # peak
        del kept, peak
    assert ws.memory().to_numpy().tolist() == [
        [line("peak"), 24_000_000, 24_000_000],
        [line("kept"), 4_000_000, 4_000_000],
        [line("passing"), 40_000_000, 0],
    ]
    assert ws.memory(by="op").set_index("op").peak_bytes.to_dict() == {"ones": 16_000_000, "neg": 12_000_000}


def test_memory_without_allocations_says_how_to_get_them():
    with pytest.raises(StagemapError, match=r"No stage has a record of allocations.*profile_memory=True"):
        stagemap.example().memory()


def test_it_is_kept_in_a_bundle_and_shown(three_calls, tmp_path):
    three_calls.save(tmp_path / "run.stagemap")
    opened = stagemap.open(tmp_path / "run.stagemap")
    for by in ("location", "function", "range", "module"):
        pd.testing.assert_frame_equal(opened.timings(by=by), three_calls.timings(by=by))
    pd.testing.assert_frame_equal(opened.memory(), three_calls.memory())
    assert [line("nap"), "time.sleep(seconds)", "#", "nap"] in [
        row.split()[-4:] for row in repr(opened).splitlines()
    ]
    assert "time.sleep(seconds)  # nap</code>" in opened._repr_html_()


def test_the_text_of_a_line_stays_text():
    with stagemap.record() as ws:
        torch.ones(500, 500).cumsum(0), "<img src=x>"
    assert "&lt;img src=x&gt;" in ws._repr_html_()
    assert "<img" not in ws._repr_html_()


def test_without_source_lines_a_bundle_has_no_code(three_calls, tmp_path):
    import zipfile

    three_calls.save(tmp_path / "run.stagemap", source_lines=False)
    with zipfile.ZipFile(tmp_path / "run.stagemap") as bundle:
        text = b"".join(map(bundle.read, bundle.namelist()))
    assert b"both" not in text
    assert b"programs.py" not in text


@pytest.mark.parametrize("kind", ["pt2", "onnx"])
def test_it_maps_to_an_export_of_its_model(kind, tmp_path):
    """The model is called in two places, as for prefill and decode, and another model beside it."""
    net, other, x = Net().eval(), nn.Sequential(nn.Linear(4, 7), nn.Linear(7, 9)), torch.randn(8, 32)
    program = torch.export.export(net, (x,))
    with torch.no_grad(), stagemap.record() as ws:
        net(x)
        for _ in range(4):
            other(net(x))
    before = lines(ws)
    ws.add(program if kind == "pt2" else torch.onnx.export(program, dynamo=True, verbose=False))
    links = ws.mapping(1, "eager").dropna(subset=["source", "target"])
    heavy = links[
        links.target_op.isin(["linear", "matmul"])
        & links.source_op.isin(["linear", "matmul", "Gemm", "MatMul"])
    ]
    assert heavy.source_module.value_counts().to_dict() == {"layers.0": 4, "(root)": 2, "head": 2}
    pd.testing.assert_frame_equal(lines(ws, "eager"), before)
    assert {"Net.layers.0", "Sequential.1"} <= set(ws.timings("eager").module)


def test_the_program_runs_the_same_kernels():
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    x, state = torch.randn(2, 5, 16), torch.get_rng_state()
    with torch.no_grad():
        with stagemap.record() as ws:
            result = layer(x)
        assert result.equal(layer(x))
    assert operators(ws).op.tolist() == ["_transformer_encoder_layer_fwd"]
    assert torch.get_rng_state().equal(state)


def test_compiled_code_is_not_compiled_again():
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph.forward

    def broken(x):
        y = x.sin()
        if y.sum().item() > 1e30:
            y = y + 1
        return y.cos()

    compiled, x = torch.compile(broken, backend=backend), torch.ones(4)
    with stagemap.record() as first:
        compiled(x)
    count = len(graphs)
    with stagemap.record() as second:
        compiled(x)
    assert len(graphs) == count == 2
    assert "(compiling)" in set(first.timings(by="op").op) - set(second.timings(by="op").op)
    assert operators(first).op.tolist() == operators(second).op.tolist() == ["sin", "sum", "item", "cos"]


def test_autocast_and_the_backward_pass():
    net, x = Net(), torch.randn(8, 32)
    with stagemap.record() as ws:
        with torch.autocast("cpu", dtype=torch.bfloat16):
            loss = net(x).float().sum()
        loss.backward()
    found = operators(ws)
    assert found[found.op == "linear"].precision.tolist() == ["bfloat16"] * 3
    assert (
        found[found.op == "threshold_backward"][["module", "location"]].to_numpy().tolist()
        == [["layers.1", line("layers")]] * 2
    )


def test_an_exception_passes_through_and_leaves_what_ran():
    with pytest.raises(KeyError), stagemap.record() as ws:
        attend(torch.ones(2, 2))
        raise KeyError
    assert operators(ws).op.tolist() == ["ones", "cat", "numpy_T", "matmul"]
    assert not torch.autograd._profiler_enabled()


def test_whatever_traced_before_goes_on():
    seen, earlier = [], (sys.gettrace(), threading.gettrace(), ThreadPoolExecutor.submit)

    def tracer(frame, event, arg):
        if frame.f_code is program.__code__:
            seen.append(frame.f_lineno - frame.f_code.co_firstlineno)
            return tracer
        return None

    def program():
        with stagemap.record():
            nap(0)
        return sys.gettrace()

    sys.settrace(tracer)
    try:
        assert program() is tracer
    finally:
        sys.settrace(earlier[0])
    assert 3 in seen
    assert (sys.gettrace(), threading.gettrace(), ThreadPoolExecutor.submit) == earlier


def test_a_debugger_within_the_block_makes_the_rest_uncertain():
    def debugger(*_):
        return None

    try:
        with pytest.warns(StagemapWarning, match="took the recorder's place"), stagemap.record() as ws:
            sys.settrace(debugger)  # breakpoint
            sys._getframe().f_trace = None
            nap(0.02)
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(None)
    assert lines(ws).uncertain_ms.sum() >= 19


def test_a_tight_loop_is_uncertain():
    rows = []
    for _ in range(5):  # a stall on the line is time that the clock does resolve
        with stagemap.record() as ws:
            for _ in range(2_000):
                count = 0  # tight
        rows.append(lines(ws).loc[line("tight")])
    row = min(rows, key=lambda row: row.time_ms)
    assert (row.calls, count) == (2_000, 0)
    assert row.uncertain_ms == row.time_ms > 0


def test_a_long_block_is_read_in_stretches_and_loses_nothing():
    x = torch.ones(4)
    with stagemap.record() as ws, torch.profiler.record_function("all"):
        kept = torch.ones(1000)  # early
        for _ in range(30_000):
            x = x.neg()  # often
    assert ws.timings(by="op").set_index("op").calls["neg"] == 30_000
    assert len(ws["eager"].nodes) < 20
    assert ws.timings(by="range").set_index("range").calls["all"] == 1
    assert ws.memory().set_index("location").loc[line("early")].tolist() == [kept.nbytes] * 2
    assert ws.memory().set_index("location").loc[line("often")].tolist() == [30_000 * 16, 32]


def fibonacci(n):
    if n < 2:
        return n
    a = fibonacci(n - 1)
    return a + fibonacci(n - 2)


def count(n):
    yield from range(n)


def test_recursion_and_generators_count_their_calls():
    with stagemap.record() as ws:
        fibonacci(18), sum(count(10))
    table = ws.timings(by="function").set_index("function")
    assert table.calls["test_record.py:fibonacci"] == 8361
    assert table.calls["test_record.py:count"] == 1
    assert table.total_ms["test_record.py:fibonacci"] == pytest.approx(
        table.time_ms["test_record.py:fibonacci"]
    )
    assert len(ws["eager"].nodes) < 100


def test_other_threads_keep_their_lines_and_operators():
    x, old = torch.ones(8, 8), ThreadPoolExecutor(1)
    old.submit(int).result()
    with old, stagemap.record() as ws:
        old.submit(attend, x).result()
        with ThreadPoolExecutor(2) as new:
            list(new.map(attend, [x] * 3))
        thread = threading.Thread(target=attend, args=(x,))
        thread.start()
        thread.join()
    assert lines(ws).calls[line("product")] == 5
    assert ws.timings(by="op").set_index("op").calls["matmul"] == 5
    memory = ws.memory().set_index("location")
    assert memory.allocated_bytes[line("product")] == 5 * 16 * 16 * 4
    assert memory.peak_bytes.isna().all()


def test_a_thread_that_outlasts_the_block_is_left_as_it_was():
    go_on, after = threading.Event(), []

    def worker():
        attend(torch.ones(2, 2))
        started.set()
        go_on.wait()
        nap(0)
        after.extend([sys.gettrace(), torch.autograd._profiler_enabled()])

    started, thread = threading.Event(), threading.Thread(target=worker)
    with stagemap.record() as ws:
        thread.start()
        started.wait()
    go_on.set()
    thread.join()
    assert after == [threading.gettrace(), False]
    assert lines(ws).calls[line("product")] == 1


def test_coroutines_and_an_exit_stack():
    async def task():
        await asyncio.sleep(0)
        nap(0.01)

    async def serve():
        with contextlib.ExitStack() as stack:
            ws = stack.enter_context(stagemap.record())
            await asyncio.gather(task(), task())
            attend(torch.ones(2, 2))
        return ws

    table = lines(asyncio.run(serve()))
    assert (table.calls[line("nap")], table.calls[line("product")]) == (2, 1)
    assert table.time_ms[line("nap")] >= 19.9


def test_nothing_is_kept_alive():
    with stagemap.record() as ws:
        net = Net()
        result = weakref.ref(net(torch.ones(8, 32)))
        model = weakref.ref(net)
        del net
        gc.collect()
        freed = model() is None, result() is None
    assert freed == (True, True)
    assert "head" in set(ws.timings().module)


def test_one_recording_at_a_time():
    with stagemap.record(), pytest.raises(StagemapError, match="being recorded already"), stagemap.record():
        pass
    with (
        torch.profiler.profile(),
        pytest.raises(StagemapError, match="profiler is running"),
        stagemap.record(),
    ):
        pass
    with stagemap.record() as ws:
        np.ones(3)
    assert len(ws) == 1


SCRIPT = """\
import sys, threading
print("torch" in sys.modules, sys.argv[1:], __name__)
import torch
old = torch.ones(9)
def work(x):
    return x @ x
for batch in torch.utils.data.DataLoader([1, 2], 2, num_workers=int(sys.platform == "linux")):
    work(torch.ones(64, 64))
threading.Timer(0.05, work, [torch.ones(64, 64)]).start()
sys.exit(7)
"""


def test_the_command_runs_a_script_as_python_would(tmp_path):
    (tmp_path / "infer.py").write_text(SCRIPT)
    words = ["record", "--format", "json", "-o", "run.stagemap", "infer.py", "--format", "x"]
    ran = subprocess.run(
        [sys.executable, "-m", "stagemap", *words], cwd=tmp_path, capture_output=True, text=True
    )
    assert (ran.returncode, ran.stderr) == (7, "False ['--format', 'x'] __main__\n")
    rows = {row["location"]: row for row in json.loads(ran.stdout)}
    assert (rows["infer.py:6"]["code"], rows["infer.py:6"]["calls"]) == ("return x @ x", 2)
    memory = stagemap.open(tmp_path / "run.stagemap").memory().set_index("location")
    assert memory.allocated_bytes["infer.py:6"] == 2 * 64 * 64 * 4


def test_the_command_shows_a_failure_and_what_ran(tmp_path, capsys):
    (tmp_path / "bad.py").write_text("import time\ntime.sleep(0.01)\n1 / 0\n")
    assert main(["record", str(tmp_path / "bad.py")]) == 1
    shown = capsys.readouterr()
    assert "ZeroDivisionError" in shown.err
    assert "runpy" not in shown.err
    assert shown.out.splitlines()[1].split()[::7] == ["bad.py:2", "time.sleep(0.01)"]
    assert main(["record", str(tmp_path / "absent.py")]) == 2


def test_nothing_is_printed_and_torch_is_not_needed():
    block = "with stagemap.record() as ws:\n del old\n {}\nprint(list(ws.timings(by='op').op).count('{}'))"
    with_torch = "import torch, stagemap; old = torch.ones(9)\n" + block.format("torch.ones(3).neg()", "neg")
    without = "import sys; sys.modules['torch'] = old = None; import stagemap\n" + block.format(
        "sum(range(9))", "(python)"
    )
    for code in (with_torch, without):
        ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        assert (ran.stdout, ran.stderr) == ("1\n", "")


def test_the_cell_magic():
    cells = [
        "import stagemap, time",
        "def slow():\n    time.sleep(0.02)",
        "%%stagemap ws\n\nx = 1\nslow()",
        "table = ws.timings(by='location'); print(x, table.location[0], table.code[0], 'In[3]:4' in "
        "set(table.location))",
    ]
    code = "from IPython import InteractiveShell\nshell = InteractiveShell.instance()\n"
    code += f"for cell in {cells!r}: shell.run_cell(cell, store_history=True).raise_error()"
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "The slowest lines of 'eager'" in ran.stdout, ran.stderr
    assert ran.stdout.splitlines()[-1] == "1 In[2]:2 time.sleep(0.02) True"


@dataclasses.dataclass
class Unhashable(nn.Module):
    def __post_init__(self):
        super().__init__()
        self.inner = torch.jit.script(nn.Linear(2, 2))

    def forward(self, x):
        return self.inner(x)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_scripted_module_within_one_without_a_hash():
    net = Unhashable()
    with stagemap.record() as ws:
        net(torch.ones(2))
    assert operators(ws).set_index("op").module["linear"] == "inner"


def test_ctrl_c_while_a_stretch_is_read_loses_nothing(monkeypatch):
    from stagemap.measure.recorder.tally import Tally

    add, x, done, pending = Tally.add, torch.ones(2), 0, [signal.SIGINT]

    def interrupted(*arguments):
        while pending:
            signal.raise_signal(pending.pop())
        add(*arguments)

    monkeypatch.setattr(Tally, "add", interrupted)
    with pytest.raises(KeyboardInterrupt), stagemap.record() as ws:
        while True:
            x.neg()
            done += 1
    assert ws.timings(by="op").set_index("op").calls["neg"] in (done, done + 1)


def test_a_profiler_of_the_programs_own_works_and_the_rest_is_uncertain():
    x = torch.ones(4, 4)
    with pytest.warns(StagemapWarning, match="starts torch's profiler itself"), stagemap.record() as ws:
        x.neg()
        with torch.profiler.profile() as own:
            x.exp()
        nap(0.01)
    assert "aten::exp" in {event.name for event in own.events()}
    assert operators(ws).op.tolist() == ["neg"]
    assert lines(ws).uncertain_ms[line("nap")] >= 9.9


def test_a_compiled_function_that_runs_too_long_for_one_stretch(monkeypatch):
    monkeypatch.setattr("stagemap.measure.recorder.threads._MOST_EVENTS_WITHIN", 20_000)

    @torch.compiler.disable
    def spin():
        for _ in range(200_000):
            pass  # spin

    def broken(x):
        y = x.sin()
        spin()
        return y

    compiled, x = torch.compile(broken, backend="eager"), torch.ones(2)
    compiled(x)
    with pytest.warns(StagemapWarning, match="too many lines of Python"), stagemap.record() as ws:
        compiled(x)
        nap(0.02)
        x.neg()
    assert operators(ws).op.tolist() == ["sin", "neg"]
    assert lines(ws).calls[line("spin")] == 200_000


def test_a_wait_for_another_thread_counts_once():
    @torch.library.custom_op("ours::slow", mutates_args=())
    def slow(x: torch.Tensor) -> torch.Tensor:
        nap(0.2)
        return x.clone()

    x = slow(torch.ones(2))
    with ThreadPoolExecutor(1) as pool, stagemap.record() as ws:
        pool.submit(lambda: torch.ops.ours.slow(x)).result()  # waits
        nap(0.05)
    table = lines(ws)
    assert table.time_ms[line("waits")] >= 199
    assert table.python_ms[line("waits")] < table.time_ms[line("waits")] / 2
    assert table.python_ms[line("nap")] >= 49


def test_two_recordings_are_linked_by_their_lines():
    def recorded(*, longer):
        x = torch.ones(2, 2)
        with stagemap.record() as ws:
            if longer:
                x.neg()
            nap(0.01)
            attend(x)
        return ws

    both = stagemap.Workspace({"a": recorded(longer=False), "b": recorded(longer=True)})
    links = both.mapping("a", "b").dropna(subset=["source", "target"])
    assert (links.source_op == links.target_op).all()
    assert {line("nap"), line("product")} <= set(links.source_location)
    assert "neg" not in set(links.target_op)


def test_coverage_in_c_keeps_its_place():
    """Such a tracer keeps a stack of its own, which must hold the program's frame again afterwards."""

    class Tracer:
        def __init__(self):
            self.stack, self.lines = [], []

        def __call__(self, frame, event, arg):
            if event == "call":
                self.stack.append(frame.f_code)
            elif event == "return":
                self.stack.pop()
            elif event == "line" and frame.f_code is program.__code__:
                self.lines.append(self.stack[-1] is frame.f_code)
            return self

    def program():
        with stagemap.record():
            nap(0)
        return 1

    tracer, earlier = Tracer(), sys.gettrace()
    sys.settrace(tracer)
    program()
    sys.settrace(earlier)
    assert (tracer.lines, tracer.stack) == ([True, True], [])


def test_it_maps_to_an_engine_without_the_model_between():
    folder = examples.folder("resnet")
    net = torch.export.load(folder / "model.pt2")
    module, (args, _) = net.module(), net.example_inputs or ((torch.ones(1, 3, 64, 64),), {})
    with torch.no_grad(), stagemap.record() as ws:
        module(*args)
    ws.add(stagemap.load(folder / "build.log"))
    links = ws.mapping("eager", "tensorrt").query("source_op == 'conv2d'")
    assert links.target.str.contains("Conv").tolist() == [True] * 6
    assert links.target.is_unique


def test_collecting_the_recorder_s_objects_is_no_line_s_time():
    class Slow:
        __del__ = staticmethod(functools.partial(time.sleep, 0.3))  # stands for many objects

        def __init__(self):
            self.itself = self

    callbacks = gc.callbacks[:]
    gc.disable()
    try:
        with stagemap.record() as ws:
            Slow()
            gc.collect(1)  # first
            Slow()
            gc.collect(1)  # second
    finally:
        gc.enable()
    times = lines(ws).time_ms
    assert times[line("first")] < 300 <= times[line("second")] + 1
    assert gc.callbacks == callbacks
