"""What to try about a model that runs operator by operator."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise

from stagemap.ir import ops, stacks
from stagemap.ir.build import Advice, Build, Diagnosis, Rule, Tier, counted, tally
from stagemap.ir.graph import element_count
from stagemap.ir.work import PRODUCTS
from stagemap.tools.torch.eager.details import BACKWARD, COPIES, CUDA_GRAPH, KERNELS

_IDLE = 0.4  # of an inference. With so much time outside operators or kernels, that is worth looking at.
_OF_ACTIVATIONS = ("matmul", "bmm", "baddbmm", "mm", "einsum")  # products that are no layer with a weight
_LIGHT = 0.25  # of the time, from which fusing the light operators pays
_FUSABLE = ("elementwise", "activation", "norm", "reduce")


def host_bound(build: Build) -> Diagnosis | None:
    if not any(KERNELS in node.attributes for node in build.nodes):
        return None
    # A recorded block's Python time is that in which the device stood still.
    in_model = [i for i in _python(build) if build.nodes[i].module is not None]
    idle = sum(build.times[i] for i in in_model) or build.graph.run.idle_ms
    busy = sum(ms for i, ms in build.times.items() if not build.nodes[i].is_python)
    if not idle or idle < _IDLE * (idle + busy):
        return None
    graphs = any(node.attributes.get(CUDA_GRAPH) for node in build.nodes)
    return Diagnosis(
        [],
        "The GPU waits for the host",
        f"Its kernels take {busy:.3g} ms, and between them it waits {idle:.3g} ms for the next launch"
        f"{'' if in_model else ', as timed with the profiler on'}. So faster layers would gain little.",
        "Try a larger batch"
        + ("." if graphs else ', or CUDA graphs: torch.compile(mode="reduce-overhead").'),
        idle,
        always=True,
        percent=100 * idle / (idle + busy),
    )


def python_time(build: Build) -> Diagnosis | None:
    on_gpu = any(KERNELS in node.attributes for node in build.nodes)
    python = [i for i in _python(build) if not on_gpu or build.nodes[i].module is None]
    if build.fraction(python) < _IDLE:
        return None
    by_line = defaultdict[str | None, float](float)
    for i in python:
        by_line[stacks.location(build.nodes[i].stack)] += build.times[i]
    (line, most), total = max(by_line.items(), key=lambda each: each[1]), sum(by_line.values())
    return Diagnosis(
        [],
        "Time outside operators",
        f"{total:.3g} ms ({build.fraction(python):.0%}) go to Python, to other libraries or to waiting"
        + (f", {most:.3g} ms of them at {line}." if line else "."),
        "Replace loops over elements with operators on whole tensors, or if the time is spread thinly over "
        'the model, try a larger batch or torch.compile. Sort timings(by="location") by python_ms to see.',
        total,
        always=True,
        location=line,
    )


def _python(build: Build) -> list[int]:
    return [i for i in build.times if build.nodes[i].is_python]


def unfused_attention(build: Build) -> Diagnosis:
    """A trace has no edges, so this goes by order: two products, with a softmax and light work between."""
    steps = [
        i for i in build.active if not build.nodes[i].is_python and BACKWARD not in build.nodes[i].attributes
    ]
    layers, blocks = list[int](), list[int]()
    for first, second in pairwise(n for n, i in enumerate(steps) if build.category[i] in PRODUCTS):
        between = [i for i in steps[first + 1 : second] if build.category[i] != "view"]
        softmaxes = [i for i in between if "softmax" in build.nodes[i].op]
        ends = steps[first], steps[second]
        if len(softmaxes) == 1 and all(ops.canonical(build.nodes[i].op) in _OF_ACTIVATIONS for i in ends):
            scores = element_count(build.ends(softmaxes[0])[0].shape)
            read = [element_count(tensor.shape) for tensor in build.reads(ends[1])]
            if scores is None or scores in read:
                layers += [*ends, *between]
                blocks.append(ends[0])
    return Diagnosis(
        sorted(set(layers)),
        "Attention not fused",
        f"{counted(len(blocks), 'attention block')} ran as separate product, softmax and product in "
        f"{build.precisions(blocks)}, so the whole score matrix goes through memory.",
        "Call torch.nn.functional.scaled_dot_product_attention. For a Hugging Face model, "
        'load it with attn_implementation="sdpa".',
    )


def device_sync(build: Build) -> Diagnosis:
    layers = [i for i in build.active if any("DtoH" in k for k in build.nodes[i].attributes.get(KERNELS, ()))]
    last = max(build.products, default=-1)
    layers = [i for i in layers if i < last]  # fetching the result is no stall
    return Diagnosis(
        layers,
        "The host waits for the GPU",
        f"A value is read back in the middle of the model, by {tally(build.nodes[i].op for i in layers)}. "
        "Nothing more is launched until the GPU has caught up, which costs more than the copy's own time.",
        "Keep `if tensor`, .item() and boolean indexing out of forward, or use torch.where.",
        always=bool(layers),
    )


def hidden_copy(build: Build) -> Diagnosis:
    layers = [i for i in build.active if build.nodes[i].attributes.get(COPIES)]
    return Diagnosis(
        layers,
        "Copies that compute nothing",
        f"A tensor is copied to another order or type by {tally(build.nodes[i].op for i in layers)}.",
        "Keep one axis order and one type across neighbouring operations, or let torch.compile fold the "
        "copy into one of them. A reshape after a transpose or an expand has to copy.",
    )


def unfused_operators(build: Build) -> Diagnosis:
    layers = [i for i in build.layers if build.category[i] in _FUSABLE]
    return Diagnosis(
        layers if len(layers) > 1 and build.fraction(layers) >= _LIGHT else [],
        "Nothing is fused",
        f"Each makes its own pass over memory: {tally(build.nodes[i].op for i in layers)}.",
        "Try torch.compile, which fuses neighbouring light operators into one kernel.",
    )


ADVICE = Advice(
    wording={
        "tiny_kernels": "Try a larger batch, or torch.compile, which fuses operators. Profiling inflates "
        "short ones most, so judge by the end-to-end time.",
        "slow_outlier": "Profile again, to rule out noise. If it stays, compare the strides of their inputs, "
        "and look for denormal numbers (torch.set_flush_denormal).",
    },
    rules=(
        Rule(hidden_copy),
        Rule(device_sync),
        Rule(unfused_attention),
        Rule(unfused_operators),
        Rule(python_time),
        Rule(host_bound, Tier.NEEDLESS),
    ),
    # A transpose is always free here, and a trace does not tell which operators read one tensor.
    skips=frozenset(
        {"transpose_copy", "unmerged_projections", "unfused_activation", "split_norm", "unfused_attention"}
    ),
)
