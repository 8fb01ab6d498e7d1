"""Phoenix: reading traces, writing results back, and the evaluator adapter."""
