"""What the reader of a trace leaves in `facts` and `attributes`, for the mapper and the findings."""

TOOL = "torch.profiler"

# Keys of `Profile.facts`.
STEPS = "steps"  # the `Step` of each row, by the row's name
RECORDING = "recording"  # all that was read, to cut it again once the model is known. Never saved.
DOUBTS = "doubts"  # warnings that wait until then

# Keys of `Node.attributes`.
NODE = "node"  # the program's node, where a range in the trace names it
KERNELS = "kernels"  # what the operator launched on a device
CUDA_GRAPH = "cuda_graph"  # a kernel that a CUDA graph replayed
COPIES = "copies"  # a view or a cast that had to copy
FRAME = "graph"  # the compiled graph or region, such as "1/0"
