"""torch.profiler's Chrome traces: the operators that PyTorch ran, in order, with their times."""
