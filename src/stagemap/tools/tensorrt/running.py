"""An engine is not run from its layer file. Its values come from Polygraphy."""

from stagemap.tools.common.running import Running

RUNNING = Running(
    saved_as=("trt", "tensorrt"),
    how_to_save="polygraphy run model.onnx --onnxrt --trt --onnx-outputs mark all --trt-outputs mark all "
    "--save-outputs outputs.json",
)
