"""What many traces, or two, show when they are put together."""
