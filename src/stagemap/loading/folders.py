"""The sources in a folder of someone's build files, among whatever else lies there."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from stagemap.errors import StagemapError, held_warnings, warn
from stagemap.loading.entries import Entry, find_words
from stagemap.loading.recognise import guard, read
from stagemap.tools.registry import TOOLS
from stagemap.tools.tool import NotOursError

MAX_FILES = 2000  # more than this is a home folder or a data set, and would take minutes to look through
MAX_DEPTH = 4  # levels of folders

_OTHER_FOLDERS = frozenset({"__pycache__", "node_modules", "site-packages"})
# Only in a folder does a name count: it saves opening weights, data and code, which are most of the bytes.
_OTHER_SUFFIXES = frozenset(
    ".bin .data .onnx_data .safetensors .gguf .pt .pth .ckpt .pkl .npy .npz .h5 .parquet .cache .stagemap "  # noqa: SIM905
    ".py .pyc .ipynb .sh .c .cc .cpp .cu .h .o .so .dll .md .rst .html .pdf .yaml .yml .toml .whl .tar "
    ".png .jpg .jpeg .gif .svg .bmp .webp .mp3 .mp4 .wav".split()
)
_NAMED_AS_OURS = re.compile(r"(?:profile|layers|latency|trace)\.(?:json|csv)(?:\.gz)?$|\.(?:onnx|pt2)$", re.I)


def read_folder(folder: Path, runs: int | None) -> list[Entry]:
    """An entry for each graph and each profile in the files: models first, and else by path."""
    paths = _paths(folder)
    entries, used = [], set[Path]()
    for tool in TOOLS:
        with guard(str(folder)), held_warnings() as messages:
            for reading, files in tool.readers.folder([path for path in paths if path not in used]):
                entries.append(Entry.of(reading, list(messages), runs))
                messages.clear()
                used.update(files)
    entries += _entries([p for p in paths if p not in used and p.suffix.lower() not in _OTHER_SUFFIXES], runs)
    for entry in entries:
        entry.is_listed, entry.folder = False, str(folder)
    return sorted(entries, key=lambda entry: entry.graph.level if entry.graph else 4)


def nothing_in(folder: str) -> StagemapError:
    return StagemapError(
        f"{folder} is a folder with no model, layer file or profile in it, down to {MAX_DEPTH} levels. "
        "Pass a file itself to learn why it is not read."
    )


def stage_names(stages: Sequence[Entry]) -> dict[Entry, str]:
    """Names for stages that share a folder and a format: the words that tell their paths apart."""
    find_words(stages)
    names = {}
    for kind, count in Counter(stage.stage.format for stage in stages).items():
        group = [stage for stage in stages if stage.stage.format == kind]
        shared = {"model"}.union(set.intersection(*(set(stage.words) for stage in group)))
        for stage in group if count > 1 else ():
            words = [word for word in stage.words if word not in shared]
            if name := "_".join(dict.fromkeys(filter(None, (*words, stage.own_name)))):
                names[stage] = f"{kind}_{name}" if name.isdecimal() else name  # a number reads as a position
    counts = Counter(names.values())
    return {s: name if counts[name] == 1 else f"{name}_{s.stage.format}" for s, name in names.items()}


def _paths(folder: Path) -> list[Path]:
    found: list[Path] = []
    to_open = 0
    for root, folders, files in os.walk(folder):
        here = Path(root)
        if "pyvenv.cfg" in files and here != folder:
            folders.clear()
            continue
        is_last = len(here.relative_to(folder).parts) + 1 >= MAX_DEPTH
        folders[:] = sorted(
            name for name in folders if not (is_last or name.startswith(".") or name in _OTHER_FOLDERS)
        )
        # A pipe or a device is no file: opening it could wait for ever.
        paths = [here / name for name in sorted(files) if name[0] != "." and (here / name).is_file()]
        found += paths
        to_open += sum(path.suffix.lower() not in _OTHER_SUFFIXES for path in paths)
        if to_open > MAX_FILES:
            raise StagemapError(
                f"{folder} holds more than {MAX_FILES:,} files to look through. "
                "Pass the folder of the build alone, or its files."
            )
    return found


def _entries(paths: Sequence[Path], runs: int | None) -> Iterator[Entry]:
    seen = set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen:
            continue
        seen.add(real)
        try:
            yield from read(path, runs)
        except StagemapError as error:
            if isinstance(error, NotOursError) and not _NAMED_AS_OURS.search(path.name):
                continue
            warn(f"Left out of its folder: {error}")
