"""Scripts that make the cases. They need torch and more; scoring needs none of it."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is imported
