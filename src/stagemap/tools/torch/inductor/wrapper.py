"""The calls that Inductor's generated wrapper makes, in order. It is Python, or C++ for AOTInductor."""

from __future__ import annotations

import re
from typing import NamedTuple

from stagemap.tools.torch.eager.names import operator_of
from stagemap.tools.torch.eager.steps import GENERATED

_CPP_ENTRY = re.compile(r"^void (?:AOTInductorModel::run_impl|inductor_entry_impl)\(", re.M)
_CPP_TEXT = re.compile(r'R"\(.*?\)"', re.S)  # stack traces, which hold the model's own code
_CPP_CALL = re.compile(
    r"\s*(?:AOTI_TORCH_ERROR_CODE_CHECK\()?(?:call_)?"
    r"(cpp_\w+|triton_\w+|aoti_torch_(?:cpu|cuda|xpu|mps)_(?!(?:create|delete|get|set)_)\w+)\("
)
_CPP_CONSTANT = re.compile(r'constants_info_\[(\d+)\]\.(?:name = "(\w+)"|shape = \{([\d, L]*)\})')
_PYTHON_TEXT = re.compile(r"'''.*?'''|\"\"\".*?\"\"\"", re.S)  # the kernels' own source
_PYTHON_CALL = re.compile(
    r"\s+(?:\w+ = )?(cpp_\w+|triton_\w+|extern_kernels\.\w+|(?:torch\.ops\.\w+|aten)\.[\w.]+|\w+(?=\.run\())"
    r"(?:\.run)?\("
)
_FUNCTION = re.compile(r"\s*def (\w+)\(")
_KEY = re.compile(r"\s*(?:#|//) \[Provenance debug handles\] (\S+)")
_SOURCES = re.compile(r"\s*(?:#|//) (?:Topologically Sorted |Unsorted )?Source Nodes: \[(.*?)\]")
_NO_WORK = re.compile(r"\.(_?reinterpret_tensor|_alloc_from_pool|resize_storage_bytes_|sym_\w+|set_)\b")


class Call(NamedTuple):
    name: str  # cpp_fused_add_1, extern_kernels.addmm, aoti_torch_cpu_addmm_out
    key: str  # what the provenance calls it: the name, and from torch 2.9 a number for this one call
    sources: tuple[str, ...]  # nodes of the traced graph, as a comment lists them
    omits_operand: bool  # it passes None for a tensor, as for a bias that a later kernel adds
    weights: tuple[tuple[str, tuple[int, ...]], ...]  # the constants that a C++ wrapper passes, with shapes

    @property
    def is_generated(self) -> bool:
        return GENERATED.fullmatch(self.name) is not None

    @property
    def op(self) -> str:
        return self.name if self.is_generated else operator_of(self.name)


def is_wrapper(text: str) -> bool:
    return _CPP_ENTRY.search(text) is not None or ("async_compile" in text and "def call(" in text)


def kernel_names(text: str) -> set[str]:
    return set(re.findall(r"(?m)^(?:extern \"C\" +void +)?((?:cpp|triton)_\w+)(?: = |\()", text))


def calls(text: str) -> list[Call]:
    if entry := _CPP_ENTRY.search(text):
        body, end, _ = _CPP_TEXT.sub("", text[entry.start() :]).partition("\n}")
        if not end:
            raise ValueError("the wrapper has no end")
        return _calls(body.split("\n"), _CPP_CALL, _constants(text))
    lines, function = [], ""
    for line in _PYTHON_TEXT.sub("", text).split("\n"):
        if start := _FUNCTION.match(line):
            function = start[1]
        elif function == "call" or function.startswith("partition_"):
            lines.append(line)
    if lines and not any(re.match(r"\s+return\b", line) for line in lines):
        raise ValueError("the wrapper has no end")
    return _calls(lines, _PYTHON_CALL, {})


def _constants(text: str) -> dict[str, tuple[int, ...]]:
    fields = _CPP_CONSTANT.findall(text)
    shapes = {n: tuple(map(int, re.findall(r"\d+", shape))) for n, name, shape in fields if not name}
    return {name: shapes[n] for n, name, _ in fields if name and shapes.get(n)}


def _calls(lines: list[str], pattern: re.Pattern[str], constants: dict[str, tuple[int, ...]]) -> list[Call]:
    found = []
    key, sources = "", ""
    for line in lines:
        if handle := _KEY.match(line):
            key = handle[1]
        elif listed := _SOURCES.match(line):
            sources = listed[1]
        elif (call := pattern.match(line)) and not _NO_WORK.search(call[1]):
            name = call[1]
            own = key if key.rpartition(":")[0].endswith(name) else name
            omits = "None" in line or "nullptr" in line
            weights = tuple((word, constants[word]) for word in re.findall(r"\w+", line) if word in constants)
            found.append(Call(name, own, tuple(re.findall(r"\w+", sources)), omits, weights))
            key, sources = "", ""
    return found
