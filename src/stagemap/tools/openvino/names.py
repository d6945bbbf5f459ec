"""What the names of OpenVINO's layers tell of the source.

A source node may become several operations. The last takes the node's name, and the others get that name
with a suffix (`conv1/WithoutBiases`) or a type and a serial number (`MVN_86`). A model that was converted
straight from PyTorch has names like `__module.layer1.0.conv1/aten::_convolution/Convolution`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from stagemap.ir import ops
from stagemap.tools.common import scopes
from stagemap.tools.openvino.operators import shared_name

_GENERATED = re.compile(r"([A-Z][A-Za-z0-9]*)_\d+(?:_\w+|\.\d+)?")
_SUFFIX = re.compile(
    r"(/(WithoutBiases|transpose_[ab]|DequantizationMultiply|sink_port_\d+|fq_\w+))+$|_original$"
)
_TRACED = re.compile(r"(?:__module\.([^/]+)/)?(?:aten|prim|ov_ext)::\w+/(\w+?)(?:_\d+)?")
_EXPORTED = re.compile(r"(?:.*/|node_)?(.+?)(?:_+\d+)*")


def is_generated(name: str) -> bool:
    """Whether the name has the form that OpenVINO makes up. Some exporters use that form too."""
    return _GENERATED.fullmatch(name) is not None


def source_name(name: str) -> str:
    """The name without what OpenVINO is known to append."""
    return _SUFFIX.sub("", name) or name


def spellings(name: str) -> Iterator[str]:
    """The names of source nodes or tensors that this one may stand for, likeliest first."""
    yield name
    name = source_name(name)
    yield name
    yield re.sub(r"(\.\d+)+$", "", name)  # the number of an output
    if "/" in name[1:]:
        yield name.rpartition("/")[0]  # a suffix of another version or device


def operator_of(name: str) -> str | None:
    """The operator that a name spells, if it is a known one. Exporters name nodes after their operators."""
    name = source_name(name)
    if traced := _TRACED.fullmatch(name):
        word = shared_name(traced[2])
    elif generated := _GENERATED.fullmatch(name):
        word = shared_name(generated[1])
    elif name.endswith("_QuantizeLinear"):
        word = "Quantize"
    else:
        word = found[1] if (found := _EXPORTED.fullmatch(name)) else name
    return word if ops.known(word) else None


def module_of(name: str) -> str | None:
    """The module path that a name spells: "" for the root, None if it spells none."""
    name = source_name(name)
    if traced := _TRACED.fullmatch(name):
        return traced[1] or ""
    return scopes.module_of(name) if name.startswith("/") else None
