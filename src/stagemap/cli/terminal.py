"""Keeping text from a file as text on a terminal."""

from __future__ import annotations

import sys


def printable(text: str) -> str:
    """The text with escapes spelt out for whatever could move the cursor, reorder a line or hide in it."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def tell(message: str) -> None:
    """Write to stderr. Further lines are indented, so that none can pass for a message of its own."""
    print("stagemap: " + "\n  ".join(map(printable, message.split("\n"))), file=sys.stderr)
