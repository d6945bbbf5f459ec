"""What is known of how an engine was built, so that advice names a setting that exists and is not yet set."""

from __future__ import annotations

import re

from stagemap.ir.build import Build
from stagemap.tools.tensorrt.engine import listing_of

_AUTOCAST = "python -m modelopt.onnx.autocast"


class Settings:
    """A layer file alone records no version and no flags. Then the advice holds for every version."""

    def __init__(self, build: Build) -> None:
        measured = build.graph.run
        self.flags = {name: value for name, _, value in (flag.partition("=") for flag in measured.flags)}
        major = re.match(r"\d{1,3}", measured.version or "")
        self.major = int(major[0]) if major else None
        # TensorRT-RTX numbers its releases from 1. Like TensorRT 11, it has no flags for precision.
        self.is_classic = self.major is not None and 5 <= self.major < 11
        modern = not self.is_classic if self.major else listing_of(build.graph).typed_bindings
        self.strongly_typed = modern or "--stronglyTyped" in self.flags
        self.from_trtexec = "--onnx" in self.flags
        self.from_torch = any("aten_ops" in node.name for node in build.nodes)
        self.uses_cuda_graph = "--useCudaGraph" in self.flags or (
            (self.major or 0) >= 11 and "--noCudaGraph" not in self.flags
        )
        self.allows_half = (
            not self.flags.keys().isdisjoint(("--fp16", "--bf16", "--best"))
            or "16" in (measured.allowed_precisions or "")
            or any(build.nodes[i].precision in ("float16", "bfloat16") for i in build.products)
        )

    def to_half(self) -> str:
        """How to get layers that run in FP32 into 16 bits."""
        if self.from_torch:
            return "Convert these modules and their inputs with .half() before you compile."
        own = "" if self.from_trtexec or not self.major else ' In stagemap.profile, set precision="fp16".'
        if self.strongly_typed:
            return f"Convert these layers to FP16 ({_AUTOCAST}), since the model's own types decide.{own}"
        if self.allows_half:
            pins = [flag for flag in ("--layerPrecisions", "--precisionConstraints") if flag in self.flags]
            if pins:
                return f"See whether {pins[0]} holds these layers in FP32. 16 bits are allowed already."
            return (
                "Take any casts to FP32 around these layers out of the model. 16 bits are allowed already, "
                "so without such casts the builder timed FP32 as faster."
            )
        if self.major:
            return (
                "Build with --fp16 beside --int8." if "--int8" in self.flags else f"Build with --fp16.{own}"
            )
        return f"Convert the model to FP16 ({_AUTOCAST}), or before TensorRT 11 build with --fp16."

    def to_detail(self) -> str:
        """How to get an engine that describes its layers."""
        if self.from_torch:
            return "Compile inside torch_tensorrt.dynamo.Debugger(save_engine_profile=True)"
        if self.flags.get("--profilingVerbosity") != "detailed":
            return "Build with --profilingVerbosity=detailed and --exportLayerInfo=layers.json"
        if "--exportLayerInfo" in self.flags or "--dumpLayerInfo" not in self.flags:
            return "Pass the file that --exportLayerInfo writes too"
        return "Give --profilingVerbosity=detailed when the engine is built, not only when it is loaded"
