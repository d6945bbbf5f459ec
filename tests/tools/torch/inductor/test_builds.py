"""What torch.compile and AOTInductor leave behind: real files from a CPU, and a synthetic GPU build."""

import gzip
import json
import re
import shutil
import statistics
import warnings
import zipfile

import pytest
from small_models import members_of, zipped
from torch_traces import Trace

import stagemap
from evaluation import runs_pytorch
from stagemap import StagemapError, StagemapWarning, Workspace

pytestmark = [
    pytest.mark.filterwarnings("error::stagemap.StagemapWarning"),
]


@pytest.fixture(scope="module")
def home(cases):
    return cases / "pytorch"


def work(ws, stage=-1):
    """The program's nodes behind each call, in the order of the calls."""
    rows = ws.mapping(0, stage).dropna(subset=["source", "target"])
    return [" ".join(rows["source"][rows["target"] == name]) for name in ws[stage].nodes["node"]]


def line_of(home, code):
    lines = (home / "models.py").read_text().splitlines()
    return f"models.py:{next(n for n, line in enumerate(lines, 1) if code in line)}"


def test_the_measured_accuracy_holds(cases):
    found = {given: (right, wrong) for given, _, right, wrong in runs_pytorch.rows(cases)}
    guessed = {
        given: found.pop(given) for given in list(found) if re.search("without provenance|alone", given)
    }
    assert len(found) == 6 and all(right >= 0.95 and wrong == 0 for right, wrong in found.values()), found
    assert all(right >= 0.85 and wrong <= 0.05 for right, wrong in guessed.values()), guessed


def test_a_kernel_is_not_charged_with_the_calls_around_it(home):
    ws = Workspace([home / "encoder/model.pt2", home / "encoder/compile"])
    # The mask's kernel and the attention cite all of each other's nodes.
    assert work(ws)[2:4] == [
        "submod_1/ne scaled_dot_product_attention scaled_dot_product_attention_1",
        "scaled_dot_product_attention",
    ]
    assert work(ws)[6:9] == ["linear_2", "gelu", "linear_3"]


def test_a_kernel_that_only_changes_a_layout_is_overhead_of_its_convolution(home):
    ws = Workspace([home / "convnet/model.pt2", home / "convnet/compile"])
    first = ws["inductor"].profile.iloc[0]
    assert ws.mapping().set_index("target")["kind"][first["node"]] == "inserted"
    assert ws.timings().set_index("module")["overhead_ms"]["stem.0"] == pytest.approx(first["time_ms"])


def test_times_are_joined_by_order(home):
    events = json.loads((home / "encoder/compile/trace.json").read_text())["traceEvents"]
    gelus = sorted((event["ts"], event["dur"]) for event in events if "fused_gelu" in event["name"])
    nodes = stagemap.load(
        home / "encoder/compile/compile.log", profile=home / "encoder/compile/trace.json"
    ).profile
    calls = [[dur / 1000 for _, dur in gelus[n::2]] for n in (0, 1)]  # one kernel, two calls
    expected = list(map(statistics.median, calls))  # stalls lift this trace's means
    assert list(nodes["time_ms"][nodes["node"].str.contains("gelu")]) == pytest.approx(expected)
    assert len(nodes) == 19 and nodes["matched"].all()


def test_without_a_program_the_log_gives_lines_and_modules(home):
    alone, whole = (
        Workspace(home / "convnet/compile"),
        Workspace([home / "convnet/model.pt2", home / "convnet/compile"]),
    )
    assert list(alone.summary()["stage"]) == list(whole.summary()["stage"]) == ["pytorch", "inductor"]
    a, b = (ws.timings(by="location").set_index("location")["time_ms"].to_dict() for ws in (alone, whole))
    assert a == pytest.approx(b)
    assert {"blocks.2.shortcut.0", "blocks.0.bn2", "fc"} <= set(alone.timings()["module"])


def test_products_have_the_work_of_their_sources(home):
    ws = Workspace([home / "encoder/model.pt2", home / "encoder/frozen"])
    source, built = (ws.work(stage).query("category in ('matmul', 'attention')") for stage in (0, 1))
    assert list(built["flops"]) == list(source["flops"])


def test_a_graph_break_is_a_finding_with_its_line_and_cause(home):
    found = Workspace(home / "broken/compile").findings().query("rule == 'graph_break'")
    assert list(found["location"]) == [line_of(home, "y = wave(y)")]
    assert "torch.compiler.disable" in found["message"].iloc[0] and " at 0x" not in found["message"].iloc[0]


def test_a_graph_that_serves_two_modules_is_timed_for_each(home):
    ws = Workspace([home / "broken/model.pt2", home / "broken/compile"])
    modules = set(ws.timings()["module"])
    assert {"gates.0.first", "gates.1.first", "gates.0.second", "gates.1.second", "head"} <= modules
    assert "(unattributed)" not in modules
    assert ws.findings().set_index("rule")["location"]["fallback"] == line_of(home, "y = wave(y)")


def test_the_trace_tells_which_compilation_ran(home):
    log = home / "stack/recompiled/compile.log"
    with pytest.warns(StagemapWarning, match="several compilations of one function"):
        assert stagemap.load(log).nodes["node"].str.startswith("0/1:").all()
    ws = Workspace(home / "stack/recompiled")
    assert ws["inductor"].nodes["node"].str.startswith("0/0:").all()
    assert "recompilation" in set(ws.findings()["rule"])


def test_the_products_that_max_autotune_writes_are_timed(home):
    events = json.loads((home / "stack/tuned/trace.json").read_text())["traceEvents"]
    assert sum("_gemm_" in event["name"] for event in events) == 12  # no name of the wrapper's
    expected = ["linear tanh", "linear_1 tanh_1", "linear_2 tanh_2", "linear_3 tanh_3"]
    ws = Workspace([home / "stack/model.pt2", home / "stack/tuned"])
    assert work(ws) == expected and ws["inductor"].profile["time_ms"].gt(0).sum() == 4
    with pytest.warns(StagemapWarning, match="no compilation"):
        assert work(Workspace([home / "stack/model.pt2", home / "stack/tuned/trace.json"])) == expected


def test_default_settings_are_read_with_two_warnings(home):
    with pytest.warns(StagemapWarning) as caught:
        ws = Workspace([home / "convnet/model.pt2", home / "convnet/default"])
    assert ["enable_kernel_profile" in str(w.message) for w in caught].count(True) == 1
    assert ["INDUCTOR_PROVENANCE" in str(w.message) for w in caught].count(True) == 1
    assert ws["inductor"].profile["time_ms"].gt(0).sum() == 17
    assert "(unattributed)" not in set(ws.timings()["module"])


def test_freezing_is_advised_only_where_it_is_off(home):
    plain, frozen = (Workspace(home / "convnet" / build).findings() for build in ("compile", "frozen"))
    assert "TORCHINDUCTOR_FREEZING=1" in plain.set_index("rule")["message"]["unfolded_batch_norm"]
    assert not frozen["message"].str.contains("TORCHINDUCTOR_FREEZING").any()


def test_a_package_is_timed_and_knows_lines_by_itself(home):
    ws = Workspace([home / "encoder/aoti/package.pt2", home / "encoder/aoti/trace.json"])
    assert len(ws.summary()) == 1 and len(ws[0].profile) == 19
    assert line_of(home, "self.qkv(self.norm1(x))") in set(ws.timings(by="location")["location"])


def test_each_model_of_a_package_is_a_stage(home):
    packages = {
        "encoder": home / "encoder/aoti/package.pt2",
        "convnet": home / "convnet/aoti-frozen/package.pt2",
    }
    both = zipped(  # synthetic: two real packages, laid out as package_aoti lays out several models
        {
            f"both/data/aotinductor/{model}/{name.rpartition('/')[2]}": content
            for model, path in packages.items()
            for name, content in members_of(path).items()
            if "/aotinductor/" in name and not name.endswith(".so")
        }
    )
    ws = Workspace([both, home / "encoder/aoti/trace.json"])
    for model, path in packages.items():
        assert list(ws[model].nodes["op"]) == list(stagemap.load(path).nodes["op"])
    assert (len(ws["encoder"].profile), len(ws["convnet"].profile)) == (19, 0)


def test_an_aot_compilations_log_reads_like_its_package(home):
    log, package = (
        Workspace([home / "convnet/model.pt2", home / "convnet/aoti-frozen" / name])
        for name in ("compile.log", "package.pt2")
    )
    assert work(log) == work(package)


@pytest.mark.parametrize("build", ["encoder/compile", "encoder/aoti/package.pt2"])
def test_another_models_build_is_not_linked(home, build):
    with pytest.warns(StagemapWarning) as caught:
        assert not any(work(Workspace([home / "convnet/model.pt2", home / build])))
    assert "do not look like stages of one model" in str(caught[-1].message)


def test_another_builds_trace_does_not_time_the_log(home):
    with pytest.warns(StagemapWarning, match="no compilation of those kernels is given"):
        ws = Workspace([home / "convnet/compile/compile.log", home / "convnet/frozen/trace.json"])
    assert list(ws.summary()["time_ms"].notna()) == [False, False, True]


def test_a_trace_of_another_batch_size_does_not_time_the_log(home):
    log = (home / "stack/recompiled/compile.log").read_bytes()
    records = [r for r in re.split(rb"\n(?!\t)", log) if b'"frame_compile_id": 0' not in r]
    with pytest.warns(StagemapWarning, match="no compilation of those kernels is given"):
        ws = Workspace([b"\n".join(records), home / "stack/recompiled/trace.json"])
    assert list(ws.summary()["time_ms"].notna()) == [False, False, True]


def test_an_eager_trace_beside_a_build_is_a_stage_of_its_own(home):
    files = ("model.pt2", "compile/compile.log", "eager/marked.json", "compile/trace.json")
    ws = Workspace([home / "convnet" / name for name in files])
    table = ws.compare_all(by="location").set_index("location")
    assert (
        sorted(table.columns) == ["eager", "inductor"] and table.loc[line_of(home, "self.bn2(")].gt(0).all()
    )


def test_files_may_arrive_one_by_one_and_through_a_bundle(home, tmp_path):
    program, log, trace = (
        home / "encoder" / n for n in ("model.pt2", "compile/compile.log", "compile/trace.json")
    )
    expected = Workspace([program, log, trace]).timings()
    Workspace([program, log]).save(tmp_path / "untimed.stagemap")
    ws = Workspace(tmp_path / "untimed.stagemap")
    ws.add(trace)
    assert ws.timings().equals(expected)
    with pytest.warns(StagemapWarning, match="no compilation"):
        ws = Workspace([program, trace])
    ws.add(log)
    assert ws.timings().equals(expected)


def test_a_bundle_keeps_times_and_breaks_and_can_drop_the_code(home, tmp_path):
    ws = Workspace(home / "broken/compile")
    ws.save(tmp_path / "a.stagemap", source_lines=False)
    again = Workspace(tmp_path / "a.stagemap")
    assert again.timings(by="node").equals(ws.timings(by="node"))
    assert "graph_break" in set(again.findings()["rule"])
    with zipfile.ZipFile(tmp_path / "a.stagemap") as bundle:
        assert not any(
            re.search(rb"self\.first|secret|cache/|\.py:", bundle.read(m)) for m in bundle.namelist()
        )


def split_log(log):
    """Each payload of a log, with its frame and its name."""
    for record in re.split(r"\n(?!\t)", log.read_text()):
        header, *lines = record.split("\n")
        if lines and "frame_id" in header:
            fields = json.loads(header[header.index("] {") + 2 :])
            name = fields["artifact"]["name"] if "artifact" in fields else next(iter(fields))
            yield fields, name, "\n".join(line[1:] for line in lines)


def test_a_log_split_into_files_reads_like_the_log(home, tmp_path):
    for n, (fields, name, text) in enumerate(split_log(home / "broken/compile/compile.log")):
        folder = tmp_path / "-_{frame_id}_{frame_compile_id}_{attempt}".format(**{"attempt": 0, **fields})
        folder.mkdir(exist_ok=True)
        (folder / f"{name}_{n}.{'json' if 'provenance' in name else 'txt'}").write_text(text)
    shutil.copy(home / "broken/compile/trace.json", tmp_path)
    split, whole = (Workspace([home / "broken/model.pt2", f]) for f in (tmp_path, home / "broken/compile"))
    assert split.timings().equals(whole.timings())
    assert list(split.findings()["message"]) == list(whole.findings()["message"])


@pytest.mark.parametrize(
    "change",
    [
        gzip.compress,
        lambda log: log.replace(b"\n", b"\r\n"),
        lambda log: log.replace(b'"before_pre_grad_graph"', b'"absent"'),  # as after a hit in the cache
        lambda log: re.sub(rb"(?m)^V", b"[rank0]:V", log),
    ],
)
def test_a_log_in_another_form_reads_alike(home, change):
    program, log = home / "convnet/model.pt2", home / "convnet/compile/compile.log"
    assert work(Workspace([program, change(log.read_bytes())])) == work(Workspace([program, log]))


def test_nothing_in_the_generated_code_is_run(home, tmp_path):
    code = next((home / "encoder/debug").glob("*/output_code.py")).read_text()
    (tmp_path / "output_code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n{code}")
    with pytest.warns(StagemapWarning, match="does not record which nodes"):
        assert len(stagemap.load(tmp_path / "output_code.py").nodes) == 19
    assert not (tmp_path / "ran").exists()


def test_files_of_no_use_say_what_to_pass(home):
    mappings = next((home / "encoder/debug").glob("*/inductor_provenance*.json"))
    for piece in (mappings, mappings.with_name("fx_graph_transformed.py")):
        with pytest.raises(StagemapError, match="Pass the folder that holds them all"):
            stagemap.load(piece)
    log = (home / "convnet/compile/compile.log").read_bytes()
    with pytest.raises(StagemapError, match="holds no kernels that Inductor generated"):
        stagemap.load(log[: log.index(b'{"inductor_output_code"')])


def test_a_log_that_ends_within_the_wrapper_is_refused(home):
    log = (home / "convnet/compile/compile.log").read_bytes()
    with pytest.raises(StagemapError, match="cut off"):
        stagemap.load(log[: log.rindex(b"= extern_kernels.convolution(")])


GPU_TRACED = """class GraphModule(torch.nn.Module):
    def forward(self, L_x_: "f32[8, 4]cuda:0", L_self_modules_a_parameters_weight_: "f32[4, 4]cuda:0"):
        # File: net.py:5 in forward, code: x = self.a(x)
        x: "f32[8, 4][4, 1]cuda:0" = torch._C._nn.linear(L_x_, L_self_modules_a_parameters_weight_, None)
        # File: net.py:6 in forward, code: x = -x
        x_1: "f32[8, 4][4, 1]cuda:0" = -x;  x = None
        # File: net.py:7 in forward, code: return self.a(x)
        y: "f32[8, 4][4, 1]cuda:0" = torch._C._nn.linear(x_1, L_self_modules_a_parameters_weight_, None)
        return (y,)"""
GPU_LOWERED = """class <lambda>(torch.nn.Module):
    def forward(self, arg0_1: "f32[8, 4][4, 1]cuda:0", arg1_1: "f32[4, 4][4, 1]cuda:0"):
        permute: "f32[4, 4][1, 4]cuda:0" = torch.ops.aten.permute.default(arg1_1, [1, 0])
        mm: "f32[8, 4][4, 1]cuda:0" = torch.ops.aten.mm.default(arg0_1, permute)
        neg: "f32[8, 4][4, 1]cuda:0" = torch.ops.aten.neg.default(mm)
        mm_1: "f32[8, 4][4, 1]cuda:0" = torch.ops.aten.mm.default(neg, permute)
        return (mm_1,)"""
GPU_CODE = """async_compile = AsyncCompile()
def call(args):
    with torch.cuda._DeviceGuard(0):
        extern_kernels.mm(arg0_1, reinterpret_tensor(arg1_1, (4, 4), (1, 4), 0), out=buf0)
        triton_poi_fused_neg_0.run(buf1, 32, stream=stream0)
        extern_kernels.mm(buf1, reinterpret_tensor(arg1_1, (4, 4), (1, 4), 0), out=buf2)
    return (buf2, )"""
# Before calls had handles, all calls of one function shared a key.
GPU_MAPPINGS = {
    "cppCodeToPost": {"triton_poi_fused_neg_0": ["neg"], "extern_kernels.mm": ["mm", "mm_1", "neg"]},
    "postToPre": {"permute": ["x"], "mm": ["x"], "neg": ["x_1"], "mm_1": ["y"]},
}


@pytest.mark.parametrize("cuda_graph", [False, True])
def test_a_synthetic_gpu_build_gets_its_kernels_times(tmp_path, cuda_graph):
    texts = {"pre_grad.txt": GPU_TRACED, "post_grad.txt": GPU_LOWERED, "output_code.py": GPU_CODE}
    trace = Trace("Synthetic GPU")
    kernels = [("gemm", 30), ("triton_poi_fused_neg_0", 2), ("gemm", 50)]

    def calls():
        if cuda_graph:
            trace.launch("cudaGraphLaunch", kernels)
        for op, kernel in zip(("aten::mm", "triton_poi_fused_neg_0", "aten::mm"), kernels, strict=True):
            None if cuda_graph else trace.op(op, 400, kernels=[kernel])

    document = trace.runs(2, lambda: trace.inside("Torch-Compiled Region: 0/0", calls, "cpu_op"))
    texts |= {"node_mappings.json": json.dumps(GPU_MAPPINGS), "trace.json": json.dumps(document)}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    warnings.filterwarnings("ignore", ".* CUDA graphs")
    table = Workspace(tmp_path).timings(by="location").set_index("location")["time_ms"]
    assert ("(not timed)" in table) != cuda_graph  # launched one by one, the kernels are a sliver of a run
    table = table.drop("(not timed)", errors="ignore")
    assert table.to_dict() == pytest.approx({"net.py:5": 0.03, "net.py:6": 0.002, "net.py:7": 0.05})


@pytest.mark.parametrize("name", ["jit_cuda", "jit_debug_handle"])
def test_published_cuda_logs(corpus, name):
    ws = Workspace(corpus / f"inductor/public/inductor_provenance_{name}_log.txt.gz")
    assert work(ws) == ["x", "x x_1 x_2", "d", "y", "y z"]
