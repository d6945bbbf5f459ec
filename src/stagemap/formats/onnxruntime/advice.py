"""What to try about a model that ONNX Runtime runs."""

from __future__ import annotations

from stagemap.ir.advice import Advice

ADVICE = Advice(
    wording={
        "unfused_attention": "Try onnxruntime.transformers.optimizer, or export to opset 23, "
        "which has an Attention operator.",
    },
)
