"""What to try about a TensorRT engine, and what its layers' attributes mean to the findings."""

from __future__ import annotations

from collections.abc import Sequence

from stagemap.formats.tensorrt import engine_rules, kernel_rules
from stagemap.ir.advice import Advice, Rule, Tier, Traits
from stagemap.ir.build import Build
from stagemap.ir.graph import Node


def _traits(node: Node) -> Traits:
    origin = node.attributes.get("Origin")
    return Traits(
        reformat=node.op == "Reformat",
        quantizer=origin == "QDQ",
        copies=str(origin).lower() if origin in ("SLICE", "CONCAT") else None,
        activation=node.attributes.get("Activation", "NONE") != "NONE",
        attention="mha" in kernel_rules.tactic(node),
        opaque=node.op == "Myelin",
        concurrent=bool(node.attributes.get("StreamId")),
    )


def _unfused_qdq(build: Build, layers: Sequence[int]) -> str | None:
    at_binding = [build.at_binding(i) for i in layers]
    if all(at_binding):
        return None
    return (
        "A Q fuses only into the layer that produces its input, and only if nothing else needs that "
        "tensor in float. Quantise the residual branches, pools and other consumers too, "
        "with one scale for each tensor."
    ) + " One at an input or output goes away only if that binding is quantised itself." * any(at_binding)


def _opaque_region(build: Build, layers: Sequence[int]) -> str:
    if all(build.nodes[i].op == "DLA" for i in layers):
        return "The DLA runs a region as one task. To see its layers, profile a build for the GPU as well."
    return (
        "Build with TensorRT 10 or later and --profilingVerbosity=detailed, which lists the kernels, "
        "or look inside with Nsight Systems."
    )


ADVICE = Advice(
    wording={
        "unfused_qdq": _unfused_qdq,
        "opaque_region": _opaque_region,
        "io_reformat": "Feed and fetch that type and layout directly (trtexec --inputIOFormats and "
        "--outputIOFormats), if the code around the engine can do so for less.",
        "fp32_fallback": "Unless accuracy needs it, allow FP16 too (--fp16 beside --int8), or export these "
        "layers in half precision for a strongly typed build.",
        "tiny_kernels": "Try CUDA graphs (--useCudaGraph) or a larger batch.",
    },
    rules=(
        Rule(engine_rules.plugin_boundary, Tier.NEEDLESS),
        Rule(engine_rules.shape_sync),
        Rule(kernel_rules.no_tensor_cores),
        Rule(kernel_rules.misaligned_channels),
        Rule(kernel_rules.sparsity_unused),
        Rule(engine_rules.missing_detail, Tier.CAVEAT),
    ),
    traits=_traits,
    fast_half=True,
)
