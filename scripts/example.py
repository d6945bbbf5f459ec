"""Install stagemap into .venv-example and open its example. Needs only Python 3.10 or newer.

Where there is a display this starts JupyterLab on the quickstart notebook. Elsewhere it writes the
example as one HTML file and prints where.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import sys

from environments import ROOT, environment, is_root, run

WRITE_PAGE = "import sys, stagemap; stagemap.example('runtimes').to_html(sys.argv[1])"


def has_display() -> bool:
    if sys.platform in ("darwin", "win32"):
        return "SSH_CONNECTION" not in os.environ
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--page", action="store_true", help="write the HTML file even if there is a display")
    notebook = not parser.parse_args().page and has_display()
    python = environment(ROOT / ".venv-example", ["--editable", ".[notebook]" if notebook else "."])
    if notebook:
        options = ["--allow-root"] if is_root() else []
        with contextlib.suppress(KeyboardInterrupt):  # the usual way to stop JupyterLab
            run(python, "-m", "jupyterlab", *options, "notebooks/quickstart.ipynb")
    else:
        page = ROOT / "example.html"
        run(python, "-c", WRITE_PAGE, page)
        print(
            f"Wrote {page}\nOpen it in a browser, here or on another machine. It needs no server or network."
        )


if __name__ == "__main__":
    main()
