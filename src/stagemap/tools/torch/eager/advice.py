"""What to try about a model that runs operator by operator."""

from __future__ import annotations

from stagemap.ir.build import Advice, Build, Diagnosis, Rule, Tier, tally
from stagemap.tools.torch.eager.details import COPIES, CUDA_GRAPH, KERNELS

_BUSY = 0.6  # of an inference. With less time in operators or kernels, the rest is worth looking at.
_LIGHT = 0.25  # of the time, from which fusing the light operators pays
_FUSABLE = ("elementwise", "activation", "norm", "reduce")


def host_bound(build: Build) -> Diagnosis | None:
    run, on_gpu = build.graph.run, any(KERNELS in node.attributes for node in build.nodes)
    latency, profile = run.latency_ms, build.graph.profile
    # On a CPU, the profiler's own work would be most of what lies between the operators.
    if not (latency and profile) or build.launches or (not run.benchmark and not on_gpu):
        return None
    busy = sum(row.ms("median") for row in (*profile.rows, *profile.unmatched))
    if busy >= _BUSY * latency:
        return None
    graphs = any(node.attributes.get(CUDA_GRAPH) for node in build.nodes)
    other_way = 'CUDA graphs: torch.compile(mode="reduce-overhead")' if on_gpu else "a compiled model"
    return Diagnosis(
        [],
        "The GPU waits for the host" if on_gpu else "Time between operators",
        f"{'Kernels' if on_gpu else 'Operators'} take {busy:.3g} ms of an inference's {latency:.3g} ms"
        f"{', as timed with the profiler on' if not run.benchmark else ''}. The rest is mostly Python and "
        f"{'launches' if on_gpu else 'dispatch'}, so faster layers would gain little.",
        "Try a larger batch." if graphs else f"Try a larger batch, or {other_way}.",
        always=True,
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
        "A reshape after a transpose or an expand has to copy. Keep one axis order and one type across "
        "neighbouring operations, or let torch.compile fold the copy into one of them.",
    )


def unfused_operators(build: Build) -> Diagnosis:
    layers = [i for i in build.layers if build.category[i] in _FUSABLE]
    return Diagnosis(
        layers if len(layers) > 1 and build.fraction(layers) >= _LIGHT else [],
        "Nothing is fused",
        f"Each makes its own pass over memory: {tally(build.nodes[i].op for i in layers)}.",
        "torch.compile fuses neighbouring ones into one kernel.",
    )


ADVICE = Advice(
    wording={
        "tiny_kernels": "Try a larger batch, or torch.compile, which fuses them. Profiling inflates short "
        "operators most, so judge by the end-to-end time.",
        "slow_outlier": "Profile again, to rule out noise. If it stays, compare the strides of their inputs, "
        "and look for denormal numbers (torch.set_flush_denormal).",
    },
    rules=(Rule(hidden_copy), Rule(device_sync), Rule(unfused_operators), Rule(host_bound, Tier.CAVEAT)),
    # A transpose is always free here, and a trace does not tell which operators read one tensor.
    skips=frozenset({"transpose_copy", "unmerged_projections", "unfused_activation", "split_norm"}),
)
