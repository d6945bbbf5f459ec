"""Where a graph or a profile was read from."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(slots=True)
class File:
    name: str  # for messages: the base name, or "<ModelProto>" and the like for an object
    path: str | None = None
    stamp: tuple[int, int] | None = None  # size and mtime_ns when read, to notice a later change
    sha256: str | None = None  # filled in when a bundle is saved: hashing reads every weight
