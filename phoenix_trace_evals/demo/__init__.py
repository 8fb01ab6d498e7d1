"""The demo: an embedded Phoenix, and a sample agent's week."""
