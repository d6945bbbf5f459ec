"""Fails when a class gains a field: give it a key in the schema and a row in docs/bundle.md."""

import json
import math

from bundles import full

from stagemap.document.bundle import schema
from stagemap.ir import graph
from stagemap.ir.file import File
from stagemap.ir.profile import Profile
from stagemap.mapping.links import Alignment, Link


def test_the_schema_has_every_field():

    file = full(File, name="f", sha256="00")
    tensor = full(
        graph.Tensor, name="t", role="weight", dtype="int8", shape=(1, "n", None), layout="hwc", label="w",
        fingerprint="ab", value=(2**63 - 1, -math.inf, 0.1),
    )  # fmt: skip
    hints = full(
        graph.Hints, cites=("a",), mentions=(("a", "b"),), yields=("t",), spans=(("a",), ("b",)), call="c",
        call_op="relu", inserted="copy", serves="n", kernel=True, invented_tensors=True, fallback=True,
        variant=1,
    )  # fmt: skip
    stack = (graph.Frame("m.py", 3, "forward", "return x"),)
    node = full(
        graph.Node, name="n", op="Op", inputs=("t",), outputs=("t",), attributes={"max": [math.inf]},
        does=("Add",), precision="int8", provider="CPU", module="", module_class="Net", stack=stack,
        owner="o", hints=hints,
        input_views=(tensor,), output_views=(),
    )  # fmt: skip
    profile = Profile([], file)
    whole = full(
        graph.Graph, format="onnx", file=file, nodes=[node], tensors={"t": tensor}, inputs=("t",),
        outputs=("t",), level=2, profile=profile, facts={"b": None}, dialect="onnxruntime",
    )  # fmt: skip
    links = full(
        Alignment, links=[Link(0, 0, "name", "matched", 0.75)], removed={0: "no-op"}, inserted={0: "copy"},
        warnings=["w"],
    )  # fmt: skip
    for codec, value in ((schema.graph_codec([stack]), whole), (schema.links_codec(whole, whole), links)):
        assert repr(codec.read(json.loads(json.dumps(codec.write(value), allow_nan=False)))) == repr(value)
