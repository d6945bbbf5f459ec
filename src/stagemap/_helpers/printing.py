"""Keeping text from a file as text, wherever it is printed."""

from __future__ import annotations


def printable(text: str) -> str:
    """The text with escapes spelt out for whatever could move the cursor, reorder a line or hide in it."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def elided(text: str, width: int) -> str:
    """Both ends of a name tell: the start has its scope, and the end its number or its line."""
    if len(text) <= width:
        return text
    head = (width - 2) // 3
    return f"{text[:head]}..{text[head + 2 - width :]}"
