"""How much of a program's time each profiler puts on the right line. `python -m benchmarks.lines`."""
