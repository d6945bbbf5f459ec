"""Which module of one version is which of the other. A new layer in a list renumbers all that follow."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from stagemap.ir.graph import Graph
from stagemap.ir.origins import Origin
from stagemap.mapping.links import grouped
from stagemap.mapping.versions.sequences import stretches


@dataclass(eq=False)
class _Module:
    path: str
    kind: str | None = None  # its class
    steps: list[Hashable] = field(default_factory=list)
    children: dict[str, _Module] = field(default_factory=dict)

    @cached_property
    def content(self) -> int:
        """Equal for modules that do the same, whatever they and their children are called."""
        return hash((self.kind, *self.steps, *(child.content for child in self.children.values())))


def paired_modules(
    a: tuple[Graph, Iterable[Origin]], b: tuple[Graph, Iterable[Origin]]
) -> Iterator[tuple[str | None, str | None]]:
    """The path of every module of both, beside that of its counterpart or None."""
    waiting: list[tuple[_Module | None, _Module | None]] = [(_tree(*a), _tree(*b))]
    while waiting:
        old, new = waiting.pop()
        yield old.path if old else None, new.path if new else None
        partner = dict(_paired_children(old, new)) if old and new else {}
        taken = set(partner.values())
        waiting += ((child, partner.get(child)) for child in (old.children.values() if old else ()))
        waiting += ((None, child) for child in (new.children.values() if new else ()) if child not in taken)


def _tree(graph: Graph, origins: Iterable[Origin]) -> _Module:
    root = _Module("")
    for node, origin in zip(graph.nodes, origins, strict=True):
        module = root
        for name in origin.module.split(".", 50) if origin.module else ():
            if name not in module.children:
                module.children[name] = _Module(f"{module.path}.{name}".removeprefix("."))
            module = module.children[name]
        module.kind = module.kind or origin.module_class
        if not node.is_python:
            module.steps.append((node.op, *(tensor.shape for tensor in graph.outputs_of(node))))
    return root


def _paired_children(old: _Module, new: _Module) -> Iterator[tuple[_Module, _Module]]:
    a, b = ([child for name, child in each.children.items() if name.isdecimal()] for each in (old, new))
    if len(a) == len(b) and [each.kind for each in a] == [each.kind for each in b]:
        yield from zip(a, b, strict=True)
    else:
        for is_equal, ours, theirs in stretches([each.content for each in a], [each.content for each in b]):
            own, other = [a[i] for i in ours], [b[j] for j in theirs]
            yield from zip(own, other, strict=True) if is_equal else _alike(own, other, lambda m: m.kind)
    named = [{name: m for name, m in each.children.items() if not name.isdecimal()} for each in (old, new)]
    yield from ((module, named[1][name]) for name, module in named[0].items() if name in named[1])
    gone, added = ([m for name, m in named[i].items() if name not in named[1 - i]] for i in (0, 1))
    yield from _alike(gone, added, lambda module: module.content)  # renamed


def _alike(
    a: list[_Module], b: list[_Module], key: Callable[[_Module], Hashable]
) -> Iterator[tuple[_Module, _Module]]:
    theirs = grouped((key(module), module) for module in b)
    for value, own in grouped((key(module), module) for module in a).items():
        yield from zip(own, theirs.get(value, ()), strict=False)
