"""Stage 3: the candidates for one step, cheapest first."""
