"""One folder for each tool, with all that is known of it. `tool.py` says what a folder may hold."""
