"""Two traces side by side, and two groups of runs."""
