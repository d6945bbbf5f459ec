"""Which functions the clock follows line by line, and the names of the modules that they call."""

from __future__ import annotations

import enum
import inspect
import os
import re
import sysconfig
import weakref
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType
from typing import Any

from stagemap.tools.torch.programs import shown_name

_STDLIB = os.path.join(sysconfig.get_path("stdlib"), "")
_NOTEBOOK = ("IPython", "ipykernel", "jupyter_client", "zmq", "traitlets")  # what a cell's print runs
# Their time counts for the line that calls them. `kernels` wraps the layers of Hugging Face's models.
_HIDDEN = ("torch", "numpy", "triton", "kernels", "typing_extensions", *_NOTEBOOK)
_OWN = re.compile(r"stagemap(?!\.examples\.data|\.measure\.recorder\.calibration)(\.|$)")
_WRAPPED = "_orig_mod"
_INNER = re.compile(r"(\.|^)<(listcomp|dictcomp|setcomp|genexpr)>")
_RESUMED = re.compile(r"torch_dynamo_resume_in_(\w+?)_at_\d+")


class Kind(enum.Enum):
    """What a call is to the clock, where it is not followed."""

    HIDDEN = enum.auto()
    MODULE = enum.auto()
    RANGE_START = enum.auto()
    RANGE_END = enum.auto()
    PROFILER = enum.auto()  # the program starts one of its own
    # These two run much code of others, which is no part of the program. Each is timed as a whole.
    COMPILING = "(compiling)"
    IMPORTING = "(importing)"


_SPECIAL = {
    ("torch.nn.modules.module", "_wrapped_call_impl"): Kind.MODULE,
    ("torch._dynamo.convert_frame", "_compile"): Kind.COMPILING,
    ("importlib._bootstrap", "_find_and_load"): Kind.IMPORTING,
    ("_frozen_importlib", "_find_and_load"): Kind.IMPORTING,
    ("torch.autograd.profiler", "__enter__"): Kind.RANGE_START,
    ("torch.autograd.profiler", "__exit__"): Kind.RANGE_END,
    ("torch.autograd.profiler", "_prepare_trace"): Kind.PROFILER,
    ("torch.cuda.nvtx", "range_push"): Kind.RANGE_START,
    ("torch.cuda.nvtx", "range_pop"): Kind.RANGE_END,
}


@dataclass(eq=False, slots=True)
class Function:
    code: CodeType
    name: str
    is_inner: bool  # a comprehension, which a reader takes for a part of the function around it
    is_resumed: bool  # the rest of a function after a graph break
    is_of_file: bool = False  # Python compiled it from a file of the user's as that stood, with no rewriting


@dataclass(eq=False, slots=True)
class Module:
    """Stands for an nn.Module, without keeping it alive."""

    class_name: str
    forward: CodeType | None
    root: Module | None = None  # the outermost module that is known to hold it
    path: str = ""


def kind_of(frame: FrameType) -> Function | Kind:
    code, module = frame.f_code, str(frame.f_globals.get("__name__"))
    if special := _SPECIAL.get((module, code.co_name)):
        return special
    if is_hidden(code.co_filename, module):
        return Kind.HIDDEN
    file, loader = map(frame.f_globals.get, ("__file__", "__loader__"))
    is_of_file = (
        type(loader) is SourceFileLoader and file == code.co_filename and "-packages" not in code.co_filename
    )
    is_inner, is_resumed = (bool(pattern.search(code.co_name)) for pattern in (_INNER, _RESUMED))
    return Function(code, name_of(code), is_inner, is_resumed, is_of_file)


def is_hidden(file: str, module: str) -> bool:
    if file.startswith("<"):  # generated, as a dataclass's __init__ is, unless it was typed at a prompt
        return module != "__main__" or shown_name(file) == file
    is_installed = "-packages" in file
    package = module.partition(".")[0]
    if module == "None":  # generated under the name of a package's file
        package = re.split(r"[\\/]", file.rpartition("-packages")[2][1:])[0] if is_installed else package
    if package in _HIDDEN and (is_installed or package in ("torch", "numpy")):
        return True
    return is_own(module) or (file.startswith(_STDLIB) and not is_installed)


def is_own(module: str) -> bool:
    return _OWN.match(module) is not None


def name_of(code: CodeType) -> str:
    """`Block.forward`, where Python is new enough to know the class."""
    name = getattr(code, "co_qualname", code.co_name).replace(".<locals>", "")
    return _RESUMED.sub(r"\1", _INNER.sub("", name))


class Modules:
    """The modules that were called, and all that they hold."""

    def __init__(self) -> None:
        self.known: dict[int, Module] = {}  # by `id`
        self._bare: dict[str, Module] = {}
        self._watched: dict[int, weakref.ref[Any]] = {}

    def learn(self, module: Any) -> Module:
        if not (
            len(module._modules) or len(module._parameters)
        ):  # such as a Softmax that is made for each call
            return self._bare.setdefault(type(module).__name__, _module(module))
        # Not by named_modules, which fails on a module that has no hash.
        root, waiting, seen = self._of(module), [("", module)], set()
        while waiting:
            path, inner = waiting.pop()
            if inner is not None and id(inner) not in seen:
                seen.add(id(inner))
                each = self._of(inner)
                each.root, each.path = root, path
                # torch.compile wraps a module in another, which is no level of the model.
                children = [
                    (path if name == _WRAPPED else f"{path}.{name}".lstrip("."), child)
                    for name, child in inner._modules.items()
                ]
                waiting += children[::-1]
        return root

    def _of(self, module: Any) -> Module:
        if (key := id(module)) not in self.known:
            known = self.known
            known[key] = _module(module)
            self._watched[key] = weakref.ref(
                module, lambda _: known.pop(key, None)
            )  # or its id would mislead
        return self.known[key]


def _module(module: Any) -> Module:
    kind = type(module._modules[_WRAPPED] if _WRAPPED in module._modules else module)  # noqa: SIM401
    forward = inspect.unwrap(inspect.getattr_static(kind, "forward"))
    return Module(kind.__name__, getattr(forward, "__code__", None))
