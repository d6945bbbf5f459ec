"""The column `exclude` keeps a layer in float, even in a session with ONNX Runtime's default optimisers."""

import numpy as np
import onnx
import pytest
from quantising import coarsened, quantise
from small_models import model, node

import stagemap
from stagemap.tools.onnx.running import runtime

pytest.importorskip("onnxruntime")

IMAGES = [{"x": np.random.default_rng(seed).normal(size=(1, 8, 6, 6)).astype("f")} for seed in range(3)]
LAYERS = ("stem", "inner", "outer", "last")


def residual():
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, 0.2, (8, 8, 1, 1)).astype("f") for name in LAYERS}
    nodes = [
        node("Conv", "x stem", "a", "stem"),
        node("Relu", "a", "r", "relu1"),
        node("MaxPool", "r", "b", "pool1", kernel_shape=[2, 2]),
        node("Conv", "b inner", "c", "inner"),
        node("Relu", "c", "d", "relu2"),
        node("Conv", "d outer", "e", "outer"),
        node("Add", "e b", "f", "add"),
        node("Conv", "f last", "g", "last"),
        node("MaxPool", "g", "y", "pool2", kernel_shape=[2, 2]),
    ]
    return model(nodes, {"x": [1, 8, 6, 6]}, "y", weights)


def runs_in_float(quantised, layer, folder):
    """Whether the graph that a default session runs still reads the layer's float weight."""
    ort = runtime()
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED  # all but the layouts
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    ort.InferenceSession(quantised.SerializeToString(), options)
    nodes = onnx.load(folder / "optimised.onnx").graph.node
    return any(each.op_type.endswith("Conv") and each.input[1] == layer for each in nodes)


@pytest.mark.parametrize(
    ("form", "extra"),
    [("qdq", {}), ("qdq", {"QDQKeepRemovableActivations": True}), ("operators", {})],
    ids=["qdq", "qdq with its ReLUs", "operators"],
)
def test_an_excluded_layer_stays_in_float_as_the_model_is_loaded(form, extra, tmp_path):
    def without(names):
        return quantise(residual(), form, IMAGES, nodes_to_exclude=names, extra_options=dict(extra))

    quantised = without([])
    for layer in LAYERS:  # so that no layer lists its neighbours for its activations' sake
        quantised = coarsened(quantised, f"{layer}_quantized", step=32)
    table = stagemap.Workspace([residual(), quantised]).sensitivity(0, 1, inputs=IMAGES).set_index("node")
    assert set(table.cause[list(LAYERS)]) == {"weights"}
    for layer in LAYERS:
        assert runs_in_float(without(table.exclude[layer]), layer, tmp_path), layer
    assert not runs_in_float(without(["outer"]), "outer", tmp_path)
    # No second convolution is given up where one side has none.
    assert table.exclude["stem"] == ["stem"]
    assert len(table.exclude["outer"]) == 2
    assert not {*table.exclude["outer"][1:], *table.exclude["last"][1:]} & set(LAYERS)
