"""Widgets for tool results, code runs and approval requests."""
