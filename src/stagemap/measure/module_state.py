"""Borrowing the user's model: whatever running or tracing it changes is put back.

A forward may write to anything that it can reach, and tracing leaves fake tensors there. So all of that is
noted beforehand. Only what has changed is written to afterwards.
"""

from __future__ import annotations

import argparse
import functools
import operator
import random
import sys
import sysconfig
import types
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

from stagemap.measure.structures import of_torch

Undo = Callable[[], object]  # it returns a true value if there was a change to undo

_PLAIN = (types.NoneType, bool, int, float, complex, str, bytes)
_ABSENT = object()
GENERATORS = np.random.Generator, np.random.RandomState, random.Random


@contextmanager
def borrowed(model: Any, inputs: Any, *, with_globals: bool = False) -> Iterator[list[Undo]]:
    """Inside, the model is in eval mode without gradients. Afterwards it and its inputs are as before."""
    import torch

    # Weights that were made in inference mode can be traced only there.
    in_inference_mode = any(weight.is_inference() for weight in model.parameters())
    in_inference_mode |= torch.is_inference_mode_enabled() and not with_globals
    kept = state_kept(model, inputs, with_globals=with_globals)
    with kept as undos, torch.inference_mode(in_inference_mode), torch.no_grad():
        model.eval()
        yield undos


@contextmanager
def state_kept(*roots: Any, with_globals: bool = False) -> Iterator[list[Undo]]:
    """Afterwards these objects, all that they hold, and the random state are as before.

    `with_globals` adds the global lists and dicts that their code names. That is for tracing, after a real
    run: a table that such a run fills once must stay, since a flag elsewhere may say that it is filled.
    """
    undos = [*random_state(), *_noted(roots, with_globals)]
    with ExitStack() as undoing:
        for undo in undos:
            undoing.callback(undo)
        yield undos


def rewinder(models: Any, inputs: Any, kept: list[Undo], first_run: Callable[[], None]) -> Undo:
    """Make the first run. Return a function after which each further run starts as that one did."""
    undos = [*random_state(kept), *undos_of_a_run(models, inputs, kept, first_run)]

    def rewind() -> None:
        for undo in undos:
            undo()

    return rewind


def undos_of_a_run(models: Any, inputs: Any, kept: list[Undo], first_run: Callable[[], None]) -> list[Undo]:
    """Make the first run. `kept` is what `state_kept` gave for the models and the inputs.

    What a model sets up in its first run stays, or every run would pay for it. So its attributes go back to
    after that run, and its tensors' values to before it.
    """
    undos = list(_noted([inputs], with_memory=False))
    first_run()
    memory = (undo for undo in kept if getattr(undo, "func", None) is _restore_memory)
    return [*(undo for undo in memory if undo()), *as_they_are(models), *undos]


def as_they_are(models: Any) -> list[Undo]:
    """What puts their attributes back, without their tensors' values."""
    return list(_noted([models], with_memory=False))


def random_state(kept: Iterable[Any] = ()) -> Iterator[Undo]:
    """That of the global generators, and of those among what `state_kept` gave."""
    yield from (
        _generator(undo.args[0]) for undo in kept if getattr(undo, "func", None) is _restore_generator
    )
    if torch := sys.modules.get("torch"):
        yield functools.partial(torch.set_rng_state, torch.get_rng_state())
        if torch.cuda.is_initialized():  # naming a GPU that is not in use would start it
            yield functools.partial(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
    yield functools.partial(random.setstate, random.getstate())
    yield functools.partial(np.random.set_state, np.random.get_state())


def _noted(roots: Iterable[Any], with_globals: bool = False, *, with_memory: bool = True) -> Iterator[Undo]:
    seen: dict[int, Any] = {}  # it holds the objects, so that no id is used again
    storages: set[tuple[Any, int]] = set()
    waiting, tensor, generator = list(roots), of_torch("Tensor"), of_torch("Generator")
    while waiting:
        item = waiting.pop()
        if type(item) in weakref.ProxyTypes or isinstance(item, _PLAIN) or id(item) in seen:
            continue
        seen[id(item)] = item
        if isinstance(item, tensor):
            yield from _tensor(item, storages if with_memory else None)
            if item.is_leaf and item.requires_grad:
                waiting.append(item.grad)
                yield functools.partial(_restore_attribute, item, "grad", item.grad)
        elif isinstance(item, (generator, *GENERATORS)):
            yield from [_generator(item)] * with_memory  # between runs, `random_state` sees to it
        elif is_table(item):
            yield functools.partial(_restore_table, item, item.copy())
            continue
        elif isinstance(item, np.ndarray) and not isinstance(item, np.memmap) and item.flags.writeable:
            yield functools.partial(_restore_array, item, item.copy())
        elif isinstance(item, dict):
            yield functools.partial(_restore_dict, item, dict(_kind(item).items(item)))
            waiting += dict.values(item)
        elif isinstance(item, list | deque | set | bytearray):
            yield functools.partial(_restore_items, item, list(item))
            waiting += item
        elif isinstance(item, tuple | frozenset):
            waiting += item
        elif isinstance(item, types.MethodType):
            waiting += item.__self__, item.__func__
        elif isinstance(item, functools.partial):
            waiting += item.func, item.args, item.keywords
        elif isinstance(item, types.CellType):
            waiting.append(content := _attribute(item, "cell_contents"))
            yield functools.partial(_restore_attribute, item, "cell_contents", content)
        elif isinstance(item, types.FunctionType) and is_the_users(item.__module__):
            # A hook that collects activations keeps them in a variable around it.
            waiting += (*(item.__closure__ or ()), item.__defaults__)
            used = (item.__globals__.get(name) for name in item.__code__.co_names if with_globals)
            waiting += (value for value in used if isinstance(value, dict | list | deque | set))
        elif isinstance(item, type) and is_the_users(item.__module__):
            attributes = _class_attributes(item)
            waiting += (*item.__bases__, *attributes.values())
            yield functools.partial(_restore_class, item, attributes)
        if _holds_state(item):
            waiting += _attribute(item, "__dict__"), type(item)
            for name in _slots(type(item)):
                waiting.append(value := _attribute(item, name))
                yield functools.partial(_restore_attribute, item, name, value)


def is_table(item: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return isinstance(item, (pandas.DataFrame, pandas.Series) if pandas else ())


def _restore_table(table: Any, saved: Any) -> bool:
    if has_changed := not table.equals(saved):
        table._update_inplace(saved.copy())
    return has_changed


def _generator(item: Any) -> Undo:
    if isinstance(item, np.random.Generator):
        return functools.partial(_restore_generator, item, item.bit_generator.state)
    if isinstance(item, random.SystemRandom):
        return bool  # it has no state
    state = item.getstate() if isinstance(item, random.Random) else item.get_state()
    return functools.partial(_restore_generator, item, state)


def _restore_generator(item: Any, state: Any) -> None:
    if isinstance(item, np.random.Generator):
        item.bit_generator.state = state
    else:
        item.setstate(state) if isinstance(item, random.Random) else item.set_state(state)


def _holds_state(item: Any) -> bool:
    """Not loggers, queues and files, which other threads use too, nor what a trainer keeps for training."""
    if isinstance(item, types.SimpleNamespace | argparse.Namespace):
        return True
    training = of_torch("optim.Optimizer", "utils.data.Dataset", "utils.data.DataLoader")
    package = str(type(item).__module__).partition(".")[0]
    return package not in sys.stdlib_module_names and not isinstance(
        item, (type, types.ModuleType, *training)
    )


@functools.cache
def is_the_users(module: str) -> bool:
    """Whether the code is not installed. A library's own caches are its business."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    is_installed = file.startswith(sysconfig.get_path("stdlib")) or "-packages" in file
    return not is_installed and str(module).partition(".")[0] not in ("torch", *sys.stdlib_module_names)


def _slots(kind: type) -> list[str]:
    members = (vars(base) for base in kind.__mro__ if "__slots__" in vars(base))
    return [name for each in members for name, v in each.items() if isinstance(v, types.MemberDescriptorType)]


def _tensor(tensor: Any, storages: set[tuple[Any, int]] | None) -> Iterator[Undo]:
    """Its memory is copied to the host. That adds nothing to the peak: each runtime loads a copy too."""
    torch = sys.modules["torch"]
    is_special = torch.nn.parameter.is_lazy(tensor) or tensor.is_nested or tensor.is_meta
    if is_special or tensor.layout != torch.strided or hasattr(tensor, "__tensor_flatten__"):
        return  # the last kind keeps its values in plain tensors among its attributes
    with suppress(RuntimeError):  # it has no memory of its own
        storage, data = tensor.untyped_storage(), tensor.data
        if storages is not None and (place := (tensor.device, storage.data_ptr())) not in storages:
            storages.add(place)
            yield functools.partial(_restore_memory, storage, _bytes(storage).to("cpu", copy=True))
        yield functools.partial(_restore_view, tensor, data, tensor.requires_grad)


def _bytes(storage: Any) -> Any:
    torch = sys.modules["torch"]
    dtype = torch.uint8 if storage.nbytes() % 8 else torch.int64  # whole words compare several times faster
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage)


def _restore_memory(storage: Any, saved: Any) -> bool:
    if storage.nbytes() != saved.untyped_storage().nbytes():
        storage.resize_(saved.untyped_storage().nbytes())
    if has_changed := not _bytes(storage).cpu().equal(saved):
        _bytes(storage).copy_(saved)
    return bool(has_changed)


def _restore_view(tensor: Any, data: Any, requires_grad: bool) -> bool:
    """After `weight.data = ...`, or a change of shape in place."""

    def view(each: Any) -> tuple[Any, ...]:
        return each.data_ptr(), each.dtype, each.shape, each.stride()

    if has_moved := view(tensor) != view(data):
        tensor.data = data
    if has_turned := tensor.requires_grad != requires_grad:
        tensor.requires_grad_(requires_grad)
    return bool(has_moved or has_turned)


def _restore_array(array: Any, saved: Any) -> bool:
    if has_changed := array.shape == saved.shape and array.tobytes() != saved.tobytes():
        array[...] = saved
    return bool(has_changed)


def _kind(mapping: dict[Any, Any]) -> Any:
    """The class whose methods to call: those of a subclass may do anything, or refuse a change."""
    return OrderedDict if isinstance(mapping, OrderedDict) else dict


def _restore_dict(mapping: dict[Any, Any], saved: dict[Any, Any]) -> bool:
    if not (saved or dict.__len__(mapping)):  # most of a module's tables of hooks
        return False
    kind = _kind(mapping)
    has_changed = dict.__len__(mapping) != len(saved)
    for added in [key for key in dict.keys(mapping) if key not in saved]:
        kind.__delitem__(mapping, added)
    is_reordered = _differ(list(kind.keys(mapping)), list(saved))
    for key, value in saved.items():
        if is_reordered and dict.__contains__(mapping, key):
            kind.__delitem__(mapping, key)
        if dict.get(mapping, key, _ABSENT) is not value:
            kind.__setitem__(mapping, key, value)
            has_changed = True
    return has_changed


def _restore_items(container: Any, saved: list[Any]) -> bool:
    if has_changed := _differ(list(container), saved):
        container.clear()
        container.update(saved) if isinstance(container, set) else container.extend(saved)
    return has_changed


def _class_attributes(kind: type) -> dict[str, Any]:
    return {name: value for name, value in vars(kind).items() if not name.startswith("__")}


def _restore_class(kind: type, saved: dict[str, Any]) -> bool:
    wanted = dict.fromkeys(_class_attributes(kind), _ABSENT) | saved
    changed = {name: value for name, value in wanted.items() if vars(kind).get(name, _ABSENT) is not value}
    for name, value in changed.items():
        delattr(kind, name) if value is _ABSENT else setattr(kind, name, value)
    return bool(changed)


def _differ(now: list[Any], saved: list[Any]) -> bool:
    return len(now) != len(saved) or any(map(operator.is_not, now, saved))


def _attribute(item: Any, name: str) -> Any:
    try:
        return object.__getattribute__(item, name)
    except (AttributeError, ValueError):  # an empty slot or cell
        return _ABSENT


def _restore_attribute(item: Any, name: str, saved: Any) -> bool:
    if has_changed := _attribute(item, name) is not saved:
        object.__delattr__(item, name) if saved is _ABSENT else object.__setattr__(item, name, saved)
    return has_changed
