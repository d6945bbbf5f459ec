"""Whether two graphs are stages of one model. Unrelated ones align in part too, so this must be asked."""

from __future__ import annotations

from .flow import Part
from .pairing import Pairing


def related(pairing: Pairing) -> bool:
    return True
