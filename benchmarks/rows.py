"""The rows of the table in docs/performance.md: what is run, and the target that it is held to."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import synthetic
from measure import Figures, medians, process, script

import stagemap

BLOCK = "model.model.layers.7"


class Row(NamedTuple):
    work: str
    ours: str
    against: str
    target: str
    met: bool | None  # None if the peer that the target depends on was not run
    load: float


@dataclass
class Bench:
    corpus: Path
    scratch: Path
    repeat: int
    peers: Path | None  # their Python
    slow_peers: bool  # Netron and onnx_diagnostic, which take minutes and gigabytes

    def llama(self, *names: str) -> list[Path]:
        return [self.corpus / "large" / name for name in names]

    def tasks(self, *tasks: tuple[str | Path, ...]) -> list[Figures]:
        return medians(self.repeat, *(partial(script, "tasks.py", *task) for task in tasks))

    def peer_task(self, repeat: int, *task: str | Path) -> Figures | None:
        if self.peers is None:
            return None
        return medians(repeat, partial(script, "tasks.py", *task, python=self.peers))[0]


def seconds(figures: Figures, prefix: str = "") -> str:
    wall, cpu = figures[f"{prefix}wall_s"], figures[f"{prefix}cpu_s"]
    digits = 3 if wall < 0.1 else 2 if wall < 10 else 0
    return f"{wall:.{digits}f} s (CPU {cpu:.{digits}f})"


def first_picture(bench: Bench) -> Iterator[Row]:
    files = bench.llama("model.pt2", "dynamo.onnx")
    view = partial(script, "first_picture.py")
    runs = [partial(view, "stagemap", *files)]
    if bench.peers:
        runs.append(partial(view, "explorer", files[1], "--python", bench.peers))
    ours, *explorer = medians(bench.repeat, *runs)
    text, against, met = f"{seconds(ours)}, of which {ours['browser_s']:.2f} s in the browser", "", None
    if bench.peers:
        ratio = ours["wall_s"] / explorer[0]["wall_s"]
        against = f"ONNX alone: Model Explorer {seconds(explorer[0])}"
        if bench.slow_peers:
            against += f", Netron {seconds(view('netron', files[1], '--python', bench.peers))}"
        text, met = f"{text}; {ratio:.2f} of Model Explorer's", ratio <= 0.4
    work = "New process to first picture: `.pt2` and ONNX, mapped"
    yield Row(work, text, against, "0.4 of Model Explorer's time", met, ours["load"])


def warm_kernel(bench: Bench) -> Iterator[Row]:
    ours, imports = bench.tasks(("warm_page", *bench.llama("model.pt2", "dynamo.onnx")), ("imports",))
    against = f"importing pandas, onnx and anywidget {seconds(imports)}"
    work, met = "The same in a warm kernel, up to the written page", ours["wall_s"] <= imports["wall_s"]
    yield Row(work, seconds(ours), against, "no longer than those imports", met, ours["load"])


def align(bench: Bench) -> Iterator[Row]:
    files = bench.llama("dynamo_raw.onnx", "dynamo.onnx")
    (ours,) = bench.tasks(("align", *files))
    text, against, met = f"{seconds(ours)}, {ours['peak_mb']:.0f} MB", "", None
    if bench.slow_peers and (peer := bench.peer_task(1, "diagnostic_align", *files)):
        ratio = peer["wall_s"] / ours["wall_s"]
        against = f"onnx_diagnostic {seconds(peer)}, {peer['peak_mb']:,.0f} MB"
        text, met = f"{text}; {ratio:.0f} times faster", ratio >= 50 and ours["peak_mb"] < 400
    work = "Read and align raw and optimised ONNX"
    yield Row(work, text, against, "50 times faster, under 400 MB", met, ours["load"])


def read_pt2(bench: Bench) -> Iterator[Row]:
    files = bench.llama("model.pt2")
    (ours,) = bench.tasks(("read", *files))
    text, against, met = seconds(ours), "", None
    if peer := bench.peer_task(min(bench.repeat, 3), "torch_read", *files):
        ratio = peer["wall_s"] / ours["wall_s"]
        text, against = f"{text}; {ratio:.0f} times faster", f"`torch.export.load` {seconds(peer)}"
        met = ratio >= 40
    yield Row("Read the `.pt2`", text, against, "40 times faster", met, ours["load"])


def engine(bench: Bench) -> Iterator[Row]:
    layers = bench.corpus / "tensorrt/vggt/report.json"
    (ours,) = medians(bench.repeat, partial(script, "first_picture.py", "stagemap", layers))
    text = f"{ours['browser_s']:.2f} s in the browser, {seconds(ours)} from a new process"
    met = ours["browser_s"] <= 1
    yield Row("Draw a 700-layer engine", text, "TREx not run", "1 s in the browser", met, ours["load"])


def view(bench: Bench) -> Iterator[Row]:
    run = partial(script, "view.py")
    llama, folded, flat = medians(
        bench.repeat,
        partial(run, *bench.llama("model.pt2", "dynamo_raw.onnx", "dynamo.onnx"), "--block", BLOCK),
        partial(run, "--synthetic", "100000"),
        partial(run, "--synthetic", "100000", "--flat"),
    )
    ready, select, opening, fps = (llama[key] for key in ("ready_s", "select_ms", "open_ms", "fps"))
    size = Path(stagemap.__file__).with_name("view").joinpath("app.js").stat().st_size / 1000
    for work, ours, target, met in (
        ("The page of all three Llama stages draws", f"{ready:.2f} s", "under 1 s", ready < 1),
        ("Select a block there", f"{select:.0f} ms", "under 100 ms", select < 100),
        ("Open a block there", f"{opening:.0f} ms", "under 100 ms", opening < 100),
        ("Pan there, with every module open", f"{fps:.1f} frames a second", "60", round(fps) >= 60),
        ("Size of the front end", f"{size:.0f} KB", "under 200 KB", size < 200),
    ):
        yield Row(work, ours, "", target, met, llama["load"])
    text = f"{folded['ready_s']:.2f} s in modules, {flat['ready_s']:.2f} s with none"
    met = max(folded["ready_s"], flat["ready_s"]) < 5
    yield Row("100,000 synthetic nodes draw", text, "", "under 5 s", met, flat["load"])


def scale(bench: Bench) -> Iterator[Row]:
    raw, optimised = bench.llama("dynamo_raw.onnx", "dynamo.onnx")
    for copies in (1, 10):
        synthetic.chain(raw, bench.scratch / f"raw{copies}.onnx", copies, names=True)
    for names in (True, False):
        tasks = []
        for copies in (1, 10):
            second = bench.scratch / f"{'named' if names else 'nameless'}{copies}.onnx"
            synthetic.chain(optimised, second, copies, names=names)
            tasks.append(("align", bench.scratch / f"raw{copies}.onnx", second))
        small, large = bench.tasks(*tasks)
        time, memory = (large[key] / small[key] for key in ("wall_s", "grown_mb"))
        ours, against = (
            f"{seconds(run)}, {run['grown_mb']:.0f} MB, {run['linked']:.1%} linked" for run in (large, small)
        )
        yield Row(
            f"Ten times the nodes, {'with' if names else 'without'} names",
            f"{ours}; {time:.1f} times the time, {memory:.1f} times the memory",
            f"one copy: {against}",
            "at most 13 times each",
            max(time, memory) <= 13,
            large["load"],
        )


def weights(bench: Bench) -> Iterator[Row]:
    for kind, suffix, make in (
        ("ONNX", "onnx", synthetic.heavy_onnx),
        ("`.pt2`", "pt2", synthetic.heavy_pt2),
    ):
        path = bench.scratch / f"heavy.{suffix}"
        make(path)
        work = f"New process to the node table: {kind} with {path.stat().st_size / 1e9:.1f} GB of weights"
        (ours,) = bench.tasks(("node_table", path))
        path.unlink()
        text = f"{seconds(ours, 'process_')}, {ours['peak_mb']:.0f} MB"
        met = ours["process_wall_s"] < 3 and ours["peak_mb"] < 500
        yield Row(work, text, "", "under 3 s and 500 MB", met, ours["load"])


def start(bench: Bench) -> Iterator[Row]:
    def whole(*command: str | Path) -> Figures:
        return process(*command)[0]

    bare, *results = medians(
        bench.repeat * 4,
        partial(whole, sys.executable, "-c", "pass"),
        partial(whole, sys.executable, "-c", "import stagemap"),
        partial(whole, Path(sys.executable).with_name("stagemap"), "--help"),
    )
    for work, ours in zip(("`import stagemap`", "`stagemap --help`"), results, strict=True):
        against, met = f"bare Python {seconds(bare, 'process_')}", ours["process_wall_s"] <= 0.15
        yield Row(f"New process: {work}", seconds(ours, "process_"), against, "0.15 s", met, ours["load"])


_ALL = (first_picture, warm_kernel, align, read_pt2, engine, view, scale, weights, start)
BENCHMARKS: dict[str, Callable[[Bench], Iterator[Row]]] = {run.__name__: run for run in _ALL}
WITH_PEERS = {"first_picture", "align", "read_pt2"}
