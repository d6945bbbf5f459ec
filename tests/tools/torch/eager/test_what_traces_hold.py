"""All that a real trace holds: functions, ranges, allocations, autocast, fused modules, a backward pass."""

import gzip
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import stagemap
from stagemap import Workspace
from stagemap.cli import main

torch = pytest.importorskip("torch")
from measure.programs import Net, attend, line  # noqa: E402

nn, record_function = torch.nn, torch.profiler.record_function
pytestmark = pytest.mark.filterwarnings("error::stagemap.StagemapWarning")


@pytest.fixture
def traced(tmp_path):
    def traced(run, *, grad=False, **options):
        with torch.set_grad_enabled(grad):
            run()
            with torch.profiler.profile(record_shapes=True, **options) as profiler:
                for _ in range(3):
                    with record_function("run"):
                        run()
        profiler.export_chrome_trace(str(tmp_path / "trace.json"))
        return tmp_path / "trace.json"

    return traced


def test_with_stack_gives_each_function_its_time(traced, tmp_path):
    net, x = Net(), torch.randn(8, 32)
    ws = Workspace([traced(lambda: net(x), with_stack=True)])
    nodes = ws[0].nodes.set_index("node")
    assert nodes.location["aten::matmul"].endswith(f"programs.py:{attend.__code__.co_firstlineno}")
    table = ws.timings(by="function").set_index("function")
    own, caller = (
        table.filter(regex=f"programs.py:{name}$", axis=0).iloc[0] for name in ("attend", "forward")
    )
    assert caller.total_ms == pytest.approx(caller.time_ms + own.time_ms)
    assert table.python_ms.isna().all()

    ws.save(tmp_path / "run.stagemap", source_lines=False)
    with zipfile.ZipFile(tmp_path / "run.stagemap") as bundle:
        assert b"programs.py" not in b"".join(map(bundle.read, bundle.namelist()))


def test_ranges_are_rows_and_without_anything_better_modules(traced):
    def run():
        with record_function("encode"):
            y = torch.ones(4, 4).relu()
        with record_function("decode"):
            y = y.tanh()
            with record_function("head"):
                y @ y

    ws = Workspace([traced(run)])
    assert ws[0].nodes.module.tolist() == ["encode", "encode", "decode", "decode.head"]
    by_range, times = ws.timings(by="range").set_index("range").time_ms, ws[0].profile.time_ms
    assert by_range.to_dict() == pytest.approx(
        {"encode": times[:2].sum(), "decode": times[2], "head": times[3]}
    )


def test_allocations_and_the_programs_shapes_give_memory_and_traffic(traced, tmp_path, capsys):
    net, x = Net(), torch.randn(8, 32)
    torch.export.save(torch.export.export(net, (x,)), tmp_path / "net.pt2")
    files = [tmp_path / "net.pt2", traced(lambda: net(x), profile_memory=True)]
    memory = Workspace(files).memory().set_index("location")
    assert memory.allocated_bytes[line("layers")] == 4 * 8 * 32 * 4
    assert memory.loc[line("attend")].tolist() == [(16 * 32 + 16 * 16) * 4] * 2
    assert Workspace(files).work("eager").set_index("op").bytes["numpy_T"] > 0
    assert main(["memory", *map(str, files), "--by", "module", "--format", "csv"]) == 0
    assert "head,256,0" in capsys.readouterr().out.splitlines()


def test_under_autocast_a_product_has_the_type_that_is_multiplied(traced):
    net, x = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 8)), torch.randn(2, 8)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        assert stagemap.load(traced(lambda: net(x))).nodes.precision.tolist() == ["float32", "bfloat16"]


def test_a_fused_encoder_layer_stands_for_all_of_its_module(traced):
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    net, x = nn.Sequential(nn.TransformerEncoder(layer, 2), nn.Linear(16, 3)).eval(), torch.randn(2, 5, 16)
    ws = Workspace([torch.export.export(net, (x,)), traced(lambda: net(x))])
    rows = ws.timings(depth=3).set_index("module").time_ms
    assert rows[["0.layers.0", "0.layers.1", "1"]].tolist() == pytest.approx(
        ws["eager"].profile.time_ms.tolist()
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:torch.quantize_per_tensor")
def test_quantised_operators_find_their_float_layers(traced):
    net, x = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4)), torch.randn(2, 16)
    quantised = torch.ao.quantization.quantize_dynamic(net)
    nodes = Workspace([torch.export.export(net, (x,)), traced(lambda: quantised(x))])["eager"].nodes
    assert nodes.query("precision == 'int8'").module.tolist() == ["0", "2"]


def test_backward_time_is_on_its_forwards_line(traced):
    net, x = Net(), torch.randn(8, 32)
    ws = Workspace([torch.export.export(net, (x,)), traced(lambda: net(x).sum().backward(), grad=True)])
    nodes = ws["eager"].nodes
    assert nodes[nodes.op == "threshold_backward"].module.tolist() == ["layers.1"] * 2
    assert nodes[nodes.op == "mm"].location.value_counts().to_dict() == {
        line("layers"): 3,
        line("head"): 2,
        line("attend"): 2,
    }


def test_attention_that_is_written_out_is_a_finding_and_a_cpu_is_never_host_bound(traced):
    q = torch.randn(2, 256, 16)
    written = traced(lambda: (q @ q.transpose(1, 2) * 0.25).softmax(-1) @ q)
    found = Workspace([written, {"latencies_ms": [500.0] * 9}]).findings().set_index("rule")
    assert found.nodes["unfused_attention"] == [
        "aten::matmul",
        "aten::mul",
        "aten::softmax",
        "aten::matmul#2",
    ]
    assert "host_bound" not in found.index
    gate = nn.Linear(16, 16)
    assert "unfused_attention" not in set(
        Workspace([traced(lambda: gate(gate(q).softmax(-1)))]).findings().rule
    )


def test_the_limit_on_recompiles_is_a_finding(tmp_path):
    code = """if True:
        import torch
        torch._dynamo.config.recompile_limit = 1
        compiled = torch.compile(lambda x: x @ x, dynamic=False)
        for size in (8, 16):
            compiled(torch.ones(size, size))
    """
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"TORCH_TRACE": str(tmp_path / "logs")}, check=True
    )
    with pytest.warns(stagemap.StagemapWarning, match="does not record which nodes"):
        found = Workspace([tmp_path / "logs"]).findings().set_index("rule")
    assert "1 function reached Dynamo's limit" in found.message["recompile_limit"]


def test_a_recording_that_was_unpacked_and_indented_reads_the_same(tmp_path):
    packed = Path(stagemap.__file__).parent / "examples/data/runtimes/eager/recording.json.gz"
    indented = tmp_path / "recording.json"
    indented.write_text(json.dumps(json.loads(gzip.decompress(packed.read_bytes())), indent=2))
    first, second = (stagemap.Workspace([path]).timings(by="location") for path in (packed, indented))
    assert len(first) > 5
    assert first.equals(second)
