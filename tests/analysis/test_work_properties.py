"""Odd shapes and attributes make an amount missing. They never raise, and never make it negative."""

import random

import pytest
import synthetic_layers as made
from onnx import TensorProto, helper

from stagemap import Workspace

pytestmark = pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")

OPERATORS = """Conv ConvTranspose Gemm MatMul MatMulBnb4 Einsum Attention MultiHeadAttention
    GroupQueryAttention LSTM Softmax ReduceSum Gather Relu Reshape""".split()  # noqa: SIM905
LAYERS = ["CaskConvolution", "CaskDeconvolutionV2", "gemm", "kgen", "Reformat", "NoOp", "TopK"]
VALUES = [0, 1, -1, 3, "x", [0], [2, 2]]


def shape(dice, open_size):
    return [dice.choice([0, 1, 2, 4, 4, open_size]) for _ in range(dice.randrange(6))]


def check(ws, sizes):
    for table in (ws.work(), ws.work(sizes=sizes)):
        assert not (table[["flops", "bytes"]] < 0).any().any()


@pytest.mark.parametrize("seed", range(3))
def test_models(seed):
    dice, nodes, inputs, outputs = random.Random(seed), [], [], []
    for i in range(400):
        names = [f"i{i}_{k}" for k in range(dice.randrange(1, 7))]
        inputs += [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape(dice, "n")) for name in names]
        results = [f"o{i}_{k}" for k in range(dice.randrange(1, 3))]
        outputs += [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape(dice, "n")) for name in results
        ]
        attributes = {key: dice.choice(VALUES) for key in dice.sample(["group", "transA", "N", "axis"], 2)}
        equation = dice.choice(["ij,jk", "...i,i...->", "ii->i", "", "a.b,", "->"])
        nodes.append(
            helper.make_node(dice.choice(OPERATORS), names, results, equation=equation, **attributes)
        )
    check(Workspace([helper.make_model(helper.make_graph(nodes, "g", inputs, outputs))]), {"n": 4})


@pytest.mark.parametrize("seed", range(3))
def test_engines(tmp_path, seed):
    dice = random.Random(seed)

    def tensor(number):
        return made.tensor(f"t{number}", dice.choice([made.FP32, made.HWC8, made.INT8, ""]), shape(dice, -1))

    layers = [made.conv("first", made.tensor("x", shape=(-1, 32, 4, 4)), "t0")]
    for i in range(1, 400):
        keys = {
            key: dice.choice(VALUES) for key in dice.sample(["Kernel", "OutMaps", "Groups", "Weights"], 3)
        }
        name = dice.choice(["l", "_gemm_mha_v2_myl0_", "__myl_MaxrSubExpSumDivMul_myl0_"]) + str(i)
        reads = [tensor(max(i - dice.randrange(1, 4), 0)) for _ in range(dice.randrange(4))]
        time_ms = dice.choice([0, 0.001, 0.1, 0.1, 30 * (i % 40 == 0)])
        layers.append(made.layer(name, dice.choice(LAYERS), reads, [tensor(i)], ms=time_ms, **keys))
    ws = Workspace([made.engine(tmp_path, layers)])
    check(ws, {"x": (2, 32, 4, 4)})
    percents = ws.findings().percent.dropna().tolist()
    assert not any(a < 2 and b >= 10 for i, a in enumerate(percents) for b in percents[i:])
