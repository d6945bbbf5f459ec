"""Inductor's sources: a TORCH_TRACE log, a folder of a compilation's artifacts, an AOTInductor package."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile
from stagemap.ir.run import File
from stagemap.mapping.dialect import Dialect
from stagemap.tools.common.files import Content
from stagemap.tools.tool import Match, NotOursError, Profiler, Readers, Reading, Readings, Runtime, Tool
from stagemap.tools.torch.eager.details import Steps
from stagemap.tools.torch.export.work import METER
from stagemap.tools.torch.inductor import rules
from stagemap.tools.torch.inductor.advice import ADVICE
from stagemap.tools.torch.inductor.details import Compilation, compilation_of

# A line of a TORCH_TRACE log. A launcher may put the rank before it.
RECORD = re.compile(rb"(?:\[rank\d+\]: ?)?[VIWEC]\d{4} [\d:.]+ +\d+ [^\n]*?:\d+\] (\{[^\n]*)")
_PROVENANCE = re.compile(rb'\s*\{\s*"(?:preToPost|postToPre|cppCodeToPost|[^"]+"\s*:\s*\{\s*"stack_traces)"')
_RECORD_IT = (
    "Compile with TORCH_TRACE=folder and INDUCTOR_PROVENANCE=1 in the environment, and pass the log that "
    "appears in that folder."
)
_PIECE = (
    "one of the artifacts of an Inductor compilation. Pass the folder that holds them all, with "
    "output_code.py, or the TORCH_TRACE log."
)


def _read_content(content: Content) -> Readings:
    is_log = RECORD.match(content.head.lstrip(b"\xef\xbb\xbf\r\n"))
    if _PROVENANCE.match(content.head):
        raise NotOursError(f"{content.file.name} is {_PIECE}")
    if is_log or (content.head.startswith(b"PK\x03\x04") and _lists_package(content)):
        from stagemap.tools.torch.inductor import artifacts, reader

        models = {"": artifacts.from_log(content)} if is_log else artifacts.from_package(content)
        for name, found in models.items():
            yield reader.read(found, content.file, name if len(models) > 1 else None)


def _lists_package(content: Content) -> bool:
    """A zip's directory is at its end."""
    return b"data/aotinductor/" in content.head or b"data/aotinductor/" in content.data[-(1 << 20) :]


def _read_text(text: str, file: File) -> Readings:
    if "async_compile" in text or "AOTInductorModel" in text:
        from stagemap.tools.torch.inductor import artifacts, reader, wrapper

        if wrapper.is_wrapper(text):
            yield reader.read(artifacts.Artifacts({"0/0": {artifacts.CODE: text}}), file)


def _read_folder(paths: Sequence[Path]) -> Iterator[tuple[Reading, Sequence[Path]]]:
    if any(re.search(r"output_code|wrapper", path.name) for path in paths):
        from stagemap.tools.torch.inductor import artifacts, reader

        for found, file, used in artifacts.from_files(paths):
            yield reader.read(found, file), used


def _explain(file: File, text: str | None) -> str | None:
    is_graph = text and re.match(r"\s*class \S+\(torch\.nn\.Module\):\s+def forward\(", text)
    return f"an FX graph as text, such as {_PIECE}" if is_graph else None


def _doubts(graph: Graph) -> Iterator[str]:
    name, compilation = graph.file.name, compilation_of(graph)
    if graph.about.from_profile:
        yield (
            f"{name} times a compiled model, but no compilation of those kernels is given, so they are "
            f"placed by their names and order alone. {_RECORD_IT}"
        )
    elif not compilation.provenance:
        yield (
            f"{name} does not record which nodes each kernel came from, so some are placed by their "
            f"names and order alone. {_RECORD_IT}"
        )
    if compilation.recompiled and graph.profile is None:
        yield (
            f"{name} has several compilations of one function, and only the last is shown. "
            "Add a torch.profiler trace, which tells which of them ran."
        )


def _match(graph: Graph, profile: Profile) -> Match | None:
    if not isinstance(profile.details, Steps) or graph.about.from_profile:
        return None
    from stagemap.tools.torch.inductor import reader

    return reader.match(graph, profile.rows, profile.details)


INDUCTOR = Tool(
    "inductor",
    "TorchInductor",
    Readers(
        "torch.compile's TORCH_TRACE log or artifacts, AOTInductor's package",
        content=_read_content,
        text=_read_text,
        folder=_read_folder,
        explain=_explain,
        doubts=_doubts,
    ),
    Profiler(match=_match),
    Dialect(
        provenance="partial",
        compiles=("pytorch",),
        ordered_kernels=False,
        rules={"record": (rules.traced_calls, rules.unrecorded_work)},
    ),
    METER,
    ADVICE,
    # The settings are those of torch.compile, but both may be given.
    Runtime(
        "stagemap.tools.torch.inductor.runner:capture", "pytorch", "pip install torch", "torch",
        settings=("mode", "options"), turn=3, live="stagemap.tools.torch.inductor.runner:live",
    ),
    known_flags=(r"mode=[\w-]+$",),
    graph_details=Compilation,
    without_source_lines=Compilation.without_source_lines,
)  # fmt: skip
