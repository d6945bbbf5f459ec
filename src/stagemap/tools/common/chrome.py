"""The events of a Chrome trace, read a block at a time, since a trace may be hundreds of megabytes."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from stagemap.tools.common import limits
from stagemap.tools.common.files import Content, Data
from stagemap.tools.common.text import ERRORS

T = TypeVar("T")

_BLOCK_BYTES = 4 << 20
_LIST = re.compile(rb'\A(?:\xef\xbb\xbf)?\s*\[|"traceEvents"\s*:\s*\[')
_FIRST_KEY = re.compile(rb'\s*\{\s*("\w+")')


def events(source: Content | bytes, kind: type[T]) -> Iterator[T]:
    """Each event of a bare list or of `{"traceEvents": [...]}`, as a `kind`: a msgspec.Struct.

    Only the fields that `kind` declares are built. Raises msgspec.DecodeError if the JSON is damaged.
    """
    if isinstance(source, Content):
        with source.open() as stream:
            yield from _events(stream, kind, source.file.name)
    else:
        yield from _events(io.BytesIO(source), kind, "The trace")


def header(source: Content | Data, kind: type[T]) -> T:
    """The keys beside `traceEvents`, as a `kind` whose fields all have defaults."""
    data = source.data if isinstance(source, Content) else source
    if not re.match(rb"\s*\{", data[:1024]):
        return kind()
    return msgspec.json.decode(data, type=kind, strict=False)


def _events(stream: Any, kind: type[T], name: str) -> Iterator[T]:
    several: Any = list[kind]  # type: ignore[valid-type]
    decoder = msgspec.json.Decoder(several, strict=False)
    pending = stream.read(_BLOCK_BYTES)
    start = _LIST.search(pending)
    if start is None:
        raise msgspec.DecodeError("there is no list of events")
    pending = pending[start.end() :]
    key = _FIRST_KEY.match(pending)
    boundary = re.compile(rb"\}\s*,(?=\s*\{\s*%s)" % (key[1] if key else b'"'))
    # If no whole event can be cut off, twice as much is read, so that the work stays linear.
    while block := stream.read(max(_BLOCK_BYTES, len(pending))):
        found, used = _whole_events(pending, boundary, decoder)
        yield from found
        pending = pending[used:] + block
        limits.check_size(len(pending), name)
    if start[0].startswith(b'"'):
        rest = msgspec.defstruct("Rest", [("events", several)])
        whole = _valid(b'{"events":[' + pending)
        yield from msgspec.json.decode(whole, type=rest, strict=False).events  # type: ignore[attr-defined]
    else:
        yield from decoder.decode(_valid(b"[" + pending))


def _valid(data: bytes) -> bytes | str:
    return data if data.isascii() else data.decode(errors=ERRORS)


def _whole_events(text: bytes, boundary: re.Pattern[bytes], decoder: Any) -> tuple[list[Any], int]:
    """The events up to one of the last boundaries, and the number of bytes that they take.

    What looks like a boundary may lie within an event or a string. Then the text before it is no list.
    """
    cuts = list(boundary.finditer(text, max(len(text) - (1 << 16), 0))) or list(boundary.finditer(text))
    for cut in reversed(cuts[-4:]):
        try:
            return decoder.decode(_valid(b"[" + text[: cut.start() + 1] + b"]")), cut.end()
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            continue
    return [], 0
