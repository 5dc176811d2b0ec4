"""Streaming Markdown rendering."""
