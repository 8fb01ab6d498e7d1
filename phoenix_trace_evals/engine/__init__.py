"""Rules, their config, running them, and the report."""
