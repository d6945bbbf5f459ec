"""With this folder on PYTHONPATH, every new process has the synthetic GPUs."""

import os

import synthetic_driver

synthetic_driver.install()
if os.environ.get("GPU_ONNXRUNTIME"):
    import synthetic_provider

    synthetic_provider.install()
