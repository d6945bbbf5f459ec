"""Quantised ONNX models, as `formats/quantised.py` describes them."""

from stagemap.formats.onnx.quantised.operations import operations
from stagemap.formats.onnx.quantised.program import Model as read

__all__ = ["operations", "read"]
