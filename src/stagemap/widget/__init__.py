"""The view in a notebook, built on `Workspace`."""
