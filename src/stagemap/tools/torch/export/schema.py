"""The small values of torch's export schema: types, sizes, arguments and node metadata."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from stagemap.ir.graph import Dim
from stagemap.tools.common.values import json_number

DTYPES = {
    1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 6: "float16", 7: "float32", 8: "float64",
    9: "complex32", 10: "complex64", 11: "complex128", 12: "bool", 13: "bfloat16", 28: "uint16",
    29: "float8_e4m3fn", 30: "float8_e5m2", 31: "float8_e4m3fnuz", 32: "float8_e5m2fnuz",
    33: "float8_e8m0fnu", 34: "uint32", 35: "uint64",
}  # fmt: skip
_ENUMS = {
    "as_scalar_type": DTYPES,
    "as_memory_format": {1: "contiguous", 2: "channels_last", 3: "channels_last_3d", 4: "preserve"},
    "as_layout": {7: "strided"},
}
SYMBOLIC_DTYPES = {"as_sym_int": "int64", "as_sym_bool": "bool", "as_sym_float": "float64"}
_INFIX = {"Add": " + ", "Mul": "*", "FloorDiv": "//", "Mod": "%", "PythonMod": "%", "Pow": "**"}
_NO_MODULE = "_empty_nn_module_stack_from_metadata_hook"


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{type(value).__name__} in place of a name")
    return value if value.isascii() else value.encode(errors="replace").decode()


def union(value: dict[str, Any]) -> tuple[str, Any]:
    """The case that a union holds. Schema 1 lists the unused ones too, as null."""
    for kind, content in value.items():
        if content is not None:
            return kind, content
    return "as_none", None


def argument(arg: dict[str, Any], edges: list[tuple[str, str]]) -> Any:
    """An argument as a JSON value. Tensors and sizes become None, and go to `edges` with their kind."""
    kind, content = union(arg)
    if kind == "as_tensor":
        edges.append((text(content["name"]), kind))
    elif kind in ("as_tensors", "as_nested_tensors"):
        for item in content:
            argument({"as_tensors" if isinstance(item, list) else "as_tensor": item}, edges)
    elif kind == "as_optional_tensor":
        inner, tensor = union(content)
        if inner == "as_tensor":
            edges.append((text(tensor if isinstance(tensor, str) else tensor["name"]), inner))
    elif kind in SYMBOLIC_DTYPES:
        if content.get("as_name") is None:
            return argument(content, edges)
        edges.append((text(content["as_name"]), kind))
    elif kind in ("as_optional_tensors", "as_sym_ints", "as_sym_bools", "as_sym_floats"):
        items = [argument({kind[:-1]: item}, edges) for item in content]
        return items if kind != "as_optional_tensors" else None
    elif kind == "as_string_to_argument":
        return {key: argument(item, edges) for key, item in content.items()}
    else:
        return _constant(kind, content)
    return None


def edges_of(args: Iterable[dict[str, Any]]) -> list[tuple[str, str]]:
    """The name and kind of each tensor and size among these arguments."""
    edges: list[tuple[str, str]] = []
    for arg in args:
        argument(arg, edges)
    return edges


def _constant(kind: str, content: Any) -> Any:
    if kind == "as_float":
        return json_number(float(content))
    if kind == "as_floats":
        return [json_number(float(item)) for item in content]
    if kind in _ENUMS:
        return _ENUMS[kind].get(content, content)
    if kind == "as_device":
        return content["type"] if content.get("index") is None else f"{content['type']}:{content['index']}"
    return None if kind == "as_none" else content


def dimension(size: dict[str, Any], examples: dict[str, int]) -> Dim:
    """A size, or its expression. The size that a symbol had in the example input goes to `examples`."""
    if type(known := size.get("as_int")) is int:
        return known
    symbolic = size.get("as_expr") or size.get("as_symbol")
    if not isinstance(symbolic, dict):
        return None
    dim = _expression(text(symbolic["expr_str"]))
    example = symbolic.get("hint")
    example = example.get("as_int") if isinstance(example, dict) else example
    if isinstance(dim, str) and isinstance(example, int):
        examples[dim] = example
    return dim


@lru_cache(maxsize=4096)
def _expression(source: str) -> Dim:
    """`2*s77` for sympy's `Mul(Integer(2), Symbol('s77', positive=True))`. It is parsed, never evaluated."""
    try:
        spelt = _spell(ast.parse(source, mode="eval").body) if len(source) < 4000 else None
    except (SyntaxError, ValueError, IndexError, RecursionError, MemoryError):
        return None
    return int(spelt) if spelt and spelt.isdecimal() else spelt


def _spell(node: ast.expr) -> str:
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
        return str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node)
    function, operands = node.func.id, [_spell(operand) for operand in node.args]
    if function in ("Symbol", "Integer"):
        return operands[0]
    if function not in _INFIX:
        return f"{function}({', '.join(operands)})"
    if function != "Add":
        operands = [part if re.fullmatch(r"-?\w+", part) else f"({part})" for part in operands]
    return _INFIX[function].join(operands).replace("+ -", "- ")


@lru_cache(maxsize=4096)
def innermost_module(module_stack: str) -> tuple[str | None, str | None]:
    """The path and class of the last entry of `nn_module_stack`."""
    entry = module_stack.rpartition(";")[2]
    if not entry or _NO_MODULE in entry:
        return None, None
    if old := re.fullmatch(r"[^,:]*:\((.*),([^,]*)\)", entry):  # key:(getattr(L['self'].block, '0'),class)
        steps = re.findall(r"\.(\w+)|'([^']*)'|\[(\d+)\]", old[1].replace("L['self']", ""))
        return ".".join("".join(step) for step in steps), old[2]
    path, _, module_class = entry.partition(",")[2].rpartition(",")
    return path.removeprefix("L['self']").removeprefix("."), module_class


def original_node(from_node: str) -> tuple[str, ...]:
    """The nodes of the program that this one was decomposed from. Other passes' names were never saved."""
    pending = json.loads(from_node) if from_node.startswith("[{") else []
    found = []
    while pending:
        source = pending.pop()
        if not source.get("pass_name", "").startswith("ExportedProgram.module()"):
            pending.extend(source.get("from_node") or ())
        elif not source.get("target", "").startswith("wrap_with_"):  # which stands for all that it wraps
            found.append(text(source["name"]))
    return tuple(dict.fromkeys(found))
