"""Synthetic workspaces for the view's tests. Their timings are made up."""

from dataclasses import replace

import numpy as np
import small_models
from synthetic_layers import (
    FP32,
    conv,
    engine,
    fused_blocks,
    layer,
    model,
    node,
    onnx_conv,
    tensor,
    two_blocks,
)

import stagemap
from stagemap.ir.graph import About, Frame, Function

FIRST, SECOND = (f"/net/{block}/conv/Conv + /net/{block}/act/Relu" for block in "ab")
REFORMAT = f"Reformatting CopyNode for Input Tensor 0 to {SECOND}"
CODE = """\
class Block(nn.Module):
    def forward(self, x):
        # A comment that no trace records.
        y = self.conv(x)
        return self.act(y)
"""


def transformer(blocks=12):
    """Blocks with three branches each, which all read one mask."""
    make = small_models.node
    nodes = [make("Sigmoid", "padding", "mask", "/Sigmoid")]
    for i in range(blocks):
        at = f"/blocks.{i}"
        nodes += [make("MatMul", f"x{i} w", f"{part}{i}", f"{at}/{part}/MatMul") for part in "qkv"]
        nodes += [
            make("Mul", f"q{i} k{i}", f"s{i}", f"{at}/Mul"),
            make("Add", f"s{i} mask", f"m{i}", f"{at}/Add"),
            make("Softmax", f"m{i}", f"p{i}", f"{at}/Softmax"),
            make("Mul", f"p{i} v{i}", f"x{i + 1}", f"{at}/Mul_1"),
        ]
    inputs = {"x0": [1, 8], "padding": [1, 8]}
    return small_models.model(nodes, inputs, f"x{blocks}", {"w": np.eye(8, dtype="f")})


def traced_blocks(*, live=False):
    """`two_blocks` with stack traces, and with the block's whole code if it stands for a live model."""
    graph = stagemap.load(two_blocks())._graph
    calls = [Frame("net.py", 20 + i, "forward", f"x = self.{block}(x)") for i, block in enumerate("ab")]
    lines = [Frame("net.py", i + 1, "forward", CODE.splitlines()[i].strip()) for i in (3, 4)]
    nodes = [replace(own, stack=(calls[i // 2], lines[i % 2])) for i, own in enumerate(graph.nodes)]
    sources = (Function("net.py", 1, CODE),) if live else ()
    return stagemap.Stage(replace(graph, nodes=nodes, about=About(sources=sources)))


def two_builds(folder, *, live=False):
    """In `slow`, the first block takes half of its time in `fast`, and the second twice as long."""
    builds = {"fast": fused_blocks(), "slow": fused_blocks(0.1, 0.6)}
    stages = {name: engine(folder, layers, name) for name, layers in builds.items()}
    return stagemap.Workspace({"onnx": traced_blocks(live=live)} | stages)


def chain_of_convs(modules, *, wide=()):
    """A chain of convolutions of 0.01 ms, one in each listed module. Those at `wide` compute in FP32."""
    ends = ["x", *(f"t{i}" for i in range(1, len(modules))), "y"]
    names = [f"/{module}/conv{i}/Conv" for i, module in enumerate(modules)]
    source = model([onnx_conv(name, *ends[i : i + 2]) for i, name in enumerate(names)], {"w": (32, 32, 3, 3)})
    layers = [conv(name, *ends[i : i + 2], cites=[name], ms=0.01) for i, name in enumerate(names)]
    for i in wide:
        ports = (tensor(name, FP32) for name in ends[i : i + 2])
        weights = {"Type": "Float", "Count": 9216}
        layers[i] = conv(names[i], *ports, cites=[names[i]], ms=0.01, TacticName="sgemm", Weights=weights)
    return source, layers


def softmax_in_a_kernel(folder):
    """A product and a softmax of 1x32x16x16, inside a kernel that returns a pooled 1x32x1x1."""
    nodes = [
        node("Sigmoid", "gate", ["x"], "g"),
        node("Relu", "relu", ["x"], "r"),
        node("Mul", "mul", ["g", "r"], "m"),
        node("Softmax", "softmax", ["m"], "s"),
        node("GlobalAveragePool", "pool", ["s"], "y"),
    ]
    cited = [own.name for own in nodes]
    kernel = layer("kernel", "kgen", ["x"], [tensor("y", shape=(1, 32, 1, 1))], cites=cited)
    return stagemap.Workspace([model(nodes), engine(folder, [kernel])])


def with_probabilities(workspace, stage, probabilities):
    """Gives the links of a stage's layers these probabilities, and 0.99 to the others."""
    lineage = workspace._lineage
    names, step = [own.name for own in lineage.graphs[stage].nodes], lineage.step(stage)
    links = [link._replace(probability=probabilities.get(names[link.target], 0.99)) for link in step.links]
    steps = lineage.steps | {stage: replace(step, links=links)}
    workspace._document.lineage = type(lineage)(lineage.graphs, lineage.parents, steps)
    return workspace
