"""Stages, their lineage, and the public face. Nothing is imported here: `lineage` lies below `analysis`."""
