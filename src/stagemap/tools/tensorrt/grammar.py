"""What a layer's name says.

TensorRT builds names from those of the source's nodes and weights, with separators that such names
may hold themselves. So a name yields candidates, and the mapping keeps those that exist.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

_PROFILE = re.compile(r" \[profile (\d{1,9})\]")
_KERNEL = re.compile(r"_myl(\d{1,9})_\d+$")
_TOKEN = re.compile(r"(PWN\(|[()]| \+ | \|\| |, )")
_GENERATED = re.compile(r"__my[le]|_gemm_mha|\(Unnamed Layer\*|ONNXTRT_")
_ADAPTER = re.compile(r"(?:copied_)?(?:reshape|transpose|(?:un)?squeeze)(?:_node)?_(before|after)_(.+)", re.S)
_SUFFIX = re.compile(r"(?:_clone_\d+|(?<!_)_+\d+| \(\d+\))$")
_STARTS_NAME = re.compile(r"[/(\[]|node_|onnx::|ONNXTRT_|[A-Z][A-Za-z]+_+\d+$")
_TORCH_CALL = re.compile(r"\[([A-Z_0-9]+)\][-_]\[([^\]]*)\][-_]\[(.*)\]", re.S)
_BOOKKEEPING = re.compile(r"\[trainStation\d*\]|\^bb\^|^dummy_shape_call|\[\w+(?:Host|Device)Copy\]$")
_LONGEST_NAME = 400  # characters
_LONGEST_REJOINED = 4  # pieces

Side = Literal["before", "after"]


class Helper(NamedTuple):
    """A layer that the compiler added, and where it stands relative to the one it serves."""

    reason: str
    side: Side = "before"
    beside: str | None = None  # the layer, or a part of its name
    does: tuple[str, ...] = ()
    copies: tuple[str, ...] = ()  # the spellings of the tensor that it copies


class TorchCall(NamedTuple):
    """Torch-TensorRT's `[KIND]-[aten_ops.op.overload]-[/module/path/fx_node]`."""

    op: str
    module: str
    node: str


@dataclass(slots=True)
class Name:
    parts: tuple[str, ...] = ()  # in the name's order, generated ones included
    mentions: tuple[tuple[str, ...], ...] = ()
    spans: tuple[tuple[str, ...], tuple[str, ...]] | None = None
    helper: Helper | None = None
    region: int | None = None  # of the compiler backend, for one of its kernels


def without_profile(name: str) -> str:
    return _PROFILE.sub("", name) if " [profile " in name else name


def profile_of(name: str) -> int | None:
    """The optimisation profile that a layer's or tensor's name is tagged with."""
    match = _PROFILE.search(name)
    return int(match[1]) if match else None


def is_generated(name: str) -> bool:
    return bool(_GENERATED.match(name))


def region_of(name: str) -> int | None:
    match = _KERNEL.search(without_profile(name))
    return int(match[1]) if match else None


def parse(name: str) -> Name:
    text, region = without_profile(name.replace("\xa0", " ")), region_of(name)
    if helper := _helper(text):
        return Name(helper=helper, region=region)
    if text.startswith("{ForeignNode[") and text.endswith("]}"):
        first, dots, last = text[len("{ForeignNode[") : -2].partition("...")
        start, end = _split(first), _split(last if dots else first)
        return Name(tuple(dict.fromkeys(start + end)), spans=(_names_at(start), _names_at(end)))
    if text.startswith("{") and text.endswith("}"):  # a DLA region in TensorRT 7 lists every member
        text = text[1:-1].replace(",", " + ")
    if region is not None:
        # A kernel that merges siblings joins their names with a bare plus.
        text = _KERNEL.sub("", text)
        parts = [part for member in re.split(r"(?<! )\+(?! )", text) for part in _split(member)]
    else:
        parts = _split(text)
    wholes = [text, *_rejoined(text, parts)] if parts != [text] and not _GENERATED.match(text) else []
    mentions = [(whole,) for whole in wholes] + [found for part in parts if (found := spellings(part))]
    return Name(tuple(parts), tuple(dict.fromkeys(mentions)), region=region)


def spellings(part: str) -> tuple[str, ...]:
    """The source names that one part may stand for, likeliest first."""
    if _GENERATED.match(part) or _ADAPTER.match(part):
        return ()
    if call := torch_call(part):
        # The call's name is that of a decomposed graph, but its module still owns the same weight.
        weighted = re.search("conv|addmm|linear|norm|embedding|^mm$", call.op) and call.module
        return (f"{call.module}.weight",) if weighted else ()
    found = [part]
    while len(found) < 3 and (shorter := _SUFFIX.sub("", found[-1])) not in (found[-1], ""):
        counter = "_clone_" not in found[-1][len(shorter) :]
        found.append(shorter)
        if counter:  # a second number belongs to the source's own name
            break
    return tuple(found)


def torch_call(part: str) -> TorchCall | None:
    match = _TORCH_CALL.fullmatch(part) if part.startswith("[") else None
    if not match:
        return None
    target = match[2]
    if "." in target:
        names = target.split(".")
        op = names[-2] if len(names) > 2 else names[-1]
    else:  # the backend has turned the dots into underscores
        op = re.sub(r"^[a-z]+_ops_|_(?:default|Tensor|Scalar|dim|int|vec)$", "", target)
    *path, node = match[3].strip("/").split("/")
    # A call in the root module has "__" for its path.
    return TorchCall(op, ".".join(part for part in path if part.strip("_")), node)


def _helper(text: str) -> Helper | None:
    if match := re.match(r"Reformatting CopyNode for (In|Out)put Tensor \d+ to (.*)", text, re.S):
        return Helper("reformat", "before" if match[1] == "In" else "after", match[2])
    if text.startswith("Reformatting CopyNode for "):
        return Helper("reformat", "after" if "Network Output" in text else "before")
    if match := re.search(r" (in|out)put reformatter \d+$", text):
        return Helper("reformat", "before" if match[1] == "in" else "after", text[: match.start()])
    if text.endswith((" to nvm", " from nvm")):
        return Helper("reformat", "before" if text.endswith(" to nvm") else "after")
    if text.endswith(" copy finish"):
        return Helper("bookkeeping", "after")
    if _BOOKKEEPING.search(text):
        return Helper("bookkeeping", "after" if text.startswith("exit") or "HostCopy" in text else "before")
    if match := re.search(r"(_clone_\d+)? copy(?: \(\d+\))?$", text):
        # A clone's name is that of the concatenation, an underscore, and that of the tensor.
        name = text[: match.start()]
        tails = [name[cut.end() :] for cut in re.finditer("_", name[:_LONGEST_NAME])] if match[1] else []
        return Helper("copy", does=("Concat",), copies=(name, *tails))
    if match := re.search(r"_copy_(in|out)put$", text):
        return Helper("copy", "before" if match[1] == "in" else "after", text[: match.start()])
    if (match := _ADAPTER.match(text)) and not any(map(spellings, _split(text))):
        does = "Transpose" if text.startswith("transpose") else "Reshape"
        return Helper("reformat", "before" if match[1] == "before" else "after", match[2], (does,))
    return None


def _split(text: str) -> list[str]:
    """The leaves of `a + PWN(b, c) || d`. Other parentheses and commas belong to a leaf."""
    parts: list[str] = []
    leaf: list[str] = []
    pointwise: list[bool] = []  # for each open parenthesis, whether PWN opened it
    for token in _TOKEN.split(text):
        if token in ("PWN(", "("):
            pointwise.append(token == "PWN(")
            separates = pointwise[-1]
        elif token == ")":
            separates = bool(pointwise) and pointwise.pop()
        elif token == ", ":
            separates = bool(pointwise) and pointwise[-1]
        else:
            separates = token in (" + ", " || ")
        if separates:
            parts.append("".join(leaf))
            leaf = []
        else:
            leaf.append(token)
    return [part for part in (*parts, "".join(leaf)) if part]


def _rejoined(text: str, parts: list[str]) -> list[str]:
    """Stretches of neighbouring parts, in case a source name holds a separator."""
    places, position = [], 0
    for part in parts:
        position = text.index(part, position) + len(part)
        places.append((position - len(part), position))
    found = []
    for first, (start, _) in enumerate(places):
        for last in range(first + 1, min(first + _LONGEST_REJOINED, len(parts))):
            gap = text[places[last - 1][1] : places[last][0]]
            if gap not in (" + ", " || ", ", ", "+") or _STARTS_NAME.match(parts[last]):
                break
            found.append(text[start : places[last][1]])
    return found


def _names_at(parts: list[str]) -> tuple[str, ...]:
    """The names at one end of a region. Nothing checks an end, so only a clone's suffix is dropped."""
    return tuple(re.sub(r"_clone_\d+$", "", found[0]) for part in parts if (found := spellings(part)))
