"""Logs and tables as they really arrive: prefixed, interrupted, cut, or saved in another locale."""

import pytest
from engine_texts import (
    ENGINE,
    NAMES,
    STAMP,
    TIMES,
    assert_same_tables,
    layer_list,
    logged,
    profile_rows,
    profile_table,
    times,
    trtexec_log,
)

import stagemap
from stagemap import StagemapError, StagemapWarning

pytestmark = pytest.mark.filterwarnings(
    "error::stagemap.StagemapWarning", "ignore:.*names only", "ignore:.*without its layer file"
)

LOG = trtexec_log(layer_list(), profile_table())
NAMES_LOG = trtexec_log(layer_list(NAMES), profile_table())
STDERR = f"{STAMP} [W] [TRT] from another thread\n"


@pytest.mark.parametrize("log", [LOG, NAMES_LOG], ids=["detailed", "names"])
@pytest.mark.parametrize(
    "prefix",
    [
        "trt-1  | ",
        "#12 {n}.45 ",
        "2026-01-02T03:04:{n}.123456Z 01O ",
        "2026-01-02T03:04:05.{n}+01:00 stdout F ",
        "Jan {n:2} 03:04:05 jetson trtexec[812]: ",
        "build\tRun\t2026-01-02T03:04:05.{n}Z ",
        "0: ",
        "2026-01-02 03:04:05,{n} - build - INFO - ",
        "\x1b[32m\x1b[K",
        "<{n}> (no tool writes this) ~ ",
    ],
)
def test_any_prefix_on_every_line_is_found(log, prefix):
    prefixed = "".join(
        f"{prefix.format(n=n)}{line}".rstrip() + "\n" for n, line in enumerate(log.split("\n"))
    )
    assert_same_tables(stagemap.load(prefixed), stagemap.load(log))


@pytest.mark.parametrize("log", [LOG, NAMES_LOG], ids=["detailed", "names"])
def test_a_message_from_stderr_may_land_anywhere(log):
    whole = stagemap.load(log)
    for line in (log.index("Reformatting"), log.index("0.0500")):
        for at in (log.rfind("\n", 0, line) + 1, line, line + 3):
            assert_same_tables(stagemap.load(log[:at] + STDERR + log[at:]), whole)


@pytest.mark.parametrize("end", ["", "Bindings:"])
def test_a_log_that_lacks_its_head_says_so(end):
    tail = LOG[LOG.index("Name: Reformatting") :]
    tail = tail[: tail.index(end)] + logged("Starting inference") if end else tail[: tail.index(STAMP)]
    with pytest.warns(StagemapWarning, match="begins within its list of layers"):
        assert len(stagemap.load(tail).nodes) == 2


def test_two_profiles_in_a_log_are_two_stages():
    slower = {name: 5 * ms for name, ms in TIMES.items()}
    ws = stagemap.Workspace([LOG + trtexec_log(layer_list(), profile_table(slower))])
    assert [times(stage) for stage in ws] == [TIMES, slower]


def without_first(timed):
    rows = [
        row | {"percentage": 100 * row["averageMs"] / sum(timed.values())} for row in profile_rows(timed)[1:]
    ]
    return rows[1:]


@pytest.mark.parametrize(
    "profile",
    [
        profile_table({"a": 4.0, "b": 1.0, "c": 2.0, "d": 3.0}).replace("40.0   a", "lost"),
        without_first({"a": 4.0, "b": 1.0, "c": 2.0, "d": 3.0}),
        "name,time_ms\nb,1\nc,2\nd,3\nTotal,10\n",
    ],
    ids=["log", "json", "csv"],
)
def test_lost_rows_show_in_the_file_s_own_total(profile):
    assert times(stagemap.load(profile)) == pytest.approx({"b": 1, "c": 2, "d": 3, "(not timed)": 4})


def table(title, *cells):
    return "\n".join([f"name;{title}", *(f"{name};{cell}" for name, cell in zip(NAMES, cells, strict=True))])


def test_a_dot_marks_thousands_where_another_column_has_decimal_commas():
    stage = stagemap.load((ENGINE, table("time_us;percent", "8.004;21,2", "28.849;76,3", "950;2,5")))
    assert list(stage.profile.time_ms) == pytest.approx([8.004, 28.849, 0.95])


def test_a_dot_that_reads_two_ways_is_never_read_in_silence():
    with pytest.raises(StagemapError, match=r"'8\.004', so its decimal mark is unclear"):
        stagemap.load((ENGINE, table("time_us", "8.004", "28.849", "950")))
    with pytest.raises(StagemapError, match="decimal mark is unclear"):
        stagemap.load((ENGINE, table("ms", "1.250", "2.500", "3.125")))
    assert stagemap.load((ENGINE, table("ms", "1.250", "0.500", "3"))).profile.time_ms[0] == 1.25


@pytest.mark.parametrize("when", ["20260102-03:04:05.1", 1767323045.1])
def test_times_with_timestamps(when):
    samples = {name: [[ms / 2, when], [ms * 1.5, when]] for name, ms in TIMES.items()}
    assert times(stagemap.load((ENGINE, samples))) == pytest.approx(TIMES)


def test_a_log_copied_from_a_web_page():
    assert_same_tables(stagemap.load(LOG.replace(": Ref", ":\xa0Ref")), stagemap.load(LOG))
