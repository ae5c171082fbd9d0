"""Experiments on a model: other inputs, other sizes, and parts of its graph."""
