"""What to try about a TensorRT engine, and what its layers' attributes mean to the findings."""

from __future__ import annotations

from collections.abc import Sequence

from stagemap.ir.build import Advice, Build, Rule, Tier, Traits
from stagemap.ir.conversions import padded_channels
from stagemap.ir.graph import Node, Tensor
from stagemap.tools.tensorrt import kernel_rules
from stagemap.tools.tensorrt.kernel_rules import ALIGNED
from stagemap.tools.tensorrt.settings import Settings

_IO_TYPES = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16", "int8": "int8"}
_IO_LAYOUTS = frozenset({"chw2", "chw4", "chw16", "chw32", "hwc", "hwc8", "hwc16", "dhwc8", "cdhw32"})
_IF_CHEAPER = "if the code around the engine can convert for less."


def _traits(node: Node) -> Traits:
    origin = node.attributes.get("Origin")
    if origin is None and node.op == "Reformat" and len(node.does) == 1:  # a log gives only the name
        origin = node.does[0].upper()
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
        "Quantise the residual branches, pools and other consumers too, with one scale for each tensor. "
        "A Q fuses only into the layer that produces its input, and only if nothing else needs that tensor "
        "in float."
    ) + " One at an input or output goes away only if that binding is quantised itself." * any(at_binding)


def _io_reformat(build: Build, layers: Sequence[int]) -> str:
    settings = Settings(build)
    padded = (padded_channels(build.graph, build.nodes[i]) for i in layers if build.at_input(i))
    if channels := next(filter(None, padded), None):
        return (
            f"Give the model an input of {channels[1]} channels, last in memory, and zeros in the first "
            f"convolution's weights for the new ones, {_IF_CHEAPER}"
        )
    # The side that faces the engine's layers has the format that the binding could have.
    wanted = []
    for i in layers:
        data, result = build.ends(i)
        if build.at_input(i):
            wanted.append(("--inputIOFormats", result, data))
        else:
            wanted.append(("--outputIOFormats", data, result))
    retyped = {inner.dtype for _, inner, outer in wanted if inner.dtype and inner.dtype != outer.dtype}
    if retyped and (settings.strongly_typed or settings.from_torch):
        return f"Give the model itself {' or '.join(sorted(retyped))} at its border, {_IF_CHEAPER}"
    changed = [
        (flag, spec)
        for flag, inner, outer in wanted
        if (spec := _io_format(inner)) and spec != _io_format(outer)
    ]
    if not changed:
        return (
            "Try another form of the layer at that input or output, such as other channel counts. No format "
            "that a binding can have is known to avoid the conversion."
        )
    if settings.strongly_typed or settings.from_torch:
        return f"Build with bindings in their layers' layout (ITensor.allowed_formats), {_IF_CHEAPER}"
    specs = {flag: sorted({spec for other, spec in changed if other == flag}) for flag, _ in sorted(changed)}
    steps = " and ".join(f"{flag} to {' or '.join(values)}" for flag, values in specs.items())
    advice = f"Set {steps}, {_IF_CHEAPER}"
    return advice + " From TensorRT 11, the model's own types decide." * bool(retyped and not settings.major)


def _io_format(tensor: Tensor) -> str | None:
    """As trtexec spells it. A layout that no binding can have leaves only the type to gain."""
    dtype = _IO_TYPES.get(tensor.dtype or "")
    return dtype and f"{dtype}:{tensor.layout if tensor.layout in _IO_LAYOUTS else 'chw'}"


def _layout_reformat(build: Build, layers: Sequence[int]) -> str:
    ends = [tensor for i in layers for tensor in build.ends(i)]
    channels = [t.shape[1] for t in ends if t.shape and len(t.shape) > 3 and t.dtype in ("float16", "int8")]
    odd = any(isinstance(count, int) and count % 8 for count in channels)
    sizes = f", or channel counts that are {ALIGNED}" * odd
    return (
        f"Try another form of the operator that these reformats serve{sizes}. It has no kernel in its "
        "neighbours' format, or a slower one."
    )


def _quantization_not_applied(build: Build, layers: Sequence[int]) -> str:
    if any(map(build.asked_to_quantize, layers)):
        return (
            "Give the activation and the weight each a Q/DQ pair directly before the operator, symmetric, "
            "with the weight's scales along its output channels."
        )
    advice = "Put explicit Q/DQ nodes before these operators (python -m modelopt.onnx.quantization)."
    calibrated = " Calibration without them quantises only some layers, and usually none of a transformer's."
    return advice if Settings(build).strongly_typed else advice + calibrated


def _unfused_attention(build: Build, layers: Sequence[int]) -> str:
    if any(build.nodes[i].precision == "float32" for i in layers if build.category[i] == "matmul"):
        return f"{Settings(build).to_half()} The fused kernels need 16-bit or 8-bit inputs."
    return (
        "Use a head size and a sequence length that the fused kernels take, and let nothing else read the "
        "scores. The manual of each release lists the sizes, under fused attention."
    )


def _opaque_region(build: Build, layers: Sequence[int]) -> str:
    if all("DLA" in (build.nodes[i].op, build.nodes[i].provider) for i in layers):
        return "Profile a build for the GPU as well, to see these layers. The DLA runs a region as one task."
    settings = Settings(build)
    detailed = any("TacticValue" in node.attributes for node in build.nodes) and not settings.major
    if detailed or (settings.is_classic and settings.major != 10):
        return "Look inside with Nsight Systems. From TensorRT 10, a detailed engine lists these kernels."
    since = "" if settings.major or settings.strongly_typed else " from TensorRT 10 on"
    return f"{settings.to_detail()}, which lists the kernels{since}. Or look inside with Nsight Systems."


def _tiny_kernels(build: Build, layers: Sequence[int]) -> str:
    settings = Settings(build)
    if settings.uses_cuda_graph:
        first = "Try a larger batch or fewer layers, since a CUDA graph hides the launches already."
    elif settings.from_torch:
        first = "Try torch_tensorrt.runtime.set_cudagraphs_mode(True), or a larger batch."
    elif "--noCudaGraph" in settings.flags and settings.from_trtexec:
        first = "Leave out --noCudaGraph, or try a larger batch."
    elif "--noCudaGraph" in settings.flags or (settings.strongly_typed and not settings.major):
        first = "Run the engine in a CUDA graph, or try a larger batch."
    else:
        since = "" if settings.major else ", the default from TensorRT 11"
        first = f"Try a CUDA graph (--useCudaGraph{since}) or a larger batch."
    return (
        f"{first} These layers take little more than their launch. "
        "Profiling inflates short layers most, so judge by the end-to-end time."
    )


def _fallback(build: Build, layers: Sequence[int]) -> str | None:
    if layers or not Settings(build).from_torch:
        return None
    return (
        "Compile with dryrun=True to see why operators stay in PyTorch. Rewrite those that have no "
        "converter; supported ones stay behind if torch_executed_ops lists them, or in runs shorter than "
        "min_block_size."
    )


ADVICE = Advice(
    wording={
        "unfused_qdq": _unfused_qdq,
        "io_reformat": _io_reformat,
        "layout_reformat": _layout_reformat,
        "quantization_not_applied": _quantization_not_applied,
        "fp32_fallback": lambda build, _: f"{Settings(build).to_half()} Accuracy may need FP32.",
        "unfused_attention": _unfused_attention,
        "opaque_region": _opaque_region,
        "tiny_kernels": _tiny_kernels,
        "fallback": _fallback,
        "slow_outlier": "Profile again, to rule out noise. If it stays, compare their tactics, and rebuild "
        "with locked clocks and no timing cache.",
    },
    rules=(
        Rule(kernel_rules.plugin_boundary, Tier.NEEDLESS),
        Rule(kernel_rules.shape_sync),
        Rule(kernel_rules.no_tensor_cores),
        Rule(kernel_rules.misaligned_channels),
        Rule(kernel_rules.sparsity_unused),
        Rule(kernel_rules.missing_detail, Tier.CAVEAT),
    ),
    traits=_traits,
    fast_half=True,
)
