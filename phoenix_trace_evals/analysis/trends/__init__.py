"""Hit rates over time, and what in them deserves attention."""
