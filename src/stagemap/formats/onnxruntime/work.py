"""An optimised model's operators are counted as any ONNX model's are."""

from stagemap.formats.onnx.work import METER

__all__ = ["METER"]
