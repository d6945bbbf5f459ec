"""No unit is guessed, no total is taken for one inference, and nested times count once. All is synthetic."""

import json

import pandas as pd
import pytest
from engine_texts import profile_rows, times
from synthetic_layers import layer, two_blocks

import stagemap
from stagemap import StagemapError, StagemapWarning, Workspace

pytestmark = pytest.mark.filterwarnings("error::stagemap.StagemapWarning", "ignore:.*without its layer file")

ONE = {"a": 4.0, "b": 1.0, "c": 2.0}


def engine(names="abc"):
    return [layer(name, "kgen", [], []) for name in names]


def timed(profile, **options):
    return times(Workspace([engine(), profile], **options)[0])


def table(header, *rows):
    return "".join(
        f"{name},{row}\n" for name, row in zip(("name", *"abc", "Total"), (header, *rows), strict=False)
    )


@pytest.mark.parametrize(
    "profile",
    [
        table("CPU total (ms),# of Calls", "400,800", "100,100", "200,100"),
        table("total_ms,num_calls", "400,800", "100,100", "200,100", "700,1000"),
        table("sum_us,count", "8000,2", "2000,2", "4000,2"),
        table("total_ms,iterations,calls", "40,10,80", "10,10,20", "20,10,20"),
        table("mean_ms,instances", "0.5,800", "1,100", "2,100"),
        table("ms per call,ncalls", "0.5,800", "1,100", "2,100"),
        table("mean_ms,calls per inference", "0.5,8", "1,1", "2,1"),
        table("mean_ms,runs", "4,100", "1,100", "2,100"),
        table("ms_per_inference,calls", "4,800", "1,100", "2,100"),
        table("time_ms,calls", "4,1", "1,1", "2,1"),
        table("time_ms,param count", "4,10", "1,20", "2,30"),
        table("self_ms,total_ms", "4,9", "1,9", "2,9"),
        "Times in ms\nLatency (s): 5\n" + table("time_ms", 4, 1, 2),
        {"time_us": {"a": 4000, "b": 1000, "c": 2000}},
        json.dumps({"time_s": [["a", 0.004], ["b", 0.001], ["c", 0.002]]}),
        {"runs": 10, "total_ms": {"a": 40, "b": 10, "c": 20}},
        {"a": [4, 4], "b": [1, 1], "c": [2, 2], "total": [7, 7]},
    ],
    ids=range(17),
)
def test_the_time_of_one_inference(profile):
    assert timed(profile) == pytest.approx(ONE)


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        (table("duration", 4, 1, 2), "'duration' names no unit.*time_ms"),
        (pd.Series(ONE), "names no unit.*Series"),
        ({"time": ONE}, "names no unit"),
        (dict.fromkeys(ONE, 0.0005), "hardly in milliseconds"),
        (json.dumps(dict.fromkeys(ONE, 500)), "hardly in milliseconds"),
        ("All times in microseconds\n" + table("time_ms", 4, 1, 2), "gives the unit 'microseconds'"),
        (table("total_ms", 4, 1, 2), "runs=N"),
        (table("total_ms,calls", "4,100", "1,800", "2,800"), "runs=N"),
        (table("mean_ms,calls", "4,100", "1,100", "2,150"), "runs=N"),
        (table("time_ms,calls", "4,100", "1,100", "2,100"), "may be a total or a mean"),
        ("name;total_ms;calls\na;4;1.000\nb;1;1.000\nc;2;1.000\n", "decimal mark is unclear"),
        ([("a", 4.0), *[("b", 0.1), ("c", 0.2)] * 10], "inferences or the turns of a loop.*runs=N"),
        ([("a", 4.0), *[("b", 0.5), ("c", 1.0)] * 2], "inferences or the turns of a loop.*runs=N"),
    ],
    ids=range(13),
)
def test_a_doubt_is_an_error(profile, message):
    with pytest.raises(StagemapError, match=message):
        timed(profile)


@pytest.mark.parametrize(
    ("profile", "runs"),
    [
        (table("total_ms", 40, 10, 20), 10),
        (table("total_ms,calls", "40,80", "10,80", "20,80"), 10),
        ([("a", 4.0), *[("b", 0.1), ("c", 0.2)] * 10], 1),
    ],
)
def test_the_user_may_count_the_runs(profile, runs):
    assert timed(profile, runs=runs) == pytest.approx(ONE)


def test_a_row_without_a_time_leaves_a_gap():
    profile = table("time_ms", 4, "n/a", 2)
    assert timed(profile) == {"a": 4, "c": 2}
    with pytest.raises(StagemapError, match="no time in 1 of its rows, such as 'b'"):
        Workspace([profile])


LEAVES = {"net.a.conv": 4.0, "net.b.conv": 6.0}


@pytest.mark.parametrize("with_model", [True, False])
@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize(
    ("outer", "own"),
    [
        ({"net": 10}, {"net": 0}),
        ({"net.a": 5, "net.b": 6, "net": 13}, {"net.a": 1, "net.b": 0, "net": 2}),
        ({"net.a": 5, "net": 0, "": 12}, {"net.a": 1, "net": 0, "(unnamed)": 1}),
        ({"net": 11, "Total": 11}, {"net": 1}),
        ({"net": 11, "total": 12}, {"net": 1, "(not timed)": 1}),
        ({"net.a": 5, "net.b": 0.5, "net": 1}, {"net.a": 5, "net.b": 0.5, "net": 1}),
    ],
    ids=["level missing", "all levels", "root", "total", "larger total", "exclusive"],
)
def test_hooks_on_nested_modules_count_once(outer, own, repeats, with_model):
    rows = list((LEAVES | outer).items()) * repeats
    ws = Workspace([two_blocks(), rows] if with_model else [rows])
    assert times(ws["profile"]) == pytest.approx(LEAVES | own)


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_module_that_is_called_twice(repeats):
    rows = [("a.x", 1.0), ("a", 2.0), ("a.x", 5.0), ("a", 7.0), ("b", 1.0), ("c", 1.0), ("d", 1.0)]
    assert Workspace([rows * repeats]).timings(by="node").time_ms.sum() == pytest.approx(12)


def test_a_module_s_own_time_goes_to_the_nodes_that_no_other_row_has():
    table = Workspace([two_blocks(), LEAVES | {"net.a": 7}]).timings(depth=2)
    assert table.set_index("module").time_ms.to_dict() == pytest.approx({"net.a": 7, "net.b": 6})


def test_dotted_names_of_layers_do_not_nest():
    rows = {"conv": 5.0, "conv.1": 2.0}
    assert times(stagemap.load((engine(rows), rows))) == times(stagemap.load(profile_rows(rows))) == rows
    assert times(stagemap.load(pd.Series(rows, name="self_ms"))) == rows


def test_a_table_that_nests_only_in_part_is_refused():
    with pytest.raises(StagemapError, match=r"'c' takes less.*self_ms"):
        Workspace([{"a": 2, "a.x": 1, "b": 2, "b.x": 1, "c": 1, "c.x": 2}])


SPANS = [("net", 0, 10), ("a", 0, 5), ("act", 3, 2), ("act", 6, 1), ("post", 10, 4)]


@pytest.mark.parametrize("kind", ["X", "BE"])
def test_a_trace_s_nested_events_count_once(kind):
    events = [{"ph": "X", "name": "copy", "tid": 2, "ts": 1.7e15, "dur": 3000}]
    for name, start, ms in SPANS:
        common = {"name": name, "tid": 1, "ts": 1.7e15 + 1000 * start}
        ends = [common | {"ph": "B"}, {"ph": "E", "tid": 1, "ts": common["ts"] + 1000 * ms}]
        events += ends if kind == "BE" else [common | {"ph": "X", "dur": 1000 * ms}]
    expected = {"copy": 3, "net": 4, "a": 3, "act": 2, "act#2": 1, "post": 4}
    assert times(Workspace([events], runs=1)[0]) == pytest.approx(expected)
    with pytest.raises(StagemapError, match="lacks its beginning or its end"):
        Workspace([[*events, {"ph": "B", "name": "open", "ts": 2e15}]])


def test_a_trace_with_a_loop_or_several_runs_gives_only_shares():
    events = [{"ph": "X", "name": name, "dur": 1000} for name in "abcbc"]
    with pytest.warns(StagemapWarning, match="runs=N"):
        assert stagemap.load((engine(), events)).profile.percent.tolist() == pytest.approx([20, 40, 40])
