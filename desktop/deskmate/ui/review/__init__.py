"""The review of pending changes, and the history of accepted ones."""
