"""The operators here are ATen's, so their arithmetic is counted as in an exported program."""

from stagemap.formats.pytorch.work import METER

__all__ = ["METER"]
