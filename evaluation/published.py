"""Files that others published. They stay out of the repository."""

from __future__ import annotations

import os
from pathlib import Path

VARIABLE = "STAGEMAP_CORPUS"
HOW_TO_GET = f"set {VARIABLE} to their folder (docs/development.md)"


def folder() -> Path | None:
    """The folder that the environment names, or None if it names none."""
    if not (value := os.environ.get(VARIABLE)):
        return None
    if not Path(value).is_dir():
        raise FileNotFoundError(f"{VARIABLE} is {value}, which is not a folder.")
    return Path(value).resolve()
