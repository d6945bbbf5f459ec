"""Runs a live model on each runtime, and writes the files that `loading/` reads."""
