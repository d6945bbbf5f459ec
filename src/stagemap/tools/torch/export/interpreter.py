"""Running an ExportedProgram node by node. Importing this module imports torch."""

from __future__ import annotations

import io
import json
import math
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import torch
from torch.export.graph_signature import InputKind

from stagemap.tools.common.arrays import to_array
from stagemap.tools.common.running import Run, Values
from stagemap.tools.common.values import bare_op

_CUDA = re.compile(rb'\{"type": ?"cuda", ?"index": ?\w+\}')
_CALL_SPEC = re.compile(rb'("(?:in|out)_spec": ?)("(?:[^"\\]|\\.)*")')
_BUILT_IN = (None, "builtins.tuple", "builtins.list", "builtins.dict")


def loaded(data: bytes, name: str | None) -> Any:
    """The program of this name in a .pt2 file, which this unpickles."""
    if name in (None, "model"):  # the only one that torch.export.load gives
        return torch.export.load(_loadable(data))
    from torch.export.pt2_archive._package import load_pt2

    return load_pt2(_loadable(data)).exported_programs[name]


def run(program: Any, inputs: Run) -> Values:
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


def _loadable(data: bytes) -> io.BytesIO:
    """The archive without what torch may be unable to load here: a GPU, or the classes of other packages."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        texts = {name: archive.read(name) for name in archive.namelist() if name.endswith(".json")}
        mended = {name: _CALL_SPEC.sub(_with_tuples, text) for name, text in texts.items()}
        if not torch.cuda.is_available():
            mended = {name: _CUDA.sub(b'{"type": "cpu", "index": null}', t) for name, t in mended.items()}
        if mended == texts:
            return io.BytesIO(data)
        result = io.BytesIO()
        with zipfile.ZipFile(result, "w") as copy:
            for name in archive.namelist():
                if name in mended:
                    copy.writestr(name, mended[name])
                else:  # the example inputs are pickled with their device and classes, and are not needed
                    copy.writestr(name, b"" if "/sample_inputs/" in name else archive.read(name))
    result.seek(0)
    return result


def _with_tuples(match: re.Match[bytes]) -> bytes:
    """Replace the classes that hold a call's arguments or results, such as Hugging Face's `ModelOutput`.

    torch refuses a class that nobody has imported yet. The graph itself takes and gives flat lists.
    """

    def plain(spec: dict[str, Any]) -> dict[str, Any]:
        kind = {} if spec["type"] in _BUILT_IN else {"type": "builtins.tuple", "context": "null"}
        return spec | kind | {"children_spec": [plain(child) for child in spec["children_spec"]]}

    protocol, spec = json.loads(json.loads(match[2]))
    if plain(spec) == spec:
        return match[0]
    return match[1] + json.dumps(json.dumps([protocol, plain(spec)])).encode()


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
