"""Readers: each turns one format into span frames."""
