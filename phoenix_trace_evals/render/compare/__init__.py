"""Comparisons, for terminals, pull requests, programs and browsers."""
