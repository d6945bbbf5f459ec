"""Per-layer timings from any tool, and their join to a graph."""
