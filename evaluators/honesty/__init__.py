"""What the agent claimed, against what it did."""
