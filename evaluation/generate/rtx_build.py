"""Build an engine with TensorRT-RTX, which needs no GPU, and print its log: python rtx_build.py model.onnx

It imports nothing from this project, so it can run in an environment of its own.
"""

import sys
from importlib import import_module
from pathlib import Path


def build(model: Path) -> bool:
    import_module("tensorrt_rtx_libs")  # loads the libraries that the bindings need
    trt = import_module("tensorrt_rtx_bindings")
    logger = trt.Logger(trt.Logger.VERBOSE)
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(model.read_bytes()):
        return False
    config = builder.create_builder_config()
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM89, 0)
    return bool(builder.build_serialized_network(network, config))


if __name__ == "__main__":
    sys.exit(0 if build(Path(sys.argv[1])) else 1)
