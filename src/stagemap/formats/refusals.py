"""Files that people bring by mistake, each with what to do instead."""

from __future__ import annotations

import re

from stagemap.errors import StagemapError

SUPPORTED = (
    "stagemap reads torch.export's .pt2, ONNX, TensorRT's layer information (JSON or a log), MAX graphs, "
    "and per-layer timings (JSON, a log or CSV)."
)
EXPORT_LAYERS = "--profilingVerbosity=detailed --exportLayerInfo=layers.json"
EXPORT_PROFILE = "--exportProfile=profile.json --separateProfileRun"
NSYS_STATS = "nsys stats --format csv --report nvtx_gpu_proj_sum --output timings"

_EXPORT_PROGRAM = "torch.export.save(torch.export.export(model, example_inputs), 'model.pt2')"
_CHECKPOINT = (
    "a torch.save checkpoint or another pickle, which holds no graph and is never unpickled here. "
    f"Load it into your model and run {_EXPORT_PROGRAM}."
)
_WEIGHTS = f"holds weights but no graph. Load them into your model and run {_EXPORT_PROGRAM}."
_ENGINE = (
    "a serialized TensorRT engine, which only TensorRT can open. On the machine that runs it: "
    f"trtexec --loadEngine={{name}} {EXPORT_LAYERS} {EXPORT_PROFILE}, then pass the two JSON files. "
    "For full detail the engine must also have been built with --profilingVerbosity=detailed."
)

_BY_START = [
    (re.compile(pattern, re.S), what)
    for pattern, what in (
        # Some tools put a length and a JSON header before the engine.
        (rb"(?:.{2}\0\0\{.*\})?[fp]trt", _ENGINE),
        (
            rb"(?:\xef\xbb\xbf)?version https://(?:git-lfs|hawser)",
            "a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository.",
        ),
        (rb"\x80[\x02-\x05]", _CHECKPOINT),
        (rb'.{4}\0{4}\{"', "a safetensors file, which " + _WEIGHTS),
        (rb"PK\x03\x04.{26}stagemap\.json", "a saved workspace, not one stage. Open it with stagemap.open."),
        (rb"PK\x03\x04.*xl/work", "a spreadsheet. Save it as CSV, or pass pandas.read_excel(path)."),
        (rb"GGUF", "a GGUF file, which " + _WEIGHTS),
        (rb".{4}ORTM", "in ONNX Runtime's own .ort format. Pass the .onnx file that it was made from."),
        (
            rb"NVIDIA Tegra Profiler|SQLite format 3",
            f"a database or a Nsight Systems report. Run: {NSYS_STATS} {{name}}",
        ),
        (
            rb"\s*<(?i:!doctype html|html)",
            "a web page. If it was downloaded from a repository's site, fetch the raw file instead.",
        ),
    )
]


def check_start(head: bytes, name: str) -> None:
    if not head.strip(b" \t\r\n\xef\xbb\xbf\xff\xfe"):
        raise empty(name)
    for pattern, what in _BY_START:
        if pattern.match(head):
            raise _is(name, what)


def empty(name: str) -> StagemapError:
    return _is(name, "empty. Export or copy it again, and check that the command that wrote it succeeded.")


def unknown_binary(name: str) -> StagemapError:
    # An engine's first bytes are undocumented and have changed between releases.
    if name.lower().endswith((".engine", ".plan", ".trt")):
        return _is(name, _ENGINE)
    return _is(name, f"a binary file of no known format, or a damaged one. {SUPPORTED}")


def unknown_text(name: str, text: str) -> StagemapError:
    if " PushPop " in text:
        return _is(name, f"a Nsight Systems report laid out for reading. Run: {NSYS_STATS} report.nsys-rep")
    return _is(name, f"text of no known format; it begins {text.strip()[:60]!r}. {SUPPORTED}")


def unknown_object(source: object) -> StagemapError:
    kind = type(source).__name__
    if any(base.__name__ == "Module" for base in type(source).__mro__):
        return StagemapError(
            f"A {kind} module has no graph until it is exported. "
            "Pass torch.export.export(model, example_inputs)."
        )
    if kind == "ICudaEngine":
        return StagemapError(
            "An ICudaEngine cannot be read directly. Pass engine.create_engine_inspector()"
            ".get_engine_information(tensorrt.LayerInformationFormat.JSON)."
        )
    return StagemapError(
        f"Cannot read an object of type {kind}. Pass a path, an ExportedProgram, an ONNXProgram, "
        "a ModelProto, TensorRT's inspector JSON, or a (graph, profile) tuple."
    )


def end_to_end_times(name: str) -> StagemapError:
    return _is(
        name,
        "a timing file (--exportTimes), with one entry per inference and none per layer. "
        f"For per-layer times run trtexec with {EXPORT_PROFILE}.",
    )


def profile_alone(name: str) -> StagemapError:
    return _is(
        name,
        "a profile: it has timings but no graph. Pass it after the graph that it times, as in "
        f"['layers.json', {name!r}] or load('layers.json', profile={name!r}). "
        f"trtexec writes an engine's layers with {EXPORT_LAYERS}.",
    )


def _is(name: str, what: str) -> StagemapError:
    return StagemapError(f"{name} is {what.replace('{name}', name)}")
