"""The flags of trtexec that advice depends on, and the command lines that messages tell the user to run."""

EXPORT_LAYERS = "--profilingVerbosity=detailed --exportLayerInfo=layers.json"
EXPORT_PROFILE = "--exportProfile=profile.json --separateProfileRun"
NSYS_STATS = "nsys stats --format csv --report nvtx_gpu_proj_sum --output timings"

KNOWN = (
    r"--(?:profilingVerbosity|sparsity)=(?:detailed|layer_names_only|none|disable|enable|force)$",
    # Of these, only that they are there counts.
    r"--(?:fp16|bf16|int8|fp8|int4|best|noTF32|stronglyTyped|useCudaGraph|noCudaGraph|layerPrecisions"
    r"|precisionConstraints|onnx|dumpLayerInfo|exportLayerInfo)(?==|$)",
)
