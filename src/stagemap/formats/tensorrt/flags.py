"""The command lines that messages tell the user to run."""

EXPORT_LAYERS = "--profilingVerbosity=detailed --exportLayerInfo=layers.json"
EXPORT_PROFILE = "--exportProfile=profile.json --separateProfileRun"
NSYS_STATS = "nsys stats --format csv --report nvtx_gpu_proj_sum --output timings"
