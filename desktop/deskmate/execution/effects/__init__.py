"""Convert the file effects of a run to pending changes."""
