"""What to try about a model that OpenVINO runs."""

from __future__ import annotations

from stagemap.ir import ops
from stagemap.ir.build import Advice, Build, Diagnosis, Rule, Traits
from stagemap.ir.graph import Node

# These have vectorised kernels. Others, such as Gather and Concatenation, report `ref` whatever they run.
_USUALLY_OPTIMISED = (
    "Convolution", "GroupConvolution", "Deconvolution", "FullyConnected", "MatMul", "Pooling", "MVN",
    "Interpolate", "Softmax", "Reduce", "Eltwise",
)  # fmt: skip


def reference_kernel(build: Build) -> Diagnosis:
    nodes = build.graph.nodes
    layers = [
        i
        for i in build.layers
        if nodes[i].op in _USUALLY_OPTIMISED
        and str(nodes[i].attributes.get("primitiveType")).startswith("ref")
    ]
    return Diagnosis(
        layers,
        "Reference kernels",
        "OpenVINO found no vectorised kernel for these layers, and runs its plain implementation.",
        "Try another type, rank or setting for the operation, or a newer OpenVINO.",
    )


def _traits(node: Node) -> Traits:
    fused = [ops.category((name,)) for name in node.does]
    primitives = {primitive for name in node.does for primitive in ops.primitives(name)}
    return Traits(
        reformat=node.op == "Reorder",
        quantizer=fused == ["quantize"],
        activation="activation" in fused,
        attention="attention" in fused or (fused.count("matmul") > 1 and "exp" in primitives),
    )


ADVICE = Advice(
    wording={
        "unfused_attention": "Convert the model with openvino.convert_model, which keeps "
        "scaled_dot_product_attention whole. An export to ONNX spells it out in steps.",
        "io_reformat": "Feed and fetch the layers' own type and layout, as PrePostProcessor allows.",
        "quantization_not_applied": "Quantise with NNCF, which puts quantisers where OpenVINO fuses them.",
    },
    rules=(Rule(reference_kernel),),
    # It always runs a norm as MVN and an affine step, and merges projections only on some processors.
    skips=frozenset({"split_norm", "unmerged_projections"}),
    traits=_traits,
)
