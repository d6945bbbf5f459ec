"""Names: unique ones for nodes and tensors, and the module paths that they spell."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from stagemap.ir.graph import Graph


class Namer:
    """Gives `name` the first time it is asked for, then `name#2`, `name#3` and so on.

    `reserved` are the file's own names. A numbered form never takes one, so a node that is really
    called `a#2` keeps its name wherever it stands.
    """

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._reserved = set(reserved)
        self._given: set[str] = set()
        self._counts: dict[str, int] = {}

    def unique(self, name: str) -> str:
        result = name
        while result in self._given or (result != name and result in self._reserved):
            self._counts[name] = self._counts.get(name, 1) + 1
            result = f"{name}#{self._counts[name]}"
        self._given.add(result)
        return result


_OPTIMISER_SUFFIX = re.compile(r"/\w+Fusion/?(_token_\d+)?$")
_NOT_A_SCOPE = re.compile(r"[\s{}\[\]()+,]")
_TENSORFLOW_CALL = re.compile(r"(Stateful)?PartitionedCall(_\d+)?|import")
_PRODUCT = re.compile(r"conv(?!ert)|matmul|gemm|einsum|depthwise", re.I)
_PARAMETER = re.compile(r"(.+)\.(?:weight|bias)")
_CALL_NUMBER = re.compile(r"(.+)_([1-9]\d{0,5})")


@lru_cache(maxsize=16384)
def module_of(name: str) -> str | None:
    """The dotted module path that a node's name spells, "" for the root, or None if it has no scope.

    `/layer1/layer1.0/conv1/Conv` is in `layer1.0.conv1`, and `model/dense/MatMul` in `model.dense`.
    """
    if "/" not in name:
        return None
    name = _OPTIMISER_SUFFIX.sub("", _main_part(name.removeprefix("fused ")))
    if "/" not in name or _NOT_A_SCOPE.search(name):
        return None
    path: list[str] = []
    for scope in name.split("/")[:-1]:
        if not scope or _TENSORFLOW_CALL.fullmatch(scope):
            continue
        # PyTorch names a numbered child after its container, so a container that is called shows twice.
        if path and scope.startswith(path[-1] + ".") and scope[len(path[-1]) + 1 :][:1].isdigit():
            path.pop()
        path.append(scope)
    return ".".join(path)


def _main_part(name: str) -> str:
    """A converter joins the names of fused nodes as `a;b;c`. The convolution or product counts."""
    parts = name.split(";")
    return next((part for part in parts if _PRODUCT.search(part.rpartition("/")[2])), parts[0])


def repeated_calls(work: Mapping[str, object]) -> dict[str, str]:
    """Which scopes are later calls of another module: `block.relu_1` -> `block.relu`.

    PyTorch numbers the calls just as people number modules, so `work` tells what each scope does
    (its operators and weights), and only a scope that repeats the first one's work counts.
    """
    found = {}
    for scope, done in work.items():
        if match := _CALL_NUMBER.fullmatch(scope):
            first, number = match[1], int(match[2])
            if work.get(first) == done and (number == 1 or f"{first}_{number - 1}" in work):
                found[scope] = first
    return found


def true_paths(witnesses: Iterable[tuple[str, str]]) -> dict[str, str]:
    """What scopes really are, from pairs of a node's scope and the module of the weight that it applies.

    A scope lists only the modules that were called, so it lacks one that is merely reached through, as
    `model` is in `self.model.decoder(x)`. A weight's name is whole.
    """
    found: dict[str, set[str]] = {}
    for scope, owner in set(witnesses):
        called, whole = scope.split("."), owner.split(".")
        ends = [0]
        for name in called:
            numbered = _CALL_NUMBER.fullmatch(name)
            spellings = (name, numbered[1]) if numbered else (name,)
            ends.append(
                next((k + 1 for k in range(ends[-1], len(whole)) if whole[k] in spellings), len(whole) + 1)
            )
        for depth in range(1, len(ends)) if ends[-1] == len(whole) else ():
            found.setdefault(".".join(called[:depth]), set()).add(".".join(whole[: ends[depth]]))
    return {scope: paths.pop() for scope, paths in found.items() if len(paths) == 1}


def renamed(scope: str, paths: Mapping[str, str]) -> str:
    """The scope, with the longest start of it that `paths` knows replaced."""
    start = scope
    while start and start not in paths:
        start = start.rpartition(".")[0]
    return paths[start] + scope[len(start) :] if start else scope


def modules_from_weights(graph: Graph) -> None:
    """For a file without scopes: what prepares and uses `fc.weight`, and nothing else does, is in `fc`."""
    for tensor in graph.tensors.values():
        match = _PARAMETER.fullmatch(tensor.label or tensor.name) if tensor.role == "weight" else None
        name = tensor.name
        while match and len(readers := graph.readers.get(name, [])) == 1:
            node = graph.nodes[readers[0]]
            if node.module is not None:
                break
            node.module = match[1]
            others = (t for t in graph.inputs_of(node) if t.name != name)
            if any(t.role != "weight" for t in others):
                break
            name = next(iter(node.outputs), "")  # a transposed or dequantised weight is still the weight
