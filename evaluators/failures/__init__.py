"""Calls that failed, and what the agent did about it."""
