"""The notebook widget."""

from stagemap.widget.view import StageView

__all__ = ["StageView"]
