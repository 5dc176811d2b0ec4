"""Pending changes: propose, review, write and undo."""
