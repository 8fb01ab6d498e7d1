"""What the agent said, sent and retrieved."""
