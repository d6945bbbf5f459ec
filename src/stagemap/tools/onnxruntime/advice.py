"""What to try about a model that ONNX Runtime runs."""

from __future__ import annotations

from collections.abc import Sequence

from stagemap.ir.build import Advice, Build, Diagnosis, Rule, Tier, Traits
from stagemap.ir.graph import Node

_CPU = (None, "CPUExecutionProvider")
_CHANNELS_LAST = ("QLinearConv", "QLinearAveragePool", "QLinearGlobalAveragePool", "Nhwc")
_TO_UNSIGNED = "Quantise again with quantize_static(..., activation_type=QuantType.QUInt8)."
_BLOCKED = "ONNX Runtime's fastest convolutions use a blocked layout that is internal to it"
_WITHOUT_BLOCKS = "See whether graph_optimization_level=ORT_ENABLE_EXTENDED is faster"


def dynamic_convolution(build: Build) -> Diagnosis:
    return Diagnosis(
        [i for i in build.products if build.nodes[i].op == "ConvInteger"],
        "Dynamically quantised convolutions",
        "They run as ConvInteger, which takes no bias or activation and is often slower than float.",
        "Use quantize_static, or give quantize_dynamic op_types_to_quantize=['MatMul'].",
    )


def missing_detail(build: Build) -> Diagnosis | None:
    # A session with compiled subgraphs cannot save its model.
    if not build.graph.about.from_profile or any(traits.opaque for traits in build.traits):
        return None
    return Diagnosis(
        [],
        "A profile without its model",
        "Its nodes have no edges, so they are mapped by name, shape and order, and some rules have nothing "
        "to go on.",
        "Pass the model that SessionOptions.optimized_model_filepath saves too.",
        always=True,
    )


def _traits(node: Node) -> Traits:
    return Traits(
        activation=bool(node.attributes.get("activation")),
        transfer=node.op.startswith("Memcpy"),
        opaque=node.op == "CompiledSubgraph",
    )


def _has_signed_activations(build: Build) -> bool:
    """Whether int8 activations are left, and products in float because of them.

    On x86 the optimiser turns an int8 tensor into uint8 for its kernels, but not one with several readers.
    """
    signed = any(
        build.nodes[i].op == "QuantizeLinear"
        and build.ends(i)[1].dtype == "int8"
        and build.nodes[i].provider in _CPU
        for i in build.layers
        if build.reads(i)
    )
    in_float = (i for i in build.products if build.nodes[i].precision == "float32")
    return signed and any(build.graph.is_schedule or build.asked_to_quantize(i) for i in in_float)


def _quantization_not_applied(build: Build, layers: Sequence[int]) -> str | None:
    if _has_signed_activations(build):
        return f"{_TO_UNSIGNED} The activations are int8, and on x86 the CPU provider's kernels want uint8."
    if any(map(build.asked_to_quantize, layers)):
        return (
            "Quantise these operators' results too, and keep graph_optimization_level at "
            "ORT_ENABLE_EXTENDED or more. Only then does the optimiser make an integer kernel, if the "
            "provider has one for these types."
        )
    return "Add these operators to op_types_to_quantize, or take them out of nodes_to_exclude."


def _unfused_qdq(build: Build, layers: Sequence[int]) -> str | None:
    if _has_signed_activations(build):
        return f"{_TO_UNSIGNED} Operators stayed in float, since on x86 the kernels want uint8."
    if all(build.nodes[i].op == "DynamicQuantizeLinear" for i in layers):
        return "Use quantize_static. Dynamic quantisation finds each tensor's range in every run."
    if all(map(build.at_binding, layers)):
        return None
    return (
        "Replace the operators that run in float with ones that have a quantised kernel, or put their "
        "neighbours in nodes_to_exclude. Q/DQ stays around those, and at the model's inputs and outputs."
    )


def _reorders(build: Build, layers: Sequence[int]) -> bool:
    return any(build.nodes[i].op.startswith("Reorder") for i in layers)


def _io_reformat(build: Build, layers: Sequence[int]) -> str | None:
    if all(_reorders(build, [i]) for i in layers):
        return f"{_WITHOUT_BLOCKS}. {_BLOCKED}, and cannot be fed or fetched."
    if any(build.nodes[i].name.startswith("InsertedPrecisionFreeCast") for i in layers):
        return _precision_reformat(build, layers)
    return "Export the model with that type at its border, if the code around it can supply that."


def _layout_reformat(build: Build, layers: Sequence[int]) -> str | None:
    if not _reorders(build, layers):
        return None
    return (
        "Use fewer operators without a blocked kernel between the convolutions. "
        f"{_BLOCKED}, and it converts around each of those. {_WITHOUT_BLOCKS}: it does without that layout."
    )


def _precision_reformat(build: Build, layers: Sequence[int]) -> str | None:
    if not any(build.nodes[i].name.startswith("InsertedPrecisionFreeCast") for i in layers):
        return None
    return "On a CPU, run the FP32 model. ONNX Runtime adds casts where the provider has no FP16 kernel."


def _transpose_copy(build: Build, layers: Sequence[int]) -> str | None:
    def serves_kernel(i: int) -> bool:
        beside = (i - 1, i + 1) if build.graph.is_schedule else (*build.before(i), *build.after(i))
        ops = (build.nodes[j].op for j in beside if 0 <= j < len(build.nodes))
        return any(op.startswith(_CHANNELS_LAST) for op in ops)

    if 2 * sum(map(serves_kernel, layers)) < len(layers):
        return None
    return (
        "Quantise what lies between the quantised convolutions. They work with channels last, so ONNX "
        "Runtime adds most of these transposes itself, and they go away between two such layers."
    )


def _unfused_attention(build: Build, layers: Sequence[int]) -> str:
    abouts = [graph.about for graph in (build.graph, build.source) if graph]
    ways = []
    if not any("onnxruntime.transformers" in (about.producer or "") for about in abouts):
        ways.append("run python -m onnxruntime.transformers.optimizer on the model")
    if not any((about.opset or 0) >= 23 for about in abouts):
        ways.append("export with opset_version=23, which has an Attention operator")
    if len(ways) < 2:
        ways.append("write it as scaled_dot_product_attention")
    return f"To fuse attention, {', or '.join(ways)}."


ADVICE = Advice(
    wording={
        "unfused_qdq": _unfused_qdq,
        "quantization_not_applied": _quantization_not_applied,
        "io_reformat": _io_reformat,
        "layout_reformat": _layout_reformat,
        "precision_reformat": _precision_reformat,
        "transpose_copy": _transpose_copy,
        "unfused_attention": _unfused_attention,
        "host_transfer": "Find the operators that run on the CPU, and replace them or move them out of the "
        "model. With log_severity_level=1 the session names the tensor of each Memcpy that it adds.",
        "fallback": "Export with another opset, or rewrite the operator. The provider has no kernel for it "
        "in these types or this opset, and with log_severity_level=0 the session says which.",
        "opaque_region": "Use the provider's own profiler: for TensorRT, trtexec on the model or on the "
        "cached engine. ONNX Runtime neither times nor saves what a provider has compiled.",
        "launch_times": "Profile with a build of ONNX Runtime made with --enable_cuda_profiling, or with "
        "Nsight Systems.",
    },
    rules=(Rule(dynamic_convolution), Rule(missing_detail, Tier.CAVEAT)),
    traits=_traits,
)
