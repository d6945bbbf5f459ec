"""What to try about a model that Inductor compiled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from stagemap.ir.build import Advice, Build, Diagnosis, Rule, Tier, counted
from stagemap.tools.torch.eager.advice import device_sync, host_bound, python_time
from stagemap.tools.torch.eager.order import line_of
from stagemap.tools.torch.inductor.details import PREPARES, compilation_of

# Among torch.compile's own options it has no effect, since Dynamo has to know of it too.
_FREEZE = "turn freezing on with TORCHINDUCTOR_FREEZING=1, and call the model under torch.no_grad()"


def graph_break(build: Build) -> Iterator[Diagnosis]:
    breaks = compilation_of(build.graph).graph_breaks
    prices = _prices(build, {found.location for found in breaks if found.location})
    for found in breaks:
        location, inside, hint = found.location, found.inside, found.hint
        place = f"At {location or 'an unknown line'}{f', within {inside}' if inside else ''}"
        price = prices.pop(location or "", 0.0)
        yield Diagnosis(
            [],
            "Graph break",
            f"{place}: {found.cause} Nothing is fused across a break, and Python runs at each one."
            + (f" Here, {price:.3g} ms of an inference are spent outside compiled code." if price else ""),
            f"{hint or 'Move what breaks the graph out of forward.'} "
            "With fullgraph=True, any break is an error.",
            price,
            always=True,
            location=location,
        )


def _prices(build: Build, breaks: set[str]) -> dict[str, float]:
    """The recorded time outside kernels in each function that breaks, by its nearest break.

    That is the checking of guards, the entering and leaving of graphs, and whatever could not be compiled.
    """
    outside = [i for i in build.times if build.nodes[i].is_python or build.nodes[i].hints.fallback]
    # A capture's log names a file without its folders.
    by_name = {each.replace("\\", "/").rpartition("/")[2]: each for each in breaks}
    lines: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)  # the breaks of each function
    for frame in {frame for i in outside for frame in build.nodes[i].stack}:
        if location := by_name.get(line_of(frame)):
            lines[frame.file, frame.function][frame.line] = location
    prices: dict[str, float] = defaultdict(float)
    for i in outside:
        for frame in reversed(build.nodes[i].stack):
            if own := lines.get((frame.file, frame.function)):
                before = [line for line in own if line <= frame.line]
                prices[own[max(before, default=min(own))]] += build.times[i]
                break
    return prices


def recompile_limit(build: Build) -> Diagnosis | None:
    if not (count := compilation_of(build.graph).at_limit):
        return None
    return Diagnosis(
        [],
        "No longer compiled",
        f"{counted(count, 'function')} reached Dynamo's limit on recompiles. From then on, a call that fits "
        "none of the earlier compilations runs in eager PyTorch.",
        "Pass dynamic=True if shapes differ between the calls, or else raise "
        'torch._dynamo.config.recompile_limit. TORCH_LOGS="recompiles" prints what differs.',
        always=True,
    )


def recompilation(build: Build) -> Diagnosis | None:
    counts = compilation_of(build.graph).recompiled
    if not counts:
        return None
    return Diagnosis(
        [],
        "Compiled more than once",
        f"{len(counts)} function{'s were' if len(counts) > 1 else ' was'} compiled up to "
        f"{max(counts.values())} times, for other shapes, values or modules. Each time stalls a call.",
        'If shapes differ, pass dynamic=True or pad to a few sizes. TORCH_LOGS="recompiles" prints why.',
        always=True,
    )


def unfolded_batch_norm(build: Build) -> Diagnosis:
    layers = [
        i
        for i in build.layers
        if "affine" in build.primitives(i) and any(build.category[j] == "conv" for j in build.before(i))
    ]
    repacking = sum(PREPARES in build.nodes[i].attributes for i in layers)
    also = f" {repacking} of them also repack a later convolution's weight, in every run."
    return Diagnosis(
        [] if compilation_of(build.graph).frozen else layers,
        "Batch norm not folded",
        "These kernels apply a batch norm to a convolution's result, since the weights are not taken for "
        f"constants.{also if repacking else ''}",
        f"To fold batch norms and pack weights once, {_FREEZE}.",
    )


def _layout_reformat(build: Build, layers: Sequence[int]) -> str:
    served = {build.nodes[i].hints.serves for i in layers}
    if not any(node.name in served and build.category[i] == "conv" for i, node in enumerate(build.nodes)):
        return "Avoid a transpose or a slice just before a library call, which needs plain operands."
    advice = (
        "Pass the input with channels last, as convolutions want: x.to(memory_format=torch.channels_last)."
    )
    return advice if compilation_of(build.graph).frozen else f"{advice} To pack the weights once, {_FREEZE}."


ADVICE = Advice(
    wording={
        "fallback": "Remove the graph breaks, or move these operators into the function that is compiled. "
        "They ran in eager PyTorch, between compiled graphs.",
        "layout_reformat": _layout_reformat,
        "io_reformat": "Pass the input in its layer's layout, as by .to(memory_format=torch.channels_last).",
        "unfused_activation": 'Try mode="max-autotune", which lets Inductor write the product itself and '
        "fuse what follows. A library call has no epilogue. On a CPU that needs freezing too.",
        "tiny_kernels": 'Try a larger batch or, on a GPU, mode="reduce-overhead". Profiling inflates short '
        "kernels most, so judge by the end-to-end time.",
    },
    rules=(
        Rule(graph_break, Tier.NEEDLESS),
        Rule(recompile_limit, Tier.NEEDLESS),
        Rule(unfolded_batch_norm),
        Rule(python_time),
        Rule(device_sync),
        Rule(recompilation, Tier.CAVEAT),
        Rule(host_bound, Tier.NEEDLESS),
    ),
)
