"""What a coding agent did, worked out from its tool calls. Nothing from a trace is ever executed."""
