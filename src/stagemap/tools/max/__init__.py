"""Modular MAX graphs: MO-dialect MLIR text and .maxviz JSON."""
