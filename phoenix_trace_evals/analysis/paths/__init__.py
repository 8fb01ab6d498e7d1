"""Repeated runs of tasks: what kind of path each took, and how much they differ."""
