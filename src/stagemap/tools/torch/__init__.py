"""PyTorch: its exported programs, its eager mode, and Inductor."""
