"""Gather what a compilation left behind: from a TORCH_TRACE log, a folder, or an AOTInductor package."""

from __future__ import annotations

import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from stagemap.errors import StagemapError
from stagemap.ir.run import File
from stagemap.tools.common import files, limits
from stagemap.tools.common.files import Content
from stagemap.tools.torch.inductor import wrapper
from stagemap.tools.torch.inductor.tool import RECORD

CODE, PRE_GRAD, POST_GRAD, MAPPINGS, KERNELS, BREAK = (
    "code", "pre_grad", "post_grad", "mappings", "kernels", "break",
)  # fmt: skip
LIMIT = "recompile_limit"
LIMIT_REACHED = re.compile(rb'"fail_reason": "[^"]*?(?:recompile|cache_size)[ _]limit (?:exceeded|reached)')
# By the names that a log gives them. Dynamo's graph is there even when the rest comes from a cache.
LOGGED = {
    "inductor_output_code": CODE,
    "inductor_aot_wrapper_code": CODE,
    "dynamo_output_graph": PRE_GRAD,
    "before_pre_grad_graph": PRE_GRAD,
    "inductor_pre_grad_graph": PRE_GRAD,
    "inductor_post_grad_graph": POST_GRAD,
    "after_post_grad_graph": POST_GRAD,
    "inductor_provenance_tracking_node_mappings": MAPPINGS,
    "dynamo_graph_break_reason": BREAK,
    LIMIT: LIMIT,
}
# By the names of their files, in tlparse's output, in TORCH_COMPILE_DEBUG's folder and in a package.
_FILES = {
    CODE: r"output_code\w*\.(py|txt)|wrapper\.cpp|aot_wrapper_code\w*\.(txt|cpp)",
    PRE_GRAD: r"(?<!after_)pre_grad(_graph\w*)?\.txt|dynamo_output_graph\w*\.txt",
    POST_GRAD: r"(?<!before_)post_grad(_graph\w*)?\.txt|fx_graph_transformed\.py",
    MAPPINGS: r"node_mappings\w*\.json",
    KERNELS: r"kernel_information\.json",
    BREAK: r"graph_break\w*\.txt",
}
_FRAME_FILE = re.compile(r"(\d+)_(\d+)\.")
_FRAME_FOLDER = re.compile(r"(?:-|\d+)_(\d+)_(\d+)_\d+|model__(\d+)_(?:inference|forward)_[\d.]+")
_PACKAGED = re.compile(r"(?:.*/)?data/aotinductor/([^/]+)/[^/]+")


@dataclass
class Artifacts:
    # The texts of each compiled graph, by its frame and compilation ("1/0") and then by their kind.
    frames: dict[str, dict[str, str]] = field(default_factory=dict)
    breaks: list[str] = field(default_factory=list)
    limited: set[str] = field(default_factory=set)  # the frames that Dynamo gave up compiling again
    version: str | None = None  # of torch

    def add(self, frame: str, kind: str, text: str) -> None:
        """The first text of a kind stays: a second is of the backward pass."""
        if kind == BREAK:
            self.breaks.append(text)
        elif kind == LIMIT:
            self.limited.add(frame.partition("/")[0])
        else:
            self.frames.setdefault(frame, {}).setdefault(kind, text)


def kind_of_record(metadata: dict[str, object]) -> str:
    """The name of a log's record, which is its first key or a name under that."""
    key, value = next(iter(metadata.items()), ("", None))
    return str(value.get("name")) if key in ("artifact", "graph_dump") and isinstance(value, dict) else key


def from_log(content: Content) -> Artifacts:
    found = Artifacts()
    unframed = 0
    with content.open() as stream:
        for metadata, payload in _records(stream, content.file.name):
            name = kind_of_record(metadata)
            if name == "torch_version":
                found.version = str(json.loads(payload).get("pytorch_version") or "") or None
            elif "frame_id" in metadata:
                found.add(
                    f"{metadata['frame_id']}/{metadata.get('frame_compile_id', 0)}", LOGGED[name], payload
                )
            else:  # AOTInductor compiles outside any frame
                unframed += LOGGED[name] == PRE_GRAD and CODE in found.frames.get(f"aot/{unframed}", {})
                found.add(f"aot/{unframed}", LOGGED[name], payload)
    return found


def _records(stream: Iterable[bytes], name: str) -> Iterator[tuple[dict[str, object], str]]:
    """A record is a line that ends in JSON. Its payload is the lines after it that start with a tab."""
    metadata: dict[str, object] | None = None
    payload = io.BytesIO()
    for line in chain(stream, [b""]):  # the empty line ends the last record
        if line.startswith(b"\t"):
            if metadata:
                payload.write(line[1:])
                limits.check_size(payload.tell(), name)
            continue
        if metadata:
            yield metadata, payload.getvalue().decode(errors="replace").replace("\r\n", "\n")
        metadata, payload = None, io.BytesIO()
        if (
            b'{"compilation_metrics"' in line
            and LIMIT_REACHED.search(line)
            and (record := RECORD.search(line))
        ):
            yield {"artifact": {"name": LIMIT}, "frame_id": json.loads(record[1]).get("frame_id")}, ""
        elif b'"has_payload"' in line and (record := RECORD.search(line)):
            fields = json.loads(record[1])
            metadata = fields if kind_of_record(fields) in (*LOGGED, "torch_version") else None


def from_package(content: Content) -> dict[str, Artifacts]:
    """Each model by its name, and none for any other zip. The compiled libraries are never opened."""
    name = content.file.name
    with content.open() as stream:
        try:
            archive = zipfile.ZipFile(stream)
        except zipfile.BadZipFile:
            return {}
        members = [(found[1], m) for m in archive.infolist() if (found := _PACKAGED.fullmatch(m.filename))]
        if not members or any(re.search(r"(^|/)models/[^/]+\.json$", path) for path in archive.namelist()):
            return {}  # an archive that also holds the exported program is read as that
        models, size = {model: Artifacts() for model, _ in members}, 0
        for model, member in members:
            is_old_wrapper = member.filename.endswith(".cpp") and not member.filename.endswith(".kernel.cpp")
            if kind := CODE if is_old_wrapper else kind_of_file(member.filename):
                limits.check_size(size := size + member.file_size, name)
                models[model].add("aot/0", kind, archive.read(member).decode(errors="replace"))
    for model, artifacts in models.items():
        if CODE not in artifacts.frames.get("aot/0", {}):
            raise StagemapError(
                f"{name} is an AOTInductor package without its wrapper's source, so it lists no kernels of "
                f"{model!r}. Pass the log of its compilation (TORCH_TRACE=folder), or the program that "
                "torch.export.save writes."
            )
    return models


def kind_of_file(name: str) -> str | None:
    return next((kind for kind, end in _FILES.items() if re.search(rf"({end})(\.gz)?$", name)), None)


def from_files(paths: Sequence[Path]) -> Iterator[tuple[Artifacts, File, list[Path]]]:
    """Each compilation among the files: its artifacts, what to call it, and the files that it is made of."""
    builds: dict[Path, list[tuple[tuple[int, int], str, Path]]] = {}
    for path in paths:
        if kind := kind_of_file(path.name):
            folder = _FRAME_FOLDER.fullmatch(path.parent.name)
            numbers = folder or _FRAME_FILE.match(path.name)
            frame, compilation, *_ = [*(int(n) for n in (numbers.groups() if numbers else ()) if n), 0, 0]
            builds.setdefault(path.parents[bool(folder)], []).append(((frame, compilation), kind, path))
    for root, members in builds.items():
        found, used = Artifacts(), [path for _, _, path in members]
        # tlparse numbers its files in the order of the log, without leading zeros.
        for (frame, compilation), kind, path in sorted(members, key=lambda m: (m[0], _number(m[2]))):
            found.add(f"{frame}/{compilation}", kind, files.open_file(path).text())
        if not any(wrapper.is_wrapper(texts.get(CODE, "")) for texts in found.frames.values()):
            continue
        logs = [path for path in paths if path.parent == root and _is_log(path)]
        if len(logs) == 1:  # the files were split from it, and it has more
            log = files.open_file(logs[0])
            yield from_log(log), log.file, [*logs, *used]
        else:
            yield found, File(root.resolve().name), used


def _number(path: Path) -> int:
    found = re.search(r"_(\d+)\.", path.name)
    return int(found[1]) if found else 0


def _is_log(path: Path) -> bool:
    return ".log" in path.suffixes and RECORD.match(files.open_file(path).head) is not None
