"""OpenVINO: its model files (IR), the runtime graph of a compiled model, and performance counters."""
