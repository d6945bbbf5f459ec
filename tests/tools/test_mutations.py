"""Whatever happens to a file, every reader gives a stage that is fit for every use, or a StagemapError.

Set STAGEMAP_MUTATIONS to try more than the few that CI has time for.
"""

import contextlib
import gzip
import json
import math
import os
import random
import warnings

import pytest
from engine_texts import (
    ENGINE,
    TIMES,
    layer_list,
    nvtx_projection,
    ort_trace,
    parser_lines,
    profile_rows,
    profile_table,
    trtexec_log,
)
from max_texts import MLIR, maxviz
from mutations import mutated
from small_models import branching, members_of, pt2
from synthetic_layers import two_blocks

import stagemap
from stagemap import StagemapError, Workspace, examples

pytestmark = pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")

ROUNDS = int(os.environ.get("STAGEMAP_MUTATIONS", 8))
EXAMPLE = examples.folder("precisions")
BLOCKS = two_blocks().SerializeToString()
ORT_RUN = [("/net/a/conv/Conv", "FusedConv", 1, 10), ("t3_nchwc", "Conv", 20, 10)]
PROGRAM = next(
    text for name, text in members_of(EXAMPLE / "model.pt2").items() if name.endswith("s/model.json")
)

# The last source of each is damaged. A str with a slash is a path among the committed cases.
SAMPLES = {
    "pt2": [EXAMPLE / "model.pt2", PROGRAM],
    "onnx": [EXAMPLE / "model.onnx", EXAMPLE / "qdq.onnx"],
    "onnx as parent": [EXAMPLE / "int8.onnx", EXAMPLE / "qdq.onnx"],
    "onnx with branches": [branching().SerializeToString()] * 2,
    "onnx runtime's model": [EXAMPLE / "model.onnx", EXAMPLE / "fp32.onnx"],
    "onnx runtime's profile": [EXAMPLE / "fp32.onnx", EXAMPLE / "fp32.profile.json"],
    "onnx runtime's profile alone": [BLOCKS, ort_trace([ORT_RUN] * 3).encode()],
    "mlir": [MLIR.encode()] * 2,
    "maxviz": [json.dumps(maxviz()).encode()] * 2,
    "layers": [BLOCKS, json.dumps(ENGINE).encode()],
    "log": [trtexec_log(parser_lines(), layer_list(), profile_table()).encode()],
    "profile": [ENGINE, json.dumps(profile_rows()).encode()],
    "profile alone": [BLOCKS, json.dumps(profile_rows()).encode()],
    "table": [BLOCKS, ("name,time_ms\n" + "".join(f"{n},{ms}\n" for n, ms in TIMES.items())).encode()],
    "nsight": [BLOCKS, nvtx_projection([(f":{name}", ms, 5, 0, 0) for name, ms in TIMES.items()]).encode()],
    "eager trace": ["pytorch/stack/model.pt2", "pytorch/stack/eager/marked.json"],
    "inductor's log": ["pytorch/decoder/model.pt2", "pytorch/decoder/compile/compile.log"],
    "inductor's trace": ["pytorch/broken/compile/compile.log", "pytorch/broken/compile/trace.json"],
    "openvino's model": ["export/convnet/dynamo.onnx", "openvino/convnet/dynamo.ir.xml"],
    "openvino's runtime graph": ["export/convnet/dynamo.onnx", "openvino/convnet/dynamo.runtime.xml"],
    "openvino's counters": [
        "openvino/convnet/detailed-csv/runtime.xml",
        "openvino/convnet/detailed-csv/benchmark_detailed_counters_report.csv",
    ],
    "openvino's counters as JSON": [
        "openvino/convnet/detailed-json/runtime.xml",
        "openvino/convnet/detailed-json/benchmark_detailed_counters_report.json",
    ],
}


def check(ws, folder):
    """Use the workspace in every way. Times are conserved, and what is saved opens again."""
    for stage in ws:
        assert stage.nodes.node.is_unique
        assert set(stage.edges.tensor) <= set(stage.tensors.tensor)
        if len(times := stage.profile.time_ms):
            assert all(0 <= time < math.inf for time in times)
            assert ws.timings(stage.name).time_ms.sum() == pytest.approx(times.sum())
        ws.work(stage.name)
    ws.findings()
    ws.diff(0, -1)
    ws.to_html(folder / "page.html")
    try:
        ws.save(folder / "run.stagemap")
    except StagemapError as error:
        assert "64-bit" in str(error)
    else:
        assert stagemap.open(folder / "run.stagemap").mapping().equals(ws.mapping())


def prepared(kind, cases):
    """The intact stages of a sample, and the content to damage."""
    *others, sample = (cases / each if isinstance(each, str) else each for each in SAMPLES[kind])
    content = sample if isinstance(sample, bytes) else sample.read_bytes()
    return list(map(stagemap.load, others)), gzip.decompress(content) if content[
        :2
    ] == b"\x1f\x8b" else content


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_damaged_file_is_fit_for_use_or_refused(kind, cases, tmp_path):
    stages, content = prepared(kind, cases)
    for seed in range(ROUNDS):
        print("seed", seed)  # shown if the test fails
        damaged = mutated(content, random.Random(seed)) if seed else content
        try:
            ws = Workspace([*stages, pt2_of(damaged) if kind == "pt2" else damaged])
        except StagemapError:
            assert seed, "the intact file is refused"
            continue
        check(ws, tmp_path)


# A plain table does not say where it ends, so nothing can tell that it has lost its last rows.
@pytest.mark.parametrize("kind", [kind for kind in SAMPLES if kind not in ("pt2", "table", "nsight")])
def test_a_cut_file_is_read_whole_or_says_that_it_is_not(kind, cases):
    def outcome(content):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            stage = Workspace([*stages, content])[-1]
        return (len(stage.nodes), round(stage.profile.time_ms.sum(), 9)), {
            str(each.message) for each in caught
        }

    stages, content = prepared(kind, cases)
    whole, usual = outcome(content)
    for length in random.Random(0).sample(range(len(content)), min(ROUNDS, len(content))):
        with contextlib.suppress(StagemapError):
            found, said = outcome(content[:length])
            assert found in (whole, (whole[0], 0)) or said - usual, length  # no times are no wrong times


def pt2_of(program):
    with contextlib.suppress(ValueError):
        return pt2(json.loads(program))
    return program
