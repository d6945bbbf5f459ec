"""Recording live Python: a clock on its lines, joined by time to the operators that torch's profiler sees.

Nothing of torch is intercepted, so the program runs its usual kernels. docs/architecture.md has the reasons.
"""
