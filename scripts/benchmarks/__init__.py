"""Side-by-side timings. `scripts/benchmark` runs them."""
