"""Check what the TensorRT runner calls against NVIDIA's real bindings and cuda.h, without a GPU.

The tests run the runner on a stand-in, which has only the names and signatures in its names.json. This script
reads those from the real bindings, and fails if the file differs. --write updates it.

The bindings are about 1 MB each, and import beside empty libraries of the names that they link to. So this
needs Linux, a C compiler, binutils, pip's index and Python 3.10 or 3.11, the last that 8.6 has a wheel for.
"""

from __future__ import annotations

import argparse
import ast
import ctypes
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from environments import ROOT, run

BINDINGS = (
    "tensorrt-bindings==8.6.1",
    "tensorrt-cu12-bindings==10.0.1",
    "tensorrt-cu12-bindings==10.16.1.11",
    "tensorrt-cu12-bindings==11.4.0.106",
)
HEADERS = "nvidia-cuda-runtime-cu12==12.9.79"
STAND_IN = ROOT / "tests/measure/synthetic_gpu/tensorrt.py"
RECORD = STAND_IN.with_name("names.json")
# Each release of pybind11 spells these in its own way.
_SPELLINGS = {
    "SupportsInt": "int", "SupportsFloat": "float", "CapsuleType": "capsule", "Buffer": "buffer",
    "List[int]": "ints", "Sequence[SupportsInt]": "ints",
}  # fmt: skip
_C_TYPES: dict[str, Any] = {
    "int": ctypes.c_int, "unsigned int": ctypes.c_uint, "size_t": ctypes.c_size_t, "char*": ctypes.c_char_p,
    "void*": ctypes.c_void_p, "CUresult": ctypes.c_int, "CUdevice": ctypes.c_int,
    "CUcontext": ctypes.c_void_p, "CUstream": ctypes.c_void_p, "CUdeviceptr": ctypes.c_uint64,
}  # fmt: skip


def used_names() -> Iterator[str]:
    """The stand-in's functions, enums, methods and properties."""
    tree = ast.parse(STAND_IN.read_text(encoding="utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "_enum":
            yield ast.literal_eval(node.args[0])
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            yield node.name
        elif isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
            members = [each.name for each in node.body if isinstance(each, ast.FunctionDef)]
            members += (ast.unparse(each.target) for each in node.body if isinstance(each, ast.AnnAssign))
            yield from (f"{node.name}.{name}" for name in members if name[0] != "_" or name == "__init__")


def described(trt: Any, name: str) -> object:
    """An enum's members, a function's overloads, or whether a property can be set. None if it is absent."""
    holder, _, member = name.rpartition(".")
    item: Any = reduce(lambda each, part: getattr(each, part, None), name.split("."), trt)
    if item is None:  # from 10 on, only its example tells what a subclass of IOutputAllocator defines
        example = re.search(rf"def {member}\(self, (.*)\)", getattr(trt, holder, None).__doc__ or "")
        return example and [example[1].split(", ")]
    if isinstance(item, property):
        return "settable" if item.fset else "read-only"
    if hasattr(item, "__members__"):
        return {key: int(value) for key, value in item.__members__.items()}
    overloads = re.findall(rf"^(?:\d+\. )?{member}\((.*)\) -> ", item.__doc__, re.MULTILINE)
    return [
        [
            f"{parameter}: {plain(kind)}{'?' * bool(default)}"
            for parameter, kind, default in re.findall(r"(?:^|, )(\w+): ([^ ,]+)( = )?", overload)
            if parameter != "self"
        ]
        for overload in overloads
    ]


def plain(kind: str) -> str:
    kind = re.sub(r"\w+(\.|::)", "", kind)
    return _SPELLINGS.get(kind, kind)


def install(package: str, folder: Path) -> None:
    run(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, package)


def read_bindings(package: str, folder: Path) -> dict[str, Any]:
    install(package, folder)
    module = folder / "tensorrt_bindings/tensorrt.so"
    symbols = re.findall(r" U (\w+)$", subprocess.check_output(["nm", "-D", "-u", module], text=True), re.M)
    source = folder / "empty.c"
    source.write_text("".join(f"long {s}() {{ return 0; }}\n" for s in symbols if not re.match("_?Py|dl", s)))
    for library in re.findall(
        r"\[(libnv.*)\]", subprocess.check_output(["readelf", "-d", module], text=True)
    ):
        run("cc", "-shared", "-fPIC", "-o", folder / library, source)
    environment = os.environ | {"LD_LIBRARY_PATH": str(folder), "PYTHONPATH": str(folder)}
    return dict(json.loads(subprocess.check_output([sys.executable, __file__, "--inside"], env=environment)))


def wrong_prototypes(folder: Path) -> Iterator[str]:
    from stagemap.tools.common.cuda import PROTOTYPES

    def c_type(text: str) -> Any:
        return _C_TYPES.get(text) or ctypes.POINTER(c_type(text[:-1]))

    install(HEADERS, folder)
    header = next(folder.rglob("cuda.h")).read_text(encoding="utf-8")
    for function, parameters in PROTOTYPES.items():
        name = function.removesuffix("_v2")
        # The header declares the plain name, and defines it as the symbol of today's version.
        symbol = re.search(rf"#define {name} +(?:__CUDA_API_PT..\()?(\w+)", header)
        declared = re.findall(rf"CUresult CUDAAPI {name}\((.*?)\);", header)[0].replace("const ", "")
        kinds = [re.sub(r" ?(\**) ?\w+$", r"\1", each) for each in declared.split(", ") if each != "void"]
        if (symbol[1] if symbol else name) != function or tuple(map(c_type, kinds)) != parameters:
            yield f"cuda.h declares {symbol[1] if symbol else name}({declared}), unlike {function}."


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--write", action="store_true", help="update names.json")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        trt = import_module("tensorrt_bindings")
        print(json.dumps({trt.__version__: {name: described(trt, name) for name in sorted(used_names())}}))
        return
    real: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for number, package in enumerate(BINDINGS):
            real |= read_bindings(package, Path(scratch, str(number)))
        faults = list(wrong_prototypes(Path(scratch, "cuda")))
    if options.write:  # a line for each name
        blocks = {
            v: ",\n".join(f'  "{n}": {json.dumps(d)}' for n, d in own.items()) for v, own in real.items()
        }
        RECORD.write_text("{\n" + ",\n".join(f' "{v}": {{\n{b}\n }}' for v, b in blocks.items()) + "\n}\n")
    recorded = json.loads(RECORD.read_text(encoding="utf-8"))
    for version, names in real.items():
        for name, found in names.items():
            if not found or found != recorded.get(version, {}).get(name):
                faults.append(f"In {version}, {name} is {found or 'absent'}.")
    print("\n".join(faults) or f"All {len([*used_names()])} names are as recorded in {', '.join(real)}.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
