"""Messages on stderr."""

from __future__ import annotations

import sys

from stagemap._helpers.printing import printable


def tell(message: str) -> None:
    """Write to stderr. Further lines are indented, so that none can pass for a message of its own."""
    print("stagemap: " + "\n  ".join(map(printable, message.split("\n"))), file=sys.stderr)
