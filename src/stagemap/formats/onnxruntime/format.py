"""ONNX Runtime's sources: its profiles. The model that it saves after optimising is an ONNX file."""

from __future__ import annotations

from stagemap.formats.format import Format, Refusal


class OnnxRuntime(Format):
    title = "ONNX Runtime"
    refused = (
        Refusal(
            rb".{4}ORTM", "in ONNX Runtime's own .ort format. Pass the .onnx file that it was made from."
        ),
    )
    profilers = ("onnxruntime",)
    profile_remedy = "Pass it right after the model that the same session saved as optimized_model_filepath."
    how_to_profile = "ONNX Runtime writes one with SessionOptions.enable_profiling."


FORMAT = OnnxRuntime()
