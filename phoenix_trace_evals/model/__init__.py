"""A span frame becomes `Traces`: what each agent did and said, whichever instrumentor recorded it."""
