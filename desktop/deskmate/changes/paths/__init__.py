"""Paths and directories with the pending changes applied, and the operations on them."""
