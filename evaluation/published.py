"""Files that others published. They stay out of the repository; published.csv says where each comes from."""

from __future__ import annotations

import csv
import hashlib
import os
import urllib.parse
import urllib.request
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

VARIABLE = "STAGEMAP_CORPUS"
HOW_TO_GET = f"run `python -m evaluation download FOLDER` and set {VARIABLE} to that folder"
MANIFEST = Path(__file__).with_name("published.csv")
SERVER = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class File:
    file: str  # inside the folder
    repository: str
    commit: str
    path: str  # inside the repository. Empty for a file that was made from a published one, or to fit it.
    sha256: str
    licence: str


class DownloadError(Exception):
    """Some files could not be had."""


def folder() -> Path | None:
    """The folder that the environment names, or None if it names none."""
    if not (value := os.environ.get(VARIABLE)):
        return None
    if not Path(value).is_dir():
        raise FileNotFoundError(f"{VARIABLE} is {value}, which is not a folder.")
    return Path(value).resolve()


def manifest() -> list[File]:
    with MANIFEST.open(newline="", encoding="utf-8") as rows:
        return [File(**row) for row in csv.DictReader(rows)]


def download(files: Iterable[File], root: Path, server: str = SERVER) -> Iterator[Path]:
    """Fetch what `root` lacks, and yield each new file. One that fails does not stop the others."""
    failures = []
    for each in files:
        target = root / each.file
        if not each.path or (target.is_file() and _digest(target.read_bytes()) == each.sha256):
            continue
        url = f"{server}/{urllib.parse.quote(f'{each.repository}/{each.commit}/{each.path}')}"
        try:
            with urllib.request.urlopen(url, timeout=60) as response:
                content = response.read()
        except OSError as error:
            failures.append(f"{url}: {error}")
            continue
        if _digest(content) != each.sha256:
            failures.append(f"{url}: its SHA-256 is not the one in {MANIFEST.name}, so it was not saved")
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)
        yield target
    if failures:
        raise DownloadError("\n".join(["These files were not downloaded:", *failures]))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
