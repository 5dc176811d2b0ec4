"""The Git page: uncommitted changes, their review by the model, and the commit."""
