"""`stagemap.compare` of two callables. Where a test has the fixture `machine`, its clocks are synthetic."""

import itertools
import math
import random
import subprocess
import sys
import time
import types

import numpy as np
import pandas as pd
import pytest

import stagemap
from stagemap import StagemapError, StagemapWarning


class Machine:
    """Clocks that move only when a program says so. `speed` and `rival` are factors by the time so far."""

    def __init__(self):
        self.wall = self.cpu = self.others = self.queued = 0.0
        self.waits = 0
        self.speed = self.rival = lambda seconds: 1.0

    def work(self, ms, threads=1):
        seconds = ms / 1000 * self.speed(self.wall)
        self.cpu, self.others = self.cpu + seconds, self.others + seconds * (threads - 1)
        queued = seconds * (self.rival(self.wall) - 1)
        self.wall, self.queued = self.wall + seconds + queued, self.queued + queued

    def sleep(self, seconds):
        self.wall, self.waits = self.wall + seconds, self.waits + 1

    def program(self, ms, noise=0.0, seed=0):
        draw = random.Random(seed).lognormvariate
        return lambda: self.work(ms * draw(0, noise))


@pytest.fixture
def machine(monkeypatch):
    found = Machine()
    clocks = types.SimpleNamespace(
        perf_counter=lambda: found.wall,
        monotonic=lambda: found.wall,
        thread_time=lambda: found.cpu,
        process_time=lambda: found.cpu + found.others,
        sleep=found.sleep,
    )
    for module in ("_helpers.clocks", "measure.paired.turns", "measure.paired.side"):
        monkeypatch.setattr(f"stagemap.{module}.time", clocks)
    monkeypatch.setattr("stagemap._helpers.clocks._waits", lambda: found.waits)
    monkeypatch.setattr("stagemap._helpers.clocks._queued_s", lambda: found.queued)
    monkeypatch.setattr("stagemap._helpers.clocks._processors", lambda: 8)
    return found


@pytest.mark.parametrize(
    ("ms", "verdict"), [(10, "same"), (10.15, "same"), (10.3, "slower"), (11, "slower"), (5, "faster")]
)
def test_the_ratio_and_its_interval(machine, ms, verdict):
    change = stagemap.compare(machine.program(10), machine.program(ms))
    assert (change.verdict, change.ratio) == (verdict, pytest.approx(ms / 10))
    assert change.interval == pytest.approx((ms / 10 * math.exp(-0.01), ms / 10 * math.exp(0.01)))
    assert change.workspace.summary().latency_ms.tolist() == pytest.approx([10, ms])
    assert change.lines[["time_ms_a", "time_ms_b"]].sum().tolist() == pytest.approx([10, ms], rel=1e-3)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("ms", "verdict"), [(10, "same"), (11, "slower")])
def test_drift_noise_and_stalls_decide_nothing(machine, seed, ms, verdict):
    stalls = random.Random(seed)
    machine.speed = lambda seconds: (
        (1.5 + math.sin(seconds * 2 + seed)) * (20 if stalls.random() < 0.002 else 1)
    )
    change = stagemap.compare(machine.program(10, 0.05, seed), machine.program(ms, 0.05, seed + 100))
    assert change.verdict == verdict and change.interval[0] < ms / 10 < change.interval[1]


@pytest.mark.parametrize("period", [2, 3, 10])
def test_a_call_that_is_slow_now_and_then_counts_in_full(machine, period):
    calls = itertools.count()
    change = stagemap.compare(
        machine.program(20), lambda: machine.work(20 + 10 * period * (next(calls) % period == 0))
    )
    assert change.verdict == "slower" and change.interval[0] < 1.5 < change.interval[1]


def test_the_budget_ends_in_unknown(machine):
    change = stagemap.compare(machine.program(20, 0.8, 1), machine.program(20, 0.8, 2), budget=2)
    assert change.verdict == "unknown" and change.interval[0] < 0.95 and change.interval[1] > 1.05
    assert repr(change).startswith("Unknown: ") and "Raise the budget" in repr(change)
    brief = stagemap.compare(machine.program(20), machine.program(40), budget=0)
    assert (brief.verdict, brief.ratio, brief.interval) == ("unknown", pytest.approx(2), (0, math.inf))


def test_a_slow_model_gets_a_verdict_from_four_turns(machine):
    change = stagemap.compare(machine.program(20_000), machine.program(10_000))
    assert change.verdict == "faster" and "Each side had 4 turns" in repr(change)


@pytest.mark.parametrize("sleep_ms", [0, 5])
def test_what_a_rival_takes_is_taken_off(machine, sleep_ms):
    draw = random.Random(0)
    machine.rival = lambda _: draw.choice([1, 3])

    def after():
        machine.work(11 - sleep_ms)
        if sleep_ms:
            machine.sleep(sleep_ms / 1000)

    change = stagemap.compare(machine.program(10), after)
    assert (change.verdict, change.ratio) == ("slower", pytest.approx(1.1))
    assert "which is taken off" in " ".join(repr(change).split())


def test_spreading_the_work_is_a_gain_though_it_costs_cpu_time(machine):
    machine.rival = lambda _: 2.0
    change = stagemap.compare(machine.program(10), lambda: machine.work(5, threads=4))
    assert change.ratio == pytest.approx(0.5) and "cannot be taken off" in " ".join(repr(change).split())


def test_real_sleeps_take_turns():
    calls = []
    change = stagemap.compare(
        lambda: (calls.append("a"), time.sleep(0.02)), lambda: (calls.append("b"), time.sleep(0.1))
    )
    assert change.verdict == "slower"
    assert sum(a != b for a, b in itertools.pairwise(calls)) > 8


def test_a_saved_comparison_tells_the_same(machine, tmp_path, capsys):
    from stagemap.cli import main

    change = stagemap.compare(machine.program(10, 0.1, 1), machine.program(12, 0.1, 2))
    change.workspace.save(tmp_path / "change.stagemap")
    assert main(["compare", str(tmp_path / "change.stagemap"), "--format", "markdown"]) == 0
    assert capsys.readouterr().out == change.to_markdown() + "\n"
    assert main(["compare", str(tmp_path / "change.stagemap")]) == 0
    assert capsys.readouterr().out == repr(change) + "\n"


X = np.arange(1.0, 101.0)
DATES = pd.DataFrame({"at": pd.to_datetime(["2020-01-01", None]), "name": ["a", "b"]})


@pytest.mark.parametrize(
    ("before", "after", "error"),
    [
        (X, X, 0),
        (X, X * 1.001, 0.001),
        (X, X * 2, 1),
        (X, X[:50], math.inf),
        (X, X * np.nan, math.inf),
        ({"a": X, "b": -X}, {"b": -X, "a": X}, 0),
        ({"a": X, "b": -X}, (X, -X), 0),
        ((X, X), X, math.inf),
        (X, None, math.inf),
        ([1, 2, 3, 4], [1, 2, 3, 5], 0.25),
        ([1, 2], [1.0, 2.0], 0),
        ("a cat", "a dog", 1),
        (3.0, 3.3, 0.1),
        (None, None, None),
        ([(1, 2), (3, 4)], [(1, 2), (3, 4), (5, 6)], math.inf),
        ({"cat": 1, "dog": 2}, {"cow": 1, "pig": 2}, math.inf),
        ({"cat": 1}, {"cat": 1, "pig": 2}, math.inf),
        ([], [1, 2], math.inf),
        (None, X, math.inf),
        (pd.Series([1, 2], ["a", "b"]), pd.Series([1, 2], ["b", "a"]), 1),
        (pd.Series(X), X, 0),
        (DATES, DATES.copy(), 0),
        (DATES, DATES.assign(at=DATES["at"] + pd.Timedelta(days=1)), 0.5),
        (3e-7, 9e-7, 2),
        ([X, -X], np.stack([X, -X]), 0),
        ([[1.0, 2], [3, 4]], np.array([[1.0, 2], [3, 4]]), 0),
        (np.array([X, X[:2]], object), [X, X[:2]], 0),
    ],
)
def test_outputs_are_compared(machine, recwarn, before, after, error):
    change = stagemap.compare(lambda: machine.work(10) or before, lambda: machine.work(5) or after)
    assert (change.verdict, change.output_error) == ("faster", pytest.approx(error))
    differs = bool(error and error > 0.01)
    for form in (repr(change), change.to_markdown(), change._repr_html_()):
        assert ("Different outputs" in form[:80]) == differs and ("Faster" in form[:80]) != differs
    assert any("differ from those before" in str(each.message) for each in recwarn) == differs


def test_the_tolerance_can_be_raised(machine):
    change = stagemap.compare(
        lambda: machine.work(10) or X, lambda: machine.work(5) or X * 1.05, tolerance=0.1
    )
    assert repr(change).startswith("Faster") and change.output_error == pytest.approx(0.05)


def test_random_numbers_are_the_same_for_both_and_a_clock_is_not_compared(machine):
    def run():
        return machine.work(10) or {"drawn": np.random.rand(9), "at": machine.wall}

    state = np.random.get_state()[1].tolist()
    change = stagemap.compare(run, run)
    assert change.output_error == 0 and "'at' changes from run to run" in " ".join(repr(change).split())
    assert np.random.get_state()[1].tolist() == state


def test_every_call_gets_the_inputs_as_they_were_given(machine):
    seen, given = set(), [3, 1, 2]

    def sort(items, reverse):
        machine.work(10)
        seen.add(tuple(items))
        items.sort(reverse=reverse)

    with pytest.warns(StagemapWarning, match="differ"):
        stagemap.compare(lambda items: sort(items, False), lambda items: sort(items, True), (given,))
    assert seen == {(3, 1, 2)} and given == [3, 1, 2]


@pytest.mark.parametrize(
    ("make", "use"),
    [
        (lambda: pd.DataFrame({"a": [1.0, 2]}), lambda d: d.insert(0, "b", d.pop("a") * 2) or d.b.sum()),
        (lambda: pd.DataFrame({"a": [1.0, 2]}), lambda d: d.__imul__(2).a.sum()),
        (lambda: np.ma.array([1, 2], mask=[0, 1]), lambda a: a.__iadd__(1).sum()),
    ],
)
def test_other_kinds_of_input_are_put_back_too(machine, make, use):
    given, seen = make(), set()

    def run(value):
        machine.work(10)
        seen.add(use(value))

    stagemap.compare(run, lambda _: run(given), (given,))
    assert seen == {use(make())} == {use(given)}


@pytest.mark.parametrize("kind", [random.Random, np.random.default_rng, np.random.RandomState])
def test_a_generator_runs_on_between_calls_and_is_put_back_at_the_end(machine, kind):
    def program(draws):
        return lambda: machine.work(draws.uniform(8, 12))

    a, b = kind(1), kind(3)
    assert stagemap.compare(program(a), program(b)).verdict == "same"
    assert (a.random(), b.random()) == (kind(1).random(), kind(3).random())
    change = stagemap.compare(*[lambda draws: machine.work(10) or draws.random()] * 2, (a,))
    assert change.output_error == 0


def test_state_that_builds_up_after_the_first_run_is_another_output(machine):
    calls = itertools.count(1)
    with pytest.warns(StagemapWarning, match="differ"):
        change = stagemap.compare(
            lambda: machine.work(10) or 5.0, lambda: machine.work(5) or 5.0 * next(calls)
        )
    assert change.output_error == 1


@pytest.mark.parametrize("order", [1, -1])
def test_a_switch_on_a_shared_model_does_not_reach_the_other_side(machine, order):
    torch = pytest.importorskip("torch")
    models = {"net": torch.nn.Identity()}
    models["net"].ms = 10

    def quick():
        models["net"].ms = 2
        machine.work(models["net"].ms)

    change = stagemap.compare(*[lambda: machine.work(models["net"].ms), quick][::order])
    assert (change.ratio, models["net"].ms) == (pytest.approx(0.2**order), 10)


def test_modules_run_in_eval_mode_and_are_left_as_they_were():
    torch = pytest.importorskip("torch")

    class Cached(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = torch.nn.BatchNorm1d(4)
            self.register_buffer("position", torch.zeros(1))

        def forward(self, x, cache):
            assert (self.training, torch.is_grad_enabled(), self.position.item(), cache) == (
                False,
                False,
                0,
                [],
            )
            self.position += 1
            cache.append(x)
            return self.norm(x)

    a, b, cache = Cached(), Cached(), []
    change = stagemap.compare(a, b, (torch.ones(2, 4),), kwargs={"cache": cache}, budget=0.2)
    assert change.output_error == 0 and not change.lines.empty
    assert (a.training, b.position.item(), cache, torch.is_grad_enabled()) == (True, 0, [], True)


def test_within_a_recording_there_is_a_verdict_and_no_lines(machine):
    with stagemap.record():
        change = stagemap.compare(machine.program(10), machine.program(20))
    assert (
        change.verdict == "slower"
        and change.lines.empty
        and "The lines are not timed" in " ".join(repr(change).split())
    )


async def waits():
    return 1


@pytest.mark.parametrize(
    ("before", "after", "more", "said"),
    [
        (int, lambda: 1 / 0, {}, "after fails: ZeroDivisionError"),
        (lambda: (x for x in ()), int, {}, "before returns a generator"),
        (int, waits, {}, "after returns a coroutine"),
        (list, list, {"inputs": (iter([1]),)}, "would use up"),
        (int, "run.stagemap", {}, "One side is a callable"),
        ("old.py", "new.py", {}, "compare --run"),
        ("a.stagemap", "b.stagemap", {"inputs": 1}, "take no inputs"),
        (int, int, {"budget": "5"}, "budget is '5'"),
    ],
)
def test_what_cannot_be_compared_is_refused(before, after, more, said):
    with pytest.raises(StagemapError, match=said):
        stagemap.compare(before, after, **more)


def test_it_does_not_import_torch():
    code = (
        "import stagemap, sys, time\n"
        "change = stagemap.compare(lambda: time.sleep(0.1), lambda: time.sleep(0.01))\n"
        "print(change.verdict, len(change.lines) > 0, 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "faster True False\n", done.stderr
