"""Mapping to a schedule: a graph that has an order and no edges, such as layer names or a bare profile."""
