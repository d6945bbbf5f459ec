"""What stagemap's own recorder saw, and the file in which a capture folder keeps it."""

from __future__ import annotations

import gzip
import json
from pathlib import Path
from typing import Annotated

import msgspec

from stagemap.errors import StagemapError
from stagemap.ir.profile import Inference, Kind, Recording
from stagemap.ir.run import File, Run
from stagemap.tools.common import limits
from stagemap.tools.common.files import Content
from stagemap.tools.torch.eager.details import TOOL, Steps

FILE = "recording.json.gz"
VERSION = 1


class Recorded(msgspec.Struct, omit_defaults=True):
    stagemap_recording: int
    steps: Steps
    runs: list[list[Annotated[float, msgspec.Meta(ge=0, lt=1e15)]]]  # the milliseconds of each step in each
    device: str | None = None
    remarks: list[str] = []
    warnings: list[str] = []
    stretch: Annotated[float, msgspec.Meta(ge=1, lt=1e15)] | None = None  # as in `Run`

    def recording(self, file: File) -> Recording:
        kind, rows = Kind(details=self.steps), self.steps.steps
        inferences = [Inference(dict(zip(rows, times, strict=True)), None, kind) for times in self.runs]
        run = Run(TOOL, device=self.device, stretch=self.stretch)
        return Recording(
            file,
            run,
            inferences=inferences,
            warm_up="none",
            is_whole=True,
            remarks=self.remarks,
            warnings=self.warnings,
        )

    def write(self, path: Path) -> None:
        # Not by msgspec, which refuses the lone surrogates that Python gives to undecodable file names.
        text = json.dumps(msgspec.to_builtins(self), separators=(",", ":"))
        path.write_bytes(gzip.compress(text.encode(), compresslevel=2, mtime=0))


def read(content: Content) -> Recording:
    return parsed(content).recording(content.file)


def parsed(content: Content) -> Recorded:
    text, name = content.text(), content.file.name
    limits.check_parsed_size(limits.parsed_size(text), name)
    document = json.loads(text)
    if document["stagemap_recording"] > VERSION:
        raise StagemapError(f"{name} was written by a newer stagemap. Upgrade stagemap to open it.")
    found = msgspec.convert(document, Recorded)
    limits.check_nodes(len(found.steps.steps), name)
    if not found.runs or not found.steps.steps:
        raise StagemapError(f"{name} holds no run. Record it again.")
    return found
