"""ONNX Runtime: its optimised models and its profiles."""
