"""`stagemap compare --run`, on real processes. The programs sleep, so that a busy machine changes nothing."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import stagemap
from stagemap.cli import main

BENCH = """\
import os, model

def build():
    print("chatter")
    with open("started.txt", "a") as note:
        print(os.getpid(), file=note)
    return model.run

if __name__ == "__main__":
    raise SystemExit("this part is for running it by hand")
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(old, new, *flags, bench=BENCH, within="."):
        for side, line in (("main", old), ("pr", new)):
            Path(side, within).mkdir(parents=True, exist_ok=True)
            Path(side, within, "bench.py").write_text(bench)
            Path(side, "model.py").write_text(
                f"import os, random\nfrom time import sleep\ndef run():\n    {line}\n"
            )
        status = main(["compare", "--run", f"main/{within}/bench.py", f"pr/{within}/bench.py", *flags])
        return status, *capsys.readouterr()

    return run


def test_a_slower_checkout_fails_the_gate_with_its_line(run):
    flags = "--fail-above", "5%", "--format", "markdown", "-o", "run.stagemap"
    status, out, err = run("return sleep(0.02)", "return sleep(0.2)", *flags)
    assert status == 1 and out.startswith("### Failed: `after` is") and "stagemap: failed: 'after'" in err
    diff = [line for line in out.splitlines() if line.startswith(("- ", "+ "))]
    assert [line.split()[-3:] for line in diff] == [
        ["4", "return", "sleep(0.02)"],
        ["4", "return", "sleep(0.2)"],
    ]
    assert "chatter" not in out + err
    started = [Path(side, "started.txt").read_text().split() for side in ("main", "pr")]
    assert len(set(started[0])) == len(set(started[1])) >= 4
    for pid in (*started[0], *started[1]) if os.name == "posix" else ():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)
    assert stagemap.open("run.stagemap").parents == {"before": None, "after": "before"}


def test_a_faster_one_passes_and_outputs_that_are_drawn_anew_are_not_compared(run):
    status, out, _ = run(
        "sleep(0.2); return random.random()", "sleep(0.02); return -1.0", "--fail-above", "5%"
    )
    assert status == 0 and out.startswith("Passed") and "changes from run to run" in " ".join(out.split())


@pytest.mark.parametrize(
    ("flags", "said"), [((), "the outputs differ"), (("--tolerance", "60%"), "could not be shown")]
)
def test_other_outputs_and_a_spent_budget_do_not_pass(run, flags, said):
    status, out, _ = run("return 2.0", "return 3.0", "--fail-above", "5%", "--budget", "0.01", *flags)
    assert status == 2 and out.startswith("Not judged: ") and said in out.splitlines()[0]


def test_a_program_gets_a_row_for_each_line(run):
    _, out, _ = run("sleep(0.01)", "sleep(0.02)", "--budget", "0.01", "--format", "json", "--by", "location")
    assert "pr/model.py:4" in [row["location"] for row in json.loads(out)]


@pytest.mark.parametrize(
    ("new", "bench", "said"),
    [
        ("1 / 0", BENCH, "pr/./bench.py fails: ZeroDivisionError"),
        (
            "print('last words'); os._exit(7)",
            BENCH,
            "pr/./bench.py exited with status 7.\n  chatter\n  last words",
        ),
        ("pass", "import absent", "fails at line 1: ModuleNotFoundError: No module named 'absent'"),
        ("pass", "def build(): return 3", "must define build()"),
        ("pass", "", "must define build()"),
    ],
)
def test_a_script_that_fails_is_an_error_with_its_cause(run, new, bench, said):
    status, out, err = run("pass", new, "--fail-above", "5%", bench=bench)
    assert (status, out) == (2, "") and said in err


@pytest.mark.parametrize("installed", ["pr", "third"])
def test_both_sides_must_not_import_one_copy(run, monkeypatch, installed):
    """As after `pip install -e`, with the scripts in a folder of their own."""
    Path("third").mkdir()
    Path("third/model.py").write_text("run = int")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath(installed), prepend=os.pathsep)
    status, _, err = run("pass", "sleep(1)", "--fail-above", "5%", within="benchmarks")
    assert status == 2 and "main/benchmarks/bench.py imports model from" in err


@pytest.mark.skipif(os.name != "posix", reason="it sends a signal")
def test_no_process_outlives_a_cancelled_job(tmp_path):
    psutil = pytest.importorskip("psutil")
    (script := tmp_path / "bench.py").write_text(
        "import os, time\nopen(f'{os.getpid()}.pid', 'w')\ntime.sleep(600)"
    )
    job = subprocess.Popen([sys.executable, "-m", "stagemap", "compare", "--run", script, script])
    while len(started := list(tmp_path.glob("*.pid"))) < 2 and job.poll() is None:
        time.sleep(0.05)
    workers = [psutil.Process(int(each.stem)) for each in started]
    job.terminate()
    job.wait()
    for worker in workers:
        with contextlib.suppress(psutil.NoSuchProcess):
            for _ in range(600):
                if worker.status() == psutil.STATUS_ZOMBIE:
                    break
                time.sleep(0.1)
            else:
                pytest.fail("a worker is still running")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--run a.py", "two scripts"),
        ("--run a.py b.py", "a.py is no file"),
        ("a.py b.py --budget 5", "go with --run"),
    ],
)
def test_wrong_usage(capsys, words, said):
    assert main(["compare", *words.split()]) == 2 and said in capsys.readouterr().err


def test_without_the_flag_no_script_is_executed(tmp_path, capsys):
    (script := tmp_path / "bench.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n")
    assert main(["compare", str(script), str(script)]) == 2 and "--run" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()
