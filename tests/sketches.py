'''Synthetic graphs of a few nodes, written one node to a line, and what the mapper makes of two of them.

    model("""
        fc = MatMul(x, w)
        act = Relu(fc)
    """)

A node is named after its result unless `name=` says otherwise. `x` is the input and the last result is the
output. Tests speak of a node by its result, or by its name where it has none.
'''

import ast
import json
import re
import textwrap
import warnings
import zlib
from typing import NamedTuple

import numpy as np
import small_models
from links import assert_invariants
from onnx import helper

from stagemap import Workspace

ROWS, IMAGE = (4, 8), (1, 8, 6, 6)


class Line(NamedTuple):
    results: list
    op: str
    operands: list  # names, and the values of constants
    options: dict


def parse(text):
    for statement in ast.parse(textwrap.dedent(text).strip()).body:
        (left,), call = statement.targets, statement.value
        yield Line(
            [each.id for each in getattr(left, "elts", [left])],
            call.func.id,
            [each.id if isinstance(each, ast.Name) else ast.literal_eval(each) for each in call.args],
            {each.arg: ast.literal_eval(each.value) for each in call.keywords},
        )


def model(text, *, inputs="x", outputs=None, **shapes):
    """An ONNX model. An operand that nothing makes is a weight, whose values follow from its name.

    `shapes` gives sizes, or for a weight its values. `module=`, `call=` and `line=` on a node are
    recorded as PyTorch's exporter does.
    """
    lines, nodes, weights = list(parse(text)), [], {}
    made = {*inputs.split(), *(name for line in lines for name in line.results)}
    for results, op, operands, options in lines:
        names = []
        for position, operand in enumerate(operands):
            names.append(operand if isinstance(operand, str) else f"{results[0]}_{position}")
            if not isinstance(operand, str):
                value = np.array(operand)
                weights[names[-1]] = value.astype("float32") if value.dtype.kind == "f" else value
            elif operand not in made:
                weights[operand] = _weight(operand, shapes.get(operand, _usual_shape(op, position)))
        if op == "QuantizeLinear" or (op == "DequantizeLinear" and len(names) == 1):
            names += ["scale", "zero"]
            weights |= {"scale": np.float32(0.1), "zero": np.int8(0)}
        recorded = _recorded(*(options.pop(key, None) for key in ("module", "call", "line")))
        nodes.append(helper.make_node(op, names, results, options.pop("name", results[0]), **options))
        for key, value in recorded.items():
            nodes[-1].metadata_props.add(key=f"pkg.torch.onnx.{key}", value=value)
    usual = IMAGE if "Conv(" in text else ROWS
    typed = {name: list(shapes.get(name, usual)) for name in inputs.split()}
    return small_models.model(nodes, typed, outputs or lines[-1].results[0], weights)


def _usual_shape(op, position):
    if op.endswith("Conv") and position == 1:
        return (8, 8, 1, 1)
    return (8, 8) if op.endswith(("MatMul", "Gemm", "Gather")) and position < 2 else (8,)


def _weight(name, given):
    if isinstance(given, np.ndarray):
        return given
    return np.random.default_rng(zlib.crc32(name.encode())).normal(size=given).astype("float32")


def _stack(line):
    return f'File "net.py", line {line}, in forward\n    step_{line}(x)\n'


def _recorded(module, call, line):
    found = {"stack_trace": _stack(line)} if line else {}
    if call:
        op = re.sub(r"_\d+$", "", call)
        found["name_scopes"] = str(["", module or "", call])
        found["class_hierarchy"] = str(["Net", "Block", f"aten.{op}.default"])
    return found


def program(text):
    """A .pt2 archive whose tensors are all 2 by 4. A node takes `module=` and `line=`."""
    nodes = []
    for (name,), op, operands, options in parse(text):
        metadata = {"stack_trace": _stack(options["line"])} if "line" in options else {}
        if module := options.get("module"):
            metadata["nn_module_stack"] = f"L__self__,,Net;L__self__{module},{module},Block"
        nodes.append(small_models.call(f"aten.{op}.default", " ".join(operands), name, **metadata))
    return small_models.pt2(small_models.program(nodes))


def engine(text, *, inputs="x", outputs=None, int8="", **shapes):
    """A TensorRT layer file. An operator is a layer's type, or the name of a generated kernel.

    `cites=` fills in Metadata, and `weights=` is the size of the weight. `int8` lists such tensors.
    """
    lines, layers = list(parse(text)), []
    usual = shapes.get("x", IMAGE if "Convolution(" in text else ROWS)

    def tensor(name):
        spelling = "Int8" if name in int8.split() else "Half"
        return {"Name": name, "Dimensions": list(shapes.get(name, usual)), "Format/Datatype": spelling}

    for n, (results, op, operands, options) in enumerate(lines):
        generated = op.startswith("_")
        name = f"{op}_myl0_{n}" if generated else f"__mye{n}_myl0_{n}" if op == "gemm" else f"layer {n}"
        if "weights" in options:
            options["Weights"] = {"Type": "Half", "Count": options.pop("weights")}
        layers.append(
            {
                "Name": options.pop("name", name),
                "LayerType": "kgen" if generated else op,
                "Inputs": [tensor(each) for each in operands],
                "Outputs": [tensor(each) for each in results],
                "Metadata": "\x1f".join(f"[ONNX Layer: {each}]" for each in options.pop("cites", "").split()),
                **options,
            }
        )
    return {"Layers": layers, "Bindings": [*inputs.split(), *(outputs or lines[-1].results[0]).split()]}


def layer_names(*names):
    """What TensorRT writes unless it is asked for details."""
    return {"Layers": list(names)}


def runtime_profile(*rows):
    """An ONNX Runtime profile of three runs. A row is a node's name, its operator and its microseconds."""
    events, now = [], 0
    for _ in range(3):
        start = now
        for n, (name, op, duration) in enumerate(rows):
            details = {"op_name": op, "provider": "CPUExecutionProvider", "node_index": str(n)}
            events.append(("Node", f"{name}_kernel_time", now + 1, duration, details))
            now += duration + 1
        events.append(("Session", "model_run", start, now + 1 - start, {}))
        now += 50
    keys = "cat", "name", "ts", "dur", "args"
    return json.dumps([{"ph": "X", "pid": 1, "tid": 1, **dict(zip(keys, e, strict=True))} for e in events])


class Mapped:
    """The mapping from one graph to another.

    `groups` has the sources of each target, `reasons` the reason of each node that needs no link, and
    `unknown` the other nodes without one.
    """

    def __init__(self, source, target):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            self.ws = Workspace({"source": source, "target": target}, parents={"target": "source"})
        self.warnings = " ".join(str(each.message) for each in caught)
        assert_invariants(self.ws)
        self.table = self.ws.mapping()
        self._names = {}
        for side in ("source", "target"):
            nodes = self.ws[side].nodes
            short = [next(iter(made), name) for name, made in zip(nodes.node, nodes.outputs, strict=True)]
            # Several layers may write into one tensor.
            short = [s if short.count(s) == 1 else name for s, name in zip(short, nodes.node, strict=True)]
            self._names[side] = dict(zip(short, nodes.node, strict=True))
            self.table[side] = self.table[side].map(dict(zip(nodes.node, short, strict=True)))
        linked = self.table.dropna(subset=["source", "target"])
        self.groups = {
            target: " ".join(each for each in self._names["source"] if each in set(rows.source))
            for target, rows in linked.groupby("target")
        }
        alone = self.table.drop(linked.index).assign(node=lambda rows: rows.source.fillna(rows.target))
        self.unknown = set(alone.node[alone.kind == "unknown"])
        self.reasons = alone[alone.kind != "unknown"].set_index("node").evidence.to_dict()

    def link(self, source, target):
        return self.table.set_index(["source", "target"]).loc[source, target]

    def why(self, source, target):
        return self.ws._lineage.why("target", self._names["source"][source], self._names["target"][target])

    def rule(self, source, target):
        """The rule that made a link. If there is no link, the whole explanation."""
        text = self.why(source, target)
        return text.split()[2] if text.startswith("Linked by ") else text
