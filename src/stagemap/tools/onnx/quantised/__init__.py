"""Quantised ONNX models, as `common/quantised.py` describes them."""

from stagemap.tools.onnx.quantised.operations import operations
from stagemap.tools.onnx.quantised.program import Model as read

__all__ = ["operations", "read"]
