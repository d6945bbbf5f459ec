"""Stages, their lineage, notes and annotations: all that is saved."""
