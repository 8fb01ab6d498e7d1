"""The shape of the span tree, and gaps in what was recorded."""
