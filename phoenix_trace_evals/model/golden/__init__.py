"""Golden traces: the paths that runs of a task are expected to take."""
