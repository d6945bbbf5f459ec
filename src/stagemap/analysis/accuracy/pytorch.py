"""Running an ExportedProgram node by node. Importing this module imports torch."""

from __future__ import annotations

import io
import math
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import torch
from torch.export.graph_signature import InputKind

from stagemap.analysis.accuracy.saved import Run
from stagemap.analysis.accuracy.values import Values, to_array
from stagemap.formats.values import bare_op

_CUDA = re.compile(rb'\{"type": ?"cuda", ?"index": ?\w+\}')


def run_program(source: Any, inputs: Run) -> Values:
    """Run a live program, or the bytes of a .pt2 file, which this unpickles."""
    program = torch.export.load(_for_this_machine(source)) if isinstance(source, bytes) else source
    state = {**program.state_dict, **getattr(program, "constants", {})}
    placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
    arguments = []
    for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
        example = node.meta.get("val")
        if spec.kind != InputKind.USER_INPUT:
            value = state.get(spec.target)
            # The program may update a buffer in place, and a live one belongs to the user.
            arguments.append(value.clone() if spec.kind == InputKind.BUFFER and value is not None else value)
        elif node.name not in inputs:
            arguments.append(getattr(spec.arg, "value", None))  # a constant that the export fixed
        elif isinstance(example, torch.Tensor):
            arguments.append(torch.tensor(inputs[node.name]).to(example.device, example.dtype))
        else:
            arguments.append(inputs[node.name].item())
    values = Values({})
    with torch.no_grad():
        _Recorder(program.graph_module, values, "").run(*arguments, enable_io_processing=False)
    return values


def _for_this_machine(data: bytes) -> io.BytesIO:
    """The archive, moved to the CPU if it was exported on a GPU and there is none: torch cannot load that."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        texts = {name: archive.read(name) for name in archive.namelist() if name.endswith(".json")}
        if not any(map(_CUDA.search, texts.values())) or torch.cuda.is_available():
            return io.BytesIO(data)
        moved = io.BytesIO()
        with zipfile.ZipFile(moved, "w") as copy:
            for name in archive.namelist():
                if name in texts:
                    copy.writestr(name, _CUDA.sub(b'{"type": "cpu", "index": null}', texts[name]))
                else:  # the example inputs are pickled with their device, and are not needed
                    copy.writestr(name, b"" if "/sample_inputs/" in name else archive.read(name))
    moved.seek(0)
    return moved


class _Recorder(torch.fx.Interpreter):  # type: ignore[misc]
    """Copies each result at once, before an in-place operation can overwrite it."""

    def __init__(self, module: Any, values: Values, path: str) -> None:
        super().__init__(module)
        self._values, self._path = values, path

    def run_node(self, node: Any) -> Any:
        if node.op != "call_function":
            return super().run_node(node)
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        op = bare_op(str(node.target))
        if op.startswith("wrap_with_"):
            args = [
                self._inner(given) if isinstance(arg, torch.fx.GraphModule) else arg
                for given, arg in zip(node.args, args, strict=True)
            ]
        result = node.target(*args, **kwargs)
        if isinstance(result, torch.Tensor) and result.layout == torch.strided and not result.is_quantized:
            name = f"{self._path}/{node.name}" if self._path else node.name
            self._values.tensors[name] = to_array(result)
            if op in _STEPS:
                self._values.steps[name] = [to_array(step) for step in _STEPS[op](*args, **kwargs)]
        return result

    def _inner(self, attribute: Any) -> Any:
        path = f"{self._path}.{attribute.target}" if self._path else attribute.target
        return _Recorder(self.fetch_attr(attribute.target), self._values, path).run


def _linear_steps(data: Any, weight: Any, bias: Any = None) -> Iterator[Any]:
    if bias is not None:
        yield torch.nn.functional.linear(data, weight)


def _group_norm_steps(
    data: Any, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Iterator[Any]:
    yield torch.nn.functional.group_norm(data, groups, eps=eps)
    yield torch.nn.functional.group_norm(data, groups, weight, eps=eps)


def _attention_steps(
    query: Any, key: Any, value: Any, attn_mask: Any = None, dropout_p: float = 0, is_causal: bool = False,
    scale: float | None = None, enable_gqa: bool = False,
) -> Iterator[Any]:  # fmt: skip
    """Attention as exporters spell it out, so that an error shows at the step where it starts."""
    if enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
        yield from (key, value)
    root = math.sqrt(abs(query.shape[-1] ** -0.5 if scale is None else scale))
    key = key.transpose(-2, -1)
    yield from (key, query * root, key * root)
    yield (scores := (query * root) @ (key * root))
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
    if attn_mask is not None:
        is_switch = attn_mask.dtype == torch.bool
        yield (scores := scores.masked_fill(~attn_mask, -math.inf) if is_switch else scores + attn_mask)
    yield (weights := scores.softmax(-1))
    yield weights.isnan()


# One operation here is several in ONNX. These give the values between them.
_STEPS: dict[str, Any] = {
    "silu": lambda data: [data.sigmoid()],
    "linear": _linear_steps,
    "group_norm": _group_norm_steps,
    "scaled_dot_product_attention": _attention_steps,
}
