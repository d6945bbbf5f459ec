"""Building blocks of the bundle's schema. A codec writes one kind of value and checks it on reading."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from stagemap.tools.common.limits import MAX_NESTING

_NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_ESCAPES = ("$number", "$object")
REQUIRED: Any = object()  # the default of a field that has none


class Malformed(Exception):
    """Content that the schema does not allow. `path` leads to it from the top of its member."""

    def __init__(self, problem: str, *path: str | int) -> None:
        super().__init__(problem)
        self.path = list(path)

    def __str__(self) -> str:
        where = "/".join(str(step)[:40] for step in self.path[:8])
        return f"{self.args[0]} at {where}" if where else str(self.args[0])


class Codec(NamedTuple):
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


class Field(NamedTuple):
    """A member of a JSON object. It is left out when it has its default, which is given as JSON."""

    key: str
    codec: Codec
    default: Any = REQUIRED


def _expected(what: str, found: Any) -> Malformed:
    return Malformed(f"expected {what} but found {reprlib.repr(found)}")


def _exactly(kind: type, what: str) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if type(value) is not kind:
            raise _expected(what, value)
        return value

    return read


_array, _object = _exactly(list, "a list"), _exactly(dict, "an object")


def _read_at(step: str | int, read: Callable[[Any], Any], value: Any) -> Any:
    try:
        return read(value)
    except Malformed as error:
        error.path.insert(0, step)
        raise


def _read_integer(value: Any) -> int:
    if type(value) is not int or not -(1 << 63) <= value < 1 << 63:
        raise _expected("a 64-bit integer", value)
    return value


def _write_number(value: float) -> float | str:
    if math.isfinite(value):
        return value if isinstance(value, int) else float(value)
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def _read_number(value: Any) -> float:
    if isinstance(value, str) and value in _NON_FINITE:
        return _NON_FINITE[value]
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 1 << 64):
        return value
    raise _expected("a number", value)


def _read_time(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value < 1e100:
        raise _expected("a time in milliseconds", value)
    return float(value)


def _write_value(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return {"$number": _write_number(value)}
    if isinstance(value, list | tuple):
        return [_write_value(item) for item in value]
    if isinstance(value, dict):
        members = {key: _write_value(item) for key, item in value.items()}
        return {"$object": members} if len(members) == 1 and next(iter(members)) in _ESCAPES else members
    return value


def _read_value(value: Any, depth: int = 0) -> Any:
    if not isinstance(value, list | dict):
        return value
    if depth > MAX_NESTING:
        raise Malformed(f"values are nested deeper than the limit of {MAX_NESTING} levels")
    if isinstance(value, list):
        return [_read_value(item, depth + 1) for item in value]
    if len(value) == 1 and "$number" in value:
        return _read_number(value["$number"])
    if len(value) == 1 and "$object" in value:
        value = _object(value["$object"])
    return {key: _read_value(item, depth + 1) for key, item in value.items()}


def _read_cell(value: Any) -> Any:
    if isinstance(value, str | bool):
        return value
    return _read_number(_read_value(value))


TEXT = Codec(str, _exactly(str, "text"))
FLAG = Codec(bool, _exactly(bool, "true or false"))
INTEGER = Codec(int, _read_integer)
NUMBER = Codec(_write_number, _read_number)
TIME = Codec(float, _read_time)
VALUE = Codec(_write_value, _read_value)  # any JSON value, and the numbers that JSON lacks
CELL = Codec(_write_value, _read_cell)  # a VALUE that is text, a flag or a number
DIMENSION = Codec(
    lambda dim: dim if dim is None or isinstance(dim, str) else int(dim),
    lambda dim: dim if dim is None or isinstance(dim, str) else _read_integer(dim),
)


def one_of(choices: Collection[str]) -> Codec:
    def read(value: Any) -> str:
        if not isinstance(value, str) or value not in choices:
            raise _expected(f"one of {', '.join(choices)}", value)
        return value

    return Codec(str, read)


def position(count: int) -> Codec:
    """An index into a list of `count` items."""

    def read(value: Any) -> int:
        if type(value) is not int or not 0 <= value < count:
            raise _expected(f"a position below {count}", value)
        return value

    return Codec(int, read)


def optional(codec: Codec) -> Codec:
    write, read = codec
    return Codec(
        lambda value: None if value is None else write(value),
        lambda value: None if value is None else read(value),
    )


def list_of(codec: Codec, build: Callable[[Any], Any] = tuple) -> Codec:
    write, read = codec
    return Codec(
        lambda items: [write(item) for item in items],
        lambda items: build([_read_at(i, read, item) for i, item in enumerate(_array(items))]),
    )


def object_of(codec: Codec) -> Codec:
    """An object whose keys are data."""
    write, read = codec
    return Codec(
        lambda members: {key: write(item) for key, item in members.items()},
        lambda members: {key: _read_at(key, read, item) for key, item in _object(members).items()},
    )


def row(*codecs: Codec, build: Callable[..., Any] = lambda *cells: cells) -> Codec:
    """A list of fixed length."""

    def read(cells: Any) -> Any:
        if len(_array(cells)) != len(codecs):
            raise _expected(f"a list of {len(codecs)} items", cells)
        return build(*[_read_at(i, codec.read, cells[i]) for i, codec in enumerate(codecs)])

    return Codec(lambda cells: [codec.write(x) for codec, x in zip(codecs, cells, strict=True)], read)


def record(build: Callable[..., Any], fields: Mapping[str, Field]) -> Codec:
    """An object with fixed keys. `fields` goes by attribute, so code can be renamed while keys stay."""
    plan = [(attribute, key, *codec, default) for attribute, (key, codec, default) in fields.items()]

    def write(item: Any) -> dict[str, Any]:
        members = {}
        for attribute, key, write_field, _, default in plan:
            if (value := write_field(getattr(item, attribute))) != default:
                members[key] = value
        return members

    def read(members: Any) -> Any:
        _object(members)
        found = {}
        for attribute, key, _, read_field, default in plan:
            if (value := members.get(key, default)) is REQUIRED:
                raise Malformed(f"{key!r} is missing")
            found[attribute] = _read_at(key, read_field, value)
        return build(**found)

    return Codec(write, read)
