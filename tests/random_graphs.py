"""Synthetic pairs of ONNX models: one random network written in two ways, with the true links."""

import random

import numpy as np
from onnx import TensorProto, helper, numpy_helper

CHANNELS = 4
SHAPE = (1, CHANNELS, 8, 8)

# Each block's spellings. An operator reads the one before it; `@0` and `@1` are the block's inputs.
BLOCKS = {
    "conv": [["Conv"]],
    "conv_relu": [["Conv", "Relu"], ["FusedConv"]],
    "conv_norm": [["Conv", "BatchNormalization"], ["Conv"]],
    "conv_norm_relu": [["Conv", "BatchNormalization", "Relu"], ["FusedConv"]],
    "hardswish": [["HardSwish"], ["HardSigmoid", "Mul @0"]],
    "mish": [["Mish"], ["Softplus", "Tanh", "Mul @0"]],
    "silu": [["Sigmoid", "Mul @0"], ["QuickGelu"]],
    "pool": [["MaxPool"]],
    "add": [["Add @1"]],
}
ATTRIBUTES = {
    "FusedConv": {"activation": "Relu", "domain": "com.microsoft"},
    "QuickGelu": {"alpha": 1.0, "domain": "com.microsoft"},
    "MaxPool": {"kernel_shape": [1, 1]},
}


def pair(seed, size=25):
    """Two models that share no name and no weight, and the set of true (source, target) links."""
    draw = random.Random(seed)
    plan = _plan(draw, size)
    (a, ours), (b, theirs) = (_write(draw, plan, prefix) for prefix in "ab")
    links = set()
    for (kind, _), x, y in zip(plan, ours, theirs, strict=True):
        alike = len(x) == len(y) and len(BLOCKS[kind][0]) + len(BLOCKS[kind][-1]) > 2
        links |= set(zip(x, y, strict=True)) if alike else {(s, t) for s in x for t in y}
    return a, b, links


def shuffled(model, seed):
    """A copy with its nodes in another valid order."""
    draw, waiting, ordered = random.Random(seed), list(model.graph.node), []
    unmade = {name for node in waiting for name in node.output}
    while waiting:
        node = draw.choice([node for node in waiting if unmade.isdisjoint(node.input)])
        waiting.remove(node)
        unmade.difference_update(node.output)
        ordered.append(node)
    copy = type(model)()
    copy.CopyFrom(model)
    del copy.graph.node[:]
    copy.graph.node.extend(ordered)
    return copy


def _plan(draw, size):
    """Each block's kind and the blocks that it reads, where -1 is the input. Additions close skips."""
    plan = []
    for i in range(size):
        kind = draw.choice(list(BLOCKS)[:4] if i % 2 == 0 else list(BLOCKS))
        plan.append((kind, (i - 1, draw.randrange(max(i - 6, -1), i - 1)) if kind == "add" else (i - 1,)))
    return plan


def _write(draw, plan, prefix):
    values = np.random.default_rng(draw.randrange(2**32))
    numbers = iter(draw.sample(range(10 * len(plan)), 10 * len(plan)))
    nodes, weights, names, results = [], [], [], {-1: "x"}

    def weight(*shape):
        array = values.uniform(0.5, 1.5, shape).astype("float32")
        weights.append(numpy_helper.from_array(array, f"{prefix}w{len(weights)}"))
        return weights[-1].name

    for i, (kind, reads) in enumerate(plan):
        last, members = results[reads[0]], []
        for step in draw.choice(BLOCKS[kind]):
            op, *others = step.split()
            inputs = [last, *(results[reads[int(other[1])]] for other in others)]
            if op.endswith("Conv"):
                inputs.append(weight(CHANNELS, CHANNELS, 1, 1))
            elif op == "BatchNormalization":
                inputs += [weight(CHANNELS) for _ in range(4)]
            members.append(f"{prefix}{next(numbers)}")
            last = f"{members[-1]}.out"
            nodes.append(helper.make_node(op, inputs, [last], members[-1], **ATTRIBUTES.get(op, {})))
        results[i] = last
        names.append(members)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, SHAPE) for name in ("x", last))
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(
        helper.make_graph(nodes, "synthetic", [x], [y], weights), opset_imports=opsets
    ), names
