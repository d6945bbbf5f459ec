"""Whatever is done to a model file, reading it gives a Stage or a StagemapError."""

import contextlib
import json
import zipfile

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from max_texts import MLIR, maxviz
from small_models import (
    branching,
    call,
    convnet,
    function,
    graph,
    members_of,
    model,
    node,
    program,
    pt2,
    zipped,
)

import stagemap
from stagemap import StagemapError, examples
from stagemap.tools.common import limits

pytestmark = pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")

EXAMPLE = examples.folder("precisions")
MEMBERS = members_of(EXAMPLE / "model.pt2")
PROGRAM = next(content for name, content in MEMBERS.items() if name.endswith("models/model.json"))


def without_weights(proto):
    for weight in proto.graph.initializer:
        weight.ClearField("raw_data")
    return proto


FILES = {
    "pt2": pt2(),
    "onnx": convnet().SerializeToString(),
    "onnx without weights": without_weights(convnet()).SerializeToString(),
    "onnx with branches": branching().SerializeToString(),
    "mlir": MLIR.encode(),
    "maxviz": json.dumps(maxviz()).encode(),
}
ODD_VALUES = [None, True, -1, 2**70, 1.5, float("nan"), "", "x", "\ud800", [], [[]], {}, {"as_int": "x"}]


def use(content, intact):
    """What loads must also be fit for use."""
    with contextlib.suppress(StagemapError):
        workspace = stagemap.Workspace([intact, bytes(content)])
        stage = workspace[1]
        assert stage.nodes.node.is_unique
        assert set(stage.edges.tensor) <= set(stage.tensors.tensor)
        assert set(workspace.diff(0, 1).b.dropna()) >= set(stage.nodes.node)


def places(value):
    """Every (container, key) in parsed JSON."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("kind", FILES)
def test_a_cut_file_is_refused_or_has_all_its_nodes(kind):
    content = FILES[kind]
    whole = len(stagemap.load(content).nodes)
    for length in range(0, len(content), len(content) // 150 + 1):
        with contextlib.suppress(StagemapError):
            assert len(stagemap.load(content[:length]).nodes) == whole, length


@pytest.mark.parametrize("name", ["model.pt2", "model.onnx"])
def test_half_a_file_is_called_cut_off(tmp_path, name):
    content = (EXAMPLE / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(StagemapError, match=f"{name} .*cut off.*again"):
        stagemap.load(tmp_path / name)


@pytest.mark.parametrize("kind", FILES)
@given(random=st.randoms(use_true_random=True))
def test_corrupt_bytes(kind, random):
    content = bytearray(FILES[kind])
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(content))
        content[at] = random.choice([random.randrange(256), random.choice(content), content[at] ^ 1])
    use(content, FILES[kind])


@pytest.mark.parametrize("kind", ["pt2", "maxviz"])
@given(random=st.randoms(use_true_random=True))
def test_odd_values_in_well_formed_json(kind, random):
    document = json.loads(PROGRAM) if kind == "pt2" else maxviz()
    container, key = random.choice(list(places(document)))
    container[key] = random.choice(ODD_VALUES)
    use(pt2(document) if kind == "pt2" else json.dumps(document).encode(), FILES[kind])


def test_functions_that_multiply_past_the_node_limit():
    functions = [function("f0", [node("Relu", "a", "b")])]
    for i in range(1, 40):
        calls = [node(f"f{i - 1}", *ends, domain="local") for ends in ("at", "tb")]
        functions.append(function(f"f{i}", calls))
    with pytest.raises(StagemapError, match="more nodes than the limit"):
        stagemap.load(model([node("f39", "x", "y", domain="local")], {"x": [1]}, "y", functions=functions))


def test_graphs_that_multiply_past_the_node_limit():
    def calling(i):
        calls = f"%0 = mo.call @g{i - 1}(%arg0)\n%1 = mo.call @g{i - 1}(%0)"
        return f"mo.graph @g{i}(%arg0: T) {{\n{calls}\nmo.output %1\n}}\n"

    with pytest.raises(StagemapError, match="more nodes than the limit"):
        stagemap.load("".join(map(calling, range(40))))


def nested_program():
    document = program()
    for _ in range(limits.MAX_NESTING + 1):
        wrapper, inner = call("higher_order.cond", "x", "cond"), document["graph_module"]["graph"]
        wrapper["inputs"].append({"name": "", "arg": {"as_graph": {"name": "g", "graph": inner}}})
        document = program([wrapper])
    return pt2(document)


def nested_onnx():
    proto = model([], {"x": [1]}, "y")
    body = proto.graph
    for _ in range(limits.MAX_NESTING + 1):
        body = body.node.add(op_type="If").attribute.add(type=onnx.AttributeProto.GRAPH).g
    body.CopyFrom(graph([node("Relu", "x", "y")], {}, "y"))
    return proto.SerializeToString()


def recursive_function():
    itself = function("f", [node("f", "a", "b", domain="local")])
    return model([node("f", "x", "y", domain="local")], {"x": [1]}, "y", functions=[itself])


@pytest.mark.parametrize(
    "make",
    [
        nested_program,
        nested_onnx,
        recursive_function,
        lambda: zipped({"m/models/model.json": "[" * 200_000}),
        lambda: "mo.graph @g() {\n" + "mo.if %0 {\n" * 200,
    ],
)
def test_endless_nesting(make):
    with pytest.raises(StagemapError, match="nested"):
        stagemap.load(make())


@pytest.mark.parametrize("kind", FILES)
def test_the_node_limit_holds_for_every_format(kind, monkeypatch):
    monkeypatch.setattr(limits, "MAX_NODES", len(stagemap.load(FILES[kind]).nodes) - 1)
    with pytest.raises(StagemapError, match="more nodes than the limit"):
        stagemap.load(FILES[kind])


def test_a_member_that_unpacks_past_the_size_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 100_000)
    padded = json.dumps(program()) + " " * 100_000
    with pytest.raises(StagemapError, match="past the limit"):
        stagemap.load(zipped({"m/models/model.json": padded}, zipfile.ZIP_DEFLATED))


@pytest.mark.parametrize("size", [True, -1, 2**40])
def test_weights_that_claim_impossible_sizes_are_not_compared(size):
    name = next(name for name in MEMBERS if name.endswith("weights_config.json"))
    config = json.loads(MEMBERS[name])
    for entry in config["config"].values():
        entry["tensor_meta"] |= {"sizes": [{"as_int": size}], "strides": [{"as_int": 0}]}
    stage = stagemap.load(zipped({**MEMBERS, name: json.dumps(config)}))
    diff = stagemap.Workspace([stage, stage]).diff(0, 1)
    assert set(diff[diff.element == "weight"].changes) == {"values not compared"}
