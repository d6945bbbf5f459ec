"""How one graph is seen: the role of each node, its primitives, and the edges that carry data."""
