"""Detect a project's tests, and run them on candidate changes."""
