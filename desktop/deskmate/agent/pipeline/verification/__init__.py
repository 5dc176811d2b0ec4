"""Stage 4, shared by both dialects: diagnostics, examples and tests on a candidate."""
