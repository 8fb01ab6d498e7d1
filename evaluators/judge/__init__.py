"""The optional judge."""
