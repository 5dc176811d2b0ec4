"""The turn loop, its tools and dialects, and the session that they write to."""
