"""Convert a model's edit or whole-file content to bytes, or reject it."""
