"""`torch.export` programs, read as zip and JSON: nothing is imported from torch, unpickled or evaluated."""
