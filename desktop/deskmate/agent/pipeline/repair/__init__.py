"""Stage 5: candidates for a failure, from the cheapest source to the most expensive."""
