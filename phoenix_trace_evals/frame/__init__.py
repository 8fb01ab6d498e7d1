"""The span frame: the one shape that readers write and the model reads."""
