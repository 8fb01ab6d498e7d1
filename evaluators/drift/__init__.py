"""Runs that leave their golden traces."""
