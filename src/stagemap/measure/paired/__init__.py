"""`stagemap.compare`: two versions of a program, timed in turns until the verdict is known."""
