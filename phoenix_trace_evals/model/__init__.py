"""A trace as rules see it: what each agent did and said, whichever instrumentor recorded it."""
